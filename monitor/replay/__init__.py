"""Real-time replay of a log or a simulation to a link."""
