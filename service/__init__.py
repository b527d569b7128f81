"""verify(), the FastAPI app, the run store, the dashboard and the command line."""
