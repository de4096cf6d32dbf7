"""Proved convergence bounds for Markov chains.

>>> import symbounds
>>> symbounds.load("ar1").bound(method="closed-form").wasserstein.rate
0.5
"""

lazy from symbounds.api import lists
lazy from symbounds.api.certificates import make_certificate, save_certificate, verify
lazy from symbounds.api.chain import Chain, load
lazy from symbounds.api.figures import plot
lazy from symbounds.api.functions import E, paper
lazy from symbounds.certify.bound import Bound
lazy from symbounds.derive import rules, theorems
lazy from symbounds.derive.claims import check
lazy from symbounds.derive.derivation import ConditionalDerivation, Derivation
lazy from symbounds.derive.enclosures import enclosure
lazy from symbounds.derive.paper import logistic, normal_gibbs
lazy from symbounds.distributions.sympy_variables import TruncatedNormal
lazy from symbounds.errors import InputError, InternalError, NotProved
lazy from symbounds.expressions.abstract import declare_function
lazy from symbounds.expressions.functions import Phi, expit
lazy from symbounds.io.sympy_step import Metropolis
lazy from symbounds.report.json_output import to_json
lazy from symbounds.report.output import latex, text

__version__ = "0.2.0"

__all__ = [
    "Bound",
    "Chain",
    "ConditionalDerivation",
    "Derivation",
    "E",
    "InputError",
    "InternalError",
    "Metropolis",
    "NotProved",
    "Phi",
    "TruncatedNormal",
    "check",
    "declare_function",
    "enclosure",
    "expit",
    "latex",
    "lists",
    "load",
    "logistic",
    "make_certificate",
    "normal_gibbs",
    "paper",
    "plot",
    "rules",
    "save_certificate",
    "text",
    "theorems",
    "to_json",
    "verify",
]
