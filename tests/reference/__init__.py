"""Plain NumPy versions of the models: slow, dense and plainly right. They are the tests' oracle."""
