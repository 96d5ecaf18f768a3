"""Bias, mean squared error, KL risk and code lengths at a true parameter."""
