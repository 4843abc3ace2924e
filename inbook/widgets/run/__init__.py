"""The view of a watched run: live while its cell is busy, or afterwards."""
