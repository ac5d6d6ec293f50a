"""Retrieve candidate edges, rerank them, and calibrate their confidences."""
