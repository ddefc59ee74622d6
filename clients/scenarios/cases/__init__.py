"""Each function named test_* is a scenario."""
