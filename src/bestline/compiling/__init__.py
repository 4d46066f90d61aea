"""PyMC graphs as machine code. Importing a module here may import PyMC, which is slow."""
