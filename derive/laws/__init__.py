"""The law of the statistic summed over a sample: exact, or simulated."""
