"""Versions 1 and 2 of `adaptive`: Gaussian processes whose noise changes with the inputs."""
