"""From a `Result` and a question to an `Answer`."""
