"""Proposes the drift function and the constants of a closed-form bound."""
