"""Reading and writing NMEA 0183."""
