"""Timings and figures. `python -m benchmarks [TOPIC ...]` runs them."""
