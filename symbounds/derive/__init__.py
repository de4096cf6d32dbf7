"""Symbolic work: expectations, inequality rules, derivations and the general theorems."""
