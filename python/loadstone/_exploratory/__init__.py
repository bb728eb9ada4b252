"""The tools that go with an exploratory factor analysis."""
