"""What `show_graph` adds for a compiled function: its kernels, and its memory plan."""
