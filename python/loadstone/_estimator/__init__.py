"""The one estimator, and the mixins that give it methods."""
