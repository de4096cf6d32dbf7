"""Theorems for chains with a vector state. docs/vector-theorems.md has the proofs."""

lazy from symbounds.derive.vector.theorem import derive_vector_formulas

__all__ = ["derive_vector_formulas"]
