"""Generators of the reference values in tests/data/. None imports symbounds."""
