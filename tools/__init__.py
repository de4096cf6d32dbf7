"""Soundness studies, mutation tests and generators of reference values."""
