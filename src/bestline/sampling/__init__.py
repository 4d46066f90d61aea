"""From a PyMC model to posterior draws. Only this package and model definitions import PyMC."""
