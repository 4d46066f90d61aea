"""The polynomials and the Gaussian process, whose f is Gaussian given their hyperparameters."""
