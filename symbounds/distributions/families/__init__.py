"""One module for each standard distribution, with the families that are transforms of it."""
