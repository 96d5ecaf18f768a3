"""Expressions as functions on balls and on arrays."""
