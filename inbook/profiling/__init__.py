"""What `profile` collects, as plain data. It holds no tensors, and knows nothing of Jupyter."""
