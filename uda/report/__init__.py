"""Pictures and HTML made from a run's files."""
