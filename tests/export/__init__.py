"""Saved models, ONNX graphs, summaries and plots."""
