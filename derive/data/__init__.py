"""From observations, in memory or in a file, to sufficient statistics and estimates."""
