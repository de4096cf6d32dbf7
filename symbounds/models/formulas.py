"""The output of `symbounds derive` for a chain that is one of the paper's two models."""

from dataclasses import replace

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.formulas import Formulas
from symbounds.derive.paper import chains
from symbounds.derive.paper.recognition import match_model
from symbounds.errors import InputError, NotProved
from symbounds.search.closed_form.paper import choose_exponent, choose_part
lazy from symbounds.certify.closed_form.paper_gibbs import get_values
lazy from symbounds.derive.paper import logistic
lazy from symbounds.derive.paper.normal_gibbs import constants
lazy from symbounds.derive.paper.normal_gibbs.parts import list_parts, select_sampler
lazy from symbounds.derive.paper.normal_gibbs.total_variation import Variant


def derive_paper_formulas(
    chain: RandomMap, start: sp.Expr | None = None, epsilon: sp.Expr | None = None
) -> Formulas | None:
    """Return the formulas in the paper's notation, or None if `chain` is not one of its models."""
    if (match := match_model(chain)) is None:
        return None
    if match.model == chains.LOGISTIC:
        formulas = _derive_logistic_formulas(match.chain, epsilon)
    else:
        formulas = derive_gibbs_formulas(match.chain, start, epsilon)
    formulas = replace(formulas, chain=match.chain)
    renamed = [f"{new} is {old}" for old, new in match.symbols.items() if old.name != new.name]
    if not renamed:
        return formulas
    note = f"The formulas use the paper's notation, in which {', '.join(renamed)}."
    return replace(formulas, notes=(note, *formulas.notes))


def _derive_logistic_formulas(chain: RandomMap, epsilon: sp.Expr | None) -> Formulas:
    if epsilon is not None:
        raise InputError("epsilon has no use here: the drift function is never below 1")
    values = dict(chain.values)
    if values and (exponent := choose_exponent(values)):
        values[logistic.p] = exponent
    return logistic.collect_formulas(values)


def derive_gibbs_formulas(
    chain: RandomMap,
    start: sp.Expr | None = None,
    epsilon: sp.Expr | None = None,
    variant: Variant = "sharp",
) -> Formulas:
    """Return the formulas of the best part, or of part (i) while a parameter has no value.

    >>> derive_gibbs_formulas(chains.make_sampler().subs({"J": 5, "alpha": 1, "K": 0})).value("r1")
    1/5
    """
    values = dict(get_values(chain, start, None))
    part = list_parts(select_sampler(values))[0]
    if values.keys() >= set(chains.GIBBS_PARAMETERS):
        try:
            part, epsilon = choose_part(values, constants.TOLERANCE, epsilon)
        except NotProved as error:
            formulas = constants.collect_formulas(values, None, variant)
            return replace(formulas, notes=(f"No bound follows: {error}.", *formulas.notes))
    if epsilon is not None:
        values[chains.epsilon] = epsilon
    return constants.collect_formulas(values, part, variant)
