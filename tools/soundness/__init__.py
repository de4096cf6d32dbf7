"""Random chains, with every proved claim held against an estimate. See docs/soundness.md."""
