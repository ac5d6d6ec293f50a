"""What the graph itself says about a candidate edge: paths, rules and similar nodes."""

MAX_LENGTH = 5
"""Of a path. The kernels in `paths` are written for this."""
