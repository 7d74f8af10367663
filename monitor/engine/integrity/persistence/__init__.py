"""Hypotheses and alarms across a restart. Not compiled: mypyc drops the annotations that msgspec reads."""
