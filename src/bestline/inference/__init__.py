"""From a model and observations to a `Result`."""
