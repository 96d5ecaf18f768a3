"""Moments and series in 1/N."""
