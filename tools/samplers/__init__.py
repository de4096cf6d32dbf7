"""The soundness study of the density method. See docs/soundness.md."""
