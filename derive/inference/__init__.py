"""Samples, posteriors and estimates as numbers, with the checks that they exist."""
