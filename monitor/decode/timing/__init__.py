"""All timing rules: the feed's clock, arrival delays, deadlines and receiver selection."""
