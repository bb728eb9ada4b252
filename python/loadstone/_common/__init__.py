"""What every layer uses: checks on arguments, messages, and immutable values."""
