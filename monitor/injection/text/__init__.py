"""Applies a `Change` to the text protocols: NMEA, gpsd JSON, and IWG1, JSON or CSV rows."""
