"""Models of several tables about the same rows."""
