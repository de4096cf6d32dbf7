"""The rules. Each computes its own right side, and proves or records its side conditions."""

from symbounds.derive.rules.algebra import (
    cancel,
    collect,
    distribute,
    drop,
    extreme,
    factor_out,
    simplify,
    split_max,
    split_root,
    triangle,
)
from symbounds.derive.rules.calculus import (
    as_expectation,
    as_integral,
    change_variable,
    gaussian_bound,
    integrate,
    shrink,
    tonelli,
)
from symbounds.derive.rules.clipping import drop_indicator, unclip
from symbounds.derive.rules.probability import (
    cauchy_schwarz,
    fkg,
    holder,
    independence,
    jensen,
    linearity,
    markov,
    moments,
)
from symbounds.derive.rules.ranges import declared_range, derivative_range
from symbounds.derive.rules.rule import Rule
from symbounds.derive.rules.suprema import (
    balance,
    cases,
    convexity,
    critical_points,
    exponential_variable,
    supremum,
    termwise,
    unfold,
    widen,
)
from symbounds.errors import InputError

__all__ = [
    "ALL",
    "Rule",
    "as_expectation",
    "as_integral",
    "balance",
    "cancel",
    "cases",
    "cauchy_schwarz",
    "change_variable",
    "collect",
    "convexity",
    "critical_points",
    "declared_range",
    "derivative_range",
    "distribute",
    "drop",
    "drop_indicator",
    "exponential_variable",
    "extreme",
    "factor_out",
    "fkg",
    "gaussian_bound",
    "get_rule",
    "holder",
    "independence",
    "integrate",
    "jensen",
    "linearity",
    "markov",
    "moments",
    "shrink",
    "simplify",
    "split_max",
    "split_root",
    "supremum",
    "termwise",
    "tonelli",
    "triangle",
    "unclip",
    "unfold",
    "widen",
]

# The rules that take no arguments.
ALL = (
    moments, independence, linearity, cauchy_schwarz, jensen, fkg, markov(),
    triangle, split_root, split_max, drop, extreme, supremum, widen, balance,
    cases, unfold, drop_indicator, unclip, derivative_range, declared_range,
    critical_points, convexity, termwise, exponential_variable,
    tonelli, integrate, gaussian_bound, factor_out, collect, cancel, simplify,
)  # fmt: skip


def get_rule(name: str) -> Rule:
    """Return the rule in `ALL` with this name, or raise `InputError`."""
    for rule in ALL:
        if rule.name == name:
            return rule
    if name in (
        "as_expectation",
        "as_integral",
        "change_variable",
        "distribute",
        "holder",
        "shrink",
    ):
        raise InputError(f"{name} takes arguments: apply rules.{name}(...)")
    raise InputError(f"no rule is called {name}; there are {', '.join(r.name for r in ALL)}")
