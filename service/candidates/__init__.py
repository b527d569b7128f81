"""Every kind of candidate: anything that turns a case into outputs."""
