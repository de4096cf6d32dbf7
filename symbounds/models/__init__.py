"""The built-in chains and data sets, and the formulas and tables of the paper's two models."""
