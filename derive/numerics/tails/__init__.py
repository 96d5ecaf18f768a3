"""What a function does far out: asymptotic series, and the one judge of convergence."""
