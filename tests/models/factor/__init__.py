"""Factor analysis and its Bayesian, sparse and imputing forms."""
