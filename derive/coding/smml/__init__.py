"""Strict minimum message length code books, after Dowty (2014). Equation numbers are that paper's."""
