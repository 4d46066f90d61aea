"""What the model scripts and the studies share. It is not part of the installed package."""
