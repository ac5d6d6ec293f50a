"""What the graph itself says about a candidate edge: paths, rules and similar nodes."""
