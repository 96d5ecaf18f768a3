"""Regions given by inequalities, their cells, and the signs and zeros of functions on them."""
