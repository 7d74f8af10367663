"""Which satellites a receiver will use."""
