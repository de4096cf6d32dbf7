"""The untrusted search of the density method."""
