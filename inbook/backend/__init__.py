"""Loads the kernel library through cffi."""
