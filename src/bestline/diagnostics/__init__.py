"""Whether a result or an answer can be trusted."""
