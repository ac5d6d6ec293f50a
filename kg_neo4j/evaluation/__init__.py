"""Measure any model on any split, and say which models suit a graph."""
