"""Estimates in floating point. Nothing here is used in a proof."""
