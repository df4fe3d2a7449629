"""Commands that go through a batch of files: predicting, scoring and checking."""
