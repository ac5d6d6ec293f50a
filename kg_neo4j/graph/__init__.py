"""Graphs as integer arrays: node identity, adjacency, relation patterns, folds and files."""
