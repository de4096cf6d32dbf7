"""The differential study of the symbolic layer. See docs/soundness.md."""
