"""The joint density exp(h(x) + θ(x)·Σtᵢ(yᵢ) + Σgᵢ(yᵢ)) that both conditionals come from."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

import sympy as sp

from symbounds.certify.density.function import DataScope, StateFunction, enclose_array
from symbounds.certify.density.gibbs.blocks import (
    Blocks,
    Draw,
    Row,
    is_defined_on_support,
    parse_blocks,
)
from symbounds.certify.density.result import make_out_of_scope_error
from symbounds.chain.statements import ExactArray, Operand
from symbounds.chain.step_program import StepProgram
from symbounds.distributions import Bernoulli, Normal
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.conditionals import Select, find_kink, normalize_conditionals
from symbounds.interval.ball import decide_condition
from symbounds.messages import truncate_for_message
from symbounds.reasons import LimitExceeded

MAX_LATENT_COUNT = 1000
TOTAL = sp.Dummy("S", real=True)
_JUMP_FUNCTIONS = Select, sp.sign, sp.floor, sp.ceiling, sp.Heaviside


@dataclass(frozen=True)
class Latent:
    """Each element y of `draw` has log p(y | x) = log_base(y) + θ(x)·statistic(y) − A(x).

    The statistic is the element's term of the sum minus `offset`, to limit cancellation.
    """

    draw: Draw
    offset: sp.Expr
    statistic: sp.Expr
    log_base: sp.Expr
    log_normalizer: sp.Expr

    @property
    def count(self) -> int:
        return math.prod(self.draw.shape)


@dataclass(frozen=True, eq=False)
class Model:
    """log q(x | y) = log_base(x) + statistic(x)·S − B, where S sums the latent statistics.

    Attributes
    ----------
    total
        S plus a constant, in the latent variables and sums that the state's draw reads.
    update_log_normalizer
        B, in the latent variable if there is one element, else in `TOTAL`.
    latent_log_normalizer
        The sum of A(x) over all latent elements.
    log_target
        log_base + latent_log_normalizer, the log of an invariant density.
    """

    blocks: Blocks
    latents: tuple[Latent, ...]
    total: sp.Expr
    statistic: StateFunction
    log_base: StateFunction
    update_log_normalizer: sp.Expr
    latent_log_normalizer: StateFunction
    log_target: StateFunction

    @property
    def latent_count(self) -> int:
        return sum(latent.count for latent in self.latents)


@lru_cache(maxsize=4)
def build_model(chain: StepProgram) -> Model:
    """Prove that the conditionals of `chain` are compatible, or raise NotProved."""
    count = sum(math.prod(s.shape) for s in chain.statements if s.is_random) - 1
    if count > MAX_LATENT_COUNT:
        raise NotProved(LimitExceeded("the sampler", count, "latent variables", MAX_LATENT_COUNT))
    blocks = parse_blocks(chain)
    x, update = blocks.state, blocks.update
    if x in update.distribution.free_symbols:
        raise make_out_of_scope_error(
            f"the draw of {x} on line {update.line} depends on the previous {x}, unlike a Gibbs "
            "update"
        )
    log_density = _compute_log_density(update, x).xreplace(_reduce_sums(blocks))
    log_base, statistic, total, log_normalizer = _factorize_update(log_density, x, update.line)
    latents = tuple(
        _factorize_latent(blocks, blocks.draws[y], statistic, term)
        for y, term in _split_total(blocks, total).items()
    )
    offset = sp.Add(*(e for t in latents for e in blocks.evaluate_elements(t.offset, t.draw.shape)))
    log_base = _expand(log_base + offset * statistic)
    if sum(latent.count for latent in latents) > 1:
        log_normalizer = _rewrite_in_total(log_normalizer, total - offset, update.line)
    else:
        summands = {s: blocks.evaluate_elements(o.value, o.shape) for s, o in blocks.sums.items()}
        log_normalizer = log_normalizer.xreplace({s: sp.Add(*e) for s, e in summands.items()})
        log_normalizer = _complete_squares(log_normalizer, latents[0].draw.symbol)

    sums, latent_log_normalizer = {}, sp.S.Zero
    for latent in latents:
        separated, remainder = blocks.split_sum(latent.log_normalizer, latent.draw.shape)
        sums[symbol := sp.Dummy("A", real=True)] = Operand(remainder, latent.draw.shape)
        latent_log_normalizer += separated + (symbol if remainder != 0 else 0)
    statistic, latent_log_normalizer = (
        _complete_squares(e, x) for e in (statistic, latent_log_normalizer)
    )
    data = {s: enclose_array(ExactArray(a.shape, tuple(a.flat))) for s, a in blocks.data.items()}
    scope = DataScope(x, data, sums)
    return Model(
        blocks, latents, total, StateFunction(statistic, scope), StateFunction(log_base, scope),
        log_normalizer, StateFunction(latent_log_normalizer, scope),
        StateFunction(log_base + latent_log_normalizer, scope),
    )  # fmt: skip


def _compute_log_density(draw: Draw, y: sp.Symbol) -> sp.Expr:
    """Return the log-density, as a formula that is continuous on the hull of the support."""
    if isinstance(draw.distribution, Bernoulli):
        return y * sp.log(draw.distribution.p) + (1 - y) * sp.log(1 - draw.distribution.p)
    return normalize_conditionals(draw.distribution.compute_log_density(y))


def _expand(expr: sp.Expr) -> sp.Expr:
    """Multiply out, with no rule that depends on a sign."""
    return sp.expand(expr, log=False, power_base=False, power_exp=False)


def _expand_sum(blocks: Blocks, symbol: sp.Symbol) -> sp.Expr:
    """Return a sum whose terms depend on data and scalar variables, as a formula in the latter."""
    operand = blocks.sums[symbol]
    separated, remainder = blocks.split_sum(_expand(operand.value), operand.shape)
    return separated + sp.Add(*blocks.evaluate_elements(remainder, operand.shape))


def _reduce_sums(blocks: Blocks) -> Row:
    """Rewrite the sums that the state's draw reads, so that Σz and Σ(1 − z) share one symbol."""
    replacements, symbols = {}, dict[Operand, sp.Symbol]()
    for symbol in sorted(blocks.update.distribution.free_symbols & blocks.sums.keys(), key=str):
        value, shape = blocks.sums[symbol].value, blocks.sums[symbol].shape
        variables = blocks.list_variables(value)
        shapes = [blocks.draws[y].shape if y in blocks.draws else None for y in variables]
        if set(shapes) == {()}:
            replacements[symbol] = _expand_sum(blocks, symbol)
        elif shapes == [shape]:
            constant, varying = value.as_independent(*variables, as_Add=True)
            factor, varying = varying.as_coeff_Mul()
            shared = symbols.setdefault(Operand(varying, shape), sp.Dummy("sum", real=True))
            blocks.sums[shared] = Operand(varying, shape)
            offset = sp.Add(*blocks.evaluate_elements(constant, shape))
            replacements[symbol] = offset + factor * shared
        else:
            raise make_out_of_scope_error(
                f"each term of a sum for line {blocks.update.line} must depend on one latent "
                "variable of its own, and not on the state"
            )
    return replacements


def _factorize_update(
    log_density: sp.Expr, x: sp.Symbol, line: int
) -> tuple[sp.Expr, sp.Expr, sp.Expr, sp.Expr]:
    """Return (h, θ, S, B) with log_density = h(x) + θ(x)·S − B, where S and B are free of x."""
    groups = defaultdict[sp.Expr, sp.Expr](lambda: sp.S.Zero)
    for term in sp.Add.make_args(_expand(log_density)):
        coefficient, factor = sp.factor_terms(term).as_independent(x, as_Add=False)
        groups[factor] += coefficient
    log_normalizer = -_simplify_terms(groups.pop(sp.S.One, sp.S.Zero))
    coefficients = {factor: sp.cancel(value) for factor, value in groups.items()}
    error = make_out_of_scope_error(
        f"the log-density of the draw on line {line} is not h({x}) + θ({x})·S − B(S) for one "
        "statistic S of the latent variables"
    )
    if any(factor.free_symbols != {x} for factor in coefficients):
        raise error
    varying = [value for value in coefficients.values() if value.free_symbols]
    if not varying:
        raise make_out_of_scope_error(f"the draw on line {line} depends on no latent variable")
    total = _expand(varying[0]).as_independent(*varying[0].free_symbols, as_Add=True)[1]
    y = min(total.free_symbols, key=str)
    log_base = statistic = sp.S.Zero
    for factor, value in coefficients.items():
        slope = sp.cancel(differentiate(value, y) / differentiate(total, y))
        intercept = sp.cancel(value - slope * total)
        if slope.free_symbols or intercept.free_symbols or not (slope + intercept).is_finite:
            raise error
        log_base, statistic = log_base + intercept * factor, statistic + slope * factor
    return log_base, statistic, total, log_normalizer


def _simplify_terms(expr: sp.Expr) -> sp.Expr:
    """Combine the rational terms and factor the arguments of logarithms, for sharp enclosures."""
    terms = [t for t in sp.Add.make_args(expr) if t.free_symbols and t.is_rational_function()]
    others = (expr - sp.Add(*terms)).replace(sp.log, lambda argument: sp.log(sp.factor(argument)))
    rational = sp.factor(sp.Add(*terms))
    return others + (_expand(rational) if rational.is_polynomial() else rational)


def _complete_squares(expr: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """Rewrite av² + bv + c as a(v + b/2a)² + c − b²/4a, whose enclosure has no cancellation."""

    def rewrite(node: sp.Expr) -> sp.Expr:
        polynomial = node.as_poly(variable) if node.has(variable) else None
        if polynomial is None or polynomial.degree() != 2 or not polynomial.LC().is_Rational:
            return node
        a, b, c = polynomial.all_coeffs()
        return a * (variable + b / (2 * a)) ** 2 + c - b**2 / (4 * a)

    return expr.replace(lambda node: node.is_Add and node.is_polynomial(variable), rewrite)


def _split_total(blocks: Blocks, total: sp.Expr) -> Row:
    """Return t for each latent variable, such that `total` is the sum of t over all elements."""
    statistics = defaultdict[sp.Symbol, sp.Expr](lambda: sp.S.Zero)
    for term in sp.Add.make_args(total):
        coefficient, factor = term.as_independent(*term.free_symbols, as_Add=False)
        if factor in blocks.sums:
            term = coefficient * blocks.sums[factor].value
        variables = blocks.list_variables(term)
        if len(variables) != 1 or not variables <= blocks.draws.keys():
            raise make_out_of_scope_error(
                f"the latent variables do not reach line {blocks.update.line} through one sum "
                "of terms that each depend on one of them"
            )
        statistics[variables.pop()] += term
    return dict(sorted(statistics.items(), key=lambda item: blocks.draws[item[0]].line))


def _rewrite_in_total(expr: sp.Expr, total: sp.Expr, line: int) -> sp.Expr:
    """Return f(TOTAL) with f(total) = expr, by solving TOTAL = total for one of its terms."""
    for term in filter(lambda term: term.free_symbols, sp.Add.make_args(total)):
        coefficient, factor = term.as_independent(*term.free_symbols, as_Add=False)
        value = (TOTAL - total + term) / coefficient
        rewritten = _simplify_terms(_expand(_expand(expr).xreplace({factor: value})))
        if rewritten.free_symbols <= {TOTAL}:
            return rewritten
    raise make_out_of_scope_error(
        f"the normalising constant of the draw on line {line} is not a formula in one sum"
    )


def _factorize_latent(blocks: Blocks, draw: Draw, theta: sp.Expr, statistic: sp.Expr) -> Latent:
    """Split R = log p(y | x) − θ(x)·t(y) as g(y) − A(x).

    If R is continuous on a rectangle, and is analytic with ∂²R/∂x∂y = 0 off a grid of lines that
    are parallel to the axes, then R(x, y) = R(x₀, y) + R(x, y₀) − R(x₀, y₀).
    """
    x, y = blocks.state, draw.symbol
    sums = {
        symbol: _expand_sum(blocks, symbol)
        for symbol in draw.distribution.free_symbols & blocks.sums.keys()
        if blocks.list_variables(blocks.sums[symbol].value) == {x}
    }
    draw = replace(draw, distribution=draw.distribution.map_arguments(lambda e: e.xreplace(sums)))
    if draw.distribution.free_symbols - blocks.data.keys() - {x}:
        raise make_out_of_scope_error(
            f"the draw on line {draw.line} depends on another draw; the latent variables must "
            f"be independent given {x}"
        )
    # A sum over a scalar draw may be only almost surely nonzero, and t may jump at its zero.
    if not draw.shape and not is_defined_on_support(blocks, statistic, draw):
        raise make_out_of_scope_error(
            f"the statistic {truncate_for_message(statistic)} of line {blocks.update.line} is not "
            f"shown to be defined for every {y}"
        )
    log_density = _compute_log_density(draw, y)
    without_y, with_y = log_density.as_independent(y, as_Add=True)
    without_x, mixed = with_y.as_independent(x, as_Add=True)
    x0, y0, offset = _choose_point(blocks.update), _choose_point(draw), sp.S.Zero
    if isinstance(draw.distribution, Normal):
        y0 = draw.distribution.mean.xreplace({x: x0})
        offset = statistic.xreplace({y: y0})
    statistic -= offset
    residual = mixed - theta * statistic
    _require_axis_parallel_kinks(blocks, draw, residual)
    slopes = [differentiate(differentiate(e, y), x) for e in (mixed, theta * statistic)]
    if sp.cancel(gap := slopes[0] - slopes[1]) != 0:
        for element in set(blocks.evaluate_elements(gap, draw.shape)):
            if sp.cancel(element) != 0:
                is_refuted = _is_compatibility_refuted(blocks, draw, residual, y0)
                first, second = (truncate_for_message(sp.factor(e)) for e in slopes)
                raise NotProved(
                    f"the conditionals are {'in' if is_refuted else 'not shown to be '}compatible: "
                    f"∂²/∂{x}∂{y} of the log-density is {first} on line {draw.line}, but {second} "
                    f"on line {blocks.update.line}"
                )
    log_base = without_x + _simplify_terms(residual.xreplace({x: x0}))
    increment = residual.xreplace({y: y0}) - residual.xreplace({x: x0}).xreplace({y: y0})
    log_normalizer = _simplify_terms(-without_y - increment)
    return Latent(draw, offset, _complete_squares(statistic, y), log_base, log_normalizer)


def _require_axis_parallel_kinks(blocks: Blocks, draw: Draw, residual: sp.Expr) -> None:
    """Raise NotProved if `residual` has a jump, or a kink that depends on both x and y.

    |y − x| has mixed derivative 0 almost everywhere, and is not of the form g(y) − A(x).
    """
    x, y = blocks.state, draw.symbol
    subject = f"the draws on lines {draw.line} and {blocks.update.line}"
    residual = normalize_conditionals(residual)
    if any(jump.args[0].has(x, y) for jump in residual.atoms(*_JUMP_FUNCTIONS)):
        raise make_out_of_scope_error(f"{subject} have a conditional or a jump in {x} or {y}")
    kinks = filter(None, map(find_kink, sp.preorder_traversal(residual)))
    if any({x, y} <= kink.gap.free_symbols for kink in kinks):
        raise make_out_of_scope_error(f"{subject} have a kink that depends on both {x} and {y}")


def _is_compatibility_refuted(blocks: Blocks, draw: Draw, residual: sp.Expr, y0: sp.Expr) -> bool:
    """Return whether the mixed derivative of some element of `residual` is nonzero at (x₀, y₀).

    A discrete variable takes a forward difference, since only its integer values matter.
    """
    supports = []
    for v, source, point in (
        (draw.symbol, draw, y0),
        (blocks.state, blocks.update, _choose_point(blocks.update)),
    ):
        if source.distribution.is_continuous:
            residual = differentiate(residual, v).xreplace({v: point})
        else:
            residual = residual.xreplace({v: point + 1}) - residual.xreplace({v: point})
            supports.append(sp.Tuple(source.support.lo, source.support.hi))
    elements = set(blocks.evaluate_elements(sp.Tuple(residual, *supports), draw.shape))
    return any(
        value.is_finite and decide_condition(sp.Ne(value, 0, evaluate=False))
        for value, *endpoints in elements
        if all(lo != hi for lo, hi in endpoints)
    )


def _choose_point(draw: Draw) -> sp.Expr:
    """Return a point of the support."""
    if not draw.distribution.is_continuous:
        return draw.support.lo
    point = draw.support.parametrize(sp.S.One)
    return sp.S.Zero if point is None else point
