"""`Module` and the layers built on it: a file per family, at PyTorch's import paths."""
