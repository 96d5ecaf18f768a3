"""The metric, the cumulants and changes of coordinates."""
