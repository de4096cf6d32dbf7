"""The checkers for chains whose state is a vector."""
