"""The density method: total variation from above and below, as docs/density.md proves."""
