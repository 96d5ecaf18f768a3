"""Estimators as expressions: series in 1/N and exact closed forms."""
