"""The recorded graph, as plain data that views and tools read. It is not part of the public API."""
