"""What every estimator must pass."""
