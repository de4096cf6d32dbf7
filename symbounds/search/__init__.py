"""Floating-point proposals for the checker. A bug here costs sharpness, never truth."""
