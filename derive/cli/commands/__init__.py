"""One module for each command. None imports sympy until it runs."""
