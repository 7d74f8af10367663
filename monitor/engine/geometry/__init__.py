"""The satellite geometry of each epoch: DOPs, their forecast, and the sky in an outage."""
