"""Estimators as numbers, right to a stated number of digits."""
