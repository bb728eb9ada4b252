"""Data files, and the tests of reading data."""
