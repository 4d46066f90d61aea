"""Compiled log likelihoods of the general model, each with its gradient, at a cost linear in the rows."""
