"""The process that runs Python functions. The server carries this source, and sends it."""
