"""Ball arithmetic, quadrature and optimisation that know nothing of statistics."""
