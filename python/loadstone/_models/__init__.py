"""A folder for each family of models, and the values that they share."""
