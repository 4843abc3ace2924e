"""The drawing of a shape error."""
