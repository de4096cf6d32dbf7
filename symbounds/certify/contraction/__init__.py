"""The checker of the contraction method. docs/contraction.md proves what it relies on."""

lazy from symbounds.certify.contraction.checker import check
lazy from symbounds.certify.contraction.witness import Witness

__all__ = ["Witness", "check"]
