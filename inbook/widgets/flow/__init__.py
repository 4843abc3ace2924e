"""The view of gradient flow, from the loss back to the input."""
