"""Linear algebra for Gaussians: kernels, densities and the compression of large tables."""
