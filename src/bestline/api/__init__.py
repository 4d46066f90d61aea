"""The public classes and functions, which only hand work to the other layers."""
