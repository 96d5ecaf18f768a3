"""The values of means over observations, and of expectations that have no closed form."""
