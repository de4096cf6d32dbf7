"""The soundness study of vector chains."""
