"""Sums and integrals over the support of one observation, with a bound on what is left out."""
