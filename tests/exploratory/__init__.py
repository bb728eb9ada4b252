"""Rotations, counts of factors, reliability and the other tools of exploratory analysis."""
