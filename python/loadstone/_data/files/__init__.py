"""Files of .npy, Parquet or delimited text."""
