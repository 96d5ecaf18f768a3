"""Bias, mean squared error and KL risk at a true parameter."""
