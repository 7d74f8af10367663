"""The power network, and the model predictive filter that trains it."""
