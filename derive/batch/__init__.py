"""Estimators as functions of many samples at once."""
