"""One folder to a family of models.

A family's `spec.py` declares its estimators. Its `reference.py` holds plain NumPy versions of the
models: slow, dense and plainly right. They are the tests' oracle.
"""
