"""Dtypes, strided arrays, the record of an op, and `apply`, through which every op passes."""
