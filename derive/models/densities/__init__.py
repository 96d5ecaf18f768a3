"""Families from a density, or from a statistic and a carrier, where ψ must first be found."""
