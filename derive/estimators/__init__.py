"""One module for each estimator, and what they share."""
