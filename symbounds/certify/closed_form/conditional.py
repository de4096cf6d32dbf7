"""Total variation from a user's own constants, which may rest on unproved premises."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import sympy as sp

from symbounds.certify.closed_form import evaluation
from symbounds.certify.result import Distance
from symbounds.derive.hypotheses import get_premises, get_relations, list_symbol_conditions
from symbounds.derive.theorems.conversion import TotalVariationConversion
from symbounds.interval.ball import Values


@dataclass(frozen=True)
class ConditionalDistance(Distance):
    """A `Distance` that holds only if its `premises` do. No `Bound` contains one."""

    premises: tuple[str, ...] = ()


def total_variation(
    conversion: TotalVariationConversion,
    wasserstein: Iterable[Distance],
    values: Values,
    tolerance: sp.Rational,
    *,
    from_step_0: bool = False,
) -> Distance:
    """Convert Wasserstein bounds to total variation, by TV(n) ≤ Σ C·W(n−1)^w.

    Parameters
    ----------
    conversion : TotalVariationConversion
        The constant C and the exponent w, from `symbounds.theorems`.
    wasserstein : iterable of Distance
        One bound; or two, each to stationarity, for the distance between their starts.
    values : mapping
        Exact values of the symbols in `conversion`.
    tolerance : sympy.Rational
    from_step_0 : bool
        Whether constant·rateⁿ also bounds W(0), as in Theorem 5.

    Returns
    -------
    Distance
        A `ConditionalDistance` if `conversion` has an unproved premise.

    Raises
    ------
    NotProved
        If a condition of `conversion` is not proved, or a Wasserstein bound has no rate.
    """
    assumptions = list_symbol_conditions(
        sp.Tuple(conversion.constant, conversion.exponent).free_symbols
    )
    hypotheses = (*conversion.hypotheses, *get_relations(assumptions))
    relations = (h for h in hypotheses if isinstance(h, sp.Rel))
    evaluation.require_conditions(relations, values, conversion.theorem)
    distance = evaluation.total_variation(
        conversion, wasserstein, values, tolerance, from_step_0=from_step_0
    )
    if not (premises := tuple(map(str, get_premises(conversion.hypotheses)))):
        return distance
    theorem = f"{distance.theorem} (conditional on {'; '.join(premises)})"
    return replace(ConditionalDistance(**vars(distance)), theorem=theorem, premises=premises)
