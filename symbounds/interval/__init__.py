"""Rigorous ranges of SymPy expressions. Knows nothing of chains."""
