"""Models whose scores are a linear map of a row."""
