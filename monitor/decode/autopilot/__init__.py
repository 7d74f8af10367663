"""Autopilot formats: MAVLink (live and .tlog), ArduPilot's .bin logs and PX4's .ulg logs.

pymavlink and pyulog are imported only when data in one of these formats is detected.
"""
