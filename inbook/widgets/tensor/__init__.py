"""`show`: a tensor of any rank and size, as a heat map, a grid, images, a line or a histogram."""
