"""The ops, a file per family: the record of each, and the function that users call."""
