"""Injects outages into logs and scores the predictions against baselines. See docs/accuracy.md."""
