"""The graph view. `outline` nests and folds the ops, `wiring` joins them, and `grid` gives each a place."""
