"""Models of two or more tables."""
