"""The linear relatives of factor analysis."""
