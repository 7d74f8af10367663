"""From bytes to records: sources, decoding, the state machine, outputs and the command line."""
