"""Version 1 of `general` and `straight`, as far as their saved fits need them. They are never sampled again."""
