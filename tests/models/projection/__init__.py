"""Principal, sparse and independent components, and correspondence analysis."""
