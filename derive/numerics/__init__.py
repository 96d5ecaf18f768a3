"""Domains, tails, integrals, sums and optimisation that know nothing of statistics."""
