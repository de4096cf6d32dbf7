"""The model of a Markov chain. Read `kernel.py` first."""
