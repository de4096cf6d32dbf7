"""Bounds over a grid of one or two parameters."""
