"""The public classes, which delegate to the stages."""
