"""Output sinks for records: JSON, text, the terminal view, CSV and NMEA."""
