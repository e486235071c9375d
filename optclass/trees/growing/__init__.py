"""Growing the incremental tree from a sample: its splits, the rules in its leaves, and its pruning."""
