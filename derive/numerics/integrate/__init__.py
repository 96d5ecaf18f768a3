"""Integrals: in closed form, on balls and on arrays."""
