"""From a user's table to checked, encoded observations."""
