"""The Python client, and the private server that it starts when given no address."""
