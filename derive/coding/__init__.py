"""Code lengths and code books."""
