"""The checker of bounds that have a formula."""

lazy from symbounds.certify.closed_form.conditional import total_variation

__all__ = ["total_variation"]
