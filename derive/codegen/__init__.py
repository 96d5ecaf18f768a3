"""Formulas as source code in Python, C, R and Julia."""
