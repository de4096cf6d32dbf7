"""Standard distributions: the three kinds, and what each must provide.

Methods named `enclose_*` and `bound_*` are rigorous and use Arb's current precision. Methods on
float arrays are estimates for the search and for simulation. Both need numeric parameters.
docs/distributions.md proves the tail bounds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import pairwise
from statistics import NormalDist
from typing import ClassVar

import sympy as sp
from flint import arb, ctx
lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy import special

from symbounds.distributions.formulas import ClosedForm, Monomial, Polynomial
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import evaluate_ball, round_up_to_float
from symbounds.interval.precision import use_precision

type Floats = NDArray[np.float64]
type Sampler = Callable[[int], Floats]  # draws that many independent values
type ExpressionMap = Callable[[sp.Expr], sp.Expr]

QUADRATURE_SCORES = (-1.3, -0.4, 0.4, 1.3)
COMPLEMENT_BITS = 1074  # the least positive double is 2⁻¹⁰⁷⁴
MAX_SUMMED_MASSES = 200_000
MAX_SYMBOLIC_MASSES = 100


def enclose_complement(probability: arb) -> arb:
    """Enclose 1 − probability, with enough further bits that differences of tails stay accurate."""
    with use_precision(ctx.prec + COMPLEMENT_BITS):
        return 1 - probability


@lru_cache(maxsize=16)
def _list_stratum_scores(count: int) -> tuple[float, ...]:
    """Return Φ⁻¹ at the midpoints. A chain with normal noise then never imports scipy.special."""
    return tuple(map(NormalDist().inv_cdf, ((i + 0.5) / count for i in range(count))))


def get_sign_assumptions(support: Domain) -> dict[str, bool]:
    """Return the SymPy assumption that states the sign of every point of `support`."""
    for strict, weak, endpoint, is_closed in (
        ("positive", "nonnegative", support.lo, support.closed[0]),
        ("negative", "nonpositive", support.hi, support.closed[1]),
    ):
        values = support.atoms or (endpoint,)
        if all(getattr(value, f"is_{strict if is_closed else weak}") for value in values):
            return {strict: True}
        if all(getattr(value, f"is_{weak}") for value in values):
            return {weak: True}
    return {"real": True}


@dataclass(frozen=True)
class StandardDistribution(ABC):
    """A distribution without location or scale: continuous, finite or integer-valued.

    The closed forms return None where the distribution has none.
    """

    name: ClassVar[str]
    is_symmetric: ClassVar[bool] = False  # True only if −t has the distribution of t

    @property
    @abstractmethod
    def support(self) -> Domain:
        """A domain that contains t with probability 1."""

    @abstractmethod
    def compute_cdf(self, t: Floats) -> Floats:
        """Estimate the probability of a value of at most `t`, for `t` in the support."""

    @abstractmethod
    def compute_quantiles(self, scores: Floats) -> Floats:
        """Estimate the quantiles at the probabilities Φ(scores), accurately in both tails."""

    @abstractmethod
    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        """Return a function that draws from the distribution."""

    @abstractmethod
    def list_quadrature_nodes(self) -> list[tuple[sp.Expr, float]]:
        """Return a few (value, weight) pairs that roughly approximate the distribution."""

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        """Return E[monomial], with the conditions for it to converge absolutely."""
        return None

    def compute_partial_moment(self, polynomial: Polynomial, z: sp.Expr) -> sp.Expr | None:
        """Return E[polynomial(t); t < z], for any real z."""
        return None

    def compute_absolute_moment(
        self, a: sp.Expr, b: sp.Expr, p: sp.Expr, absolute: ExpressionMap
    ) -> ClosedForm | None:
        """Return E|a + b·t|ᵖ. `absolute` computes a simplified absolute value."""
        return None

    @property
    def sign_assumptions(self) -> dict[str, bool]:
        """The keyword arguments for a `Symbol` or `Dummy` that represents t."""
        return get_sign_assumptions(self.support)

    def make_stratified_sample(self, count: int) -> Floats:
        """Return the quantiles at the midpoints of `count` equally likely strata."""
        return self.compute_quantiles(np.array(_list_stratum_scores(count)))


@dataclass(frozen=True)
class ContinuousDistribution(StandardDistribution):
    """A distribution with a positive, locally Lipschitz density p on ℝ, (0, ∞) or (0, 1).

    The dataclass fields of a subclass are its shape parameters.
    """

    has_light_tails: ClassVar[tuple[bool, bool]]  # exponential decay, at each endpoint

    @abstractmethod
    def compute_density(self, t: sp.Expr) -> sp.Expr:
        """Return p(t), for `t` inside the support."""

    @abstractmethod
    def compute_score(self, t: sp.Expr) -> sp.Expr:
        """Return the derivative of log p at `t`."""

    @abstractmethod
    def enclose_cdf(self, t: arb, shape: Sequence[arb]) -> arb:
        """Enclose the CDF at an exact `t` inside the support, given enclosures of `self.shape`."""

    @abstractmethod
    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        """Return (λ, α) with p ≤ p(edge)·exp(−λ·z·(s − 1))·s^α on a tail.

        At an infinite `endpoint`, z = |edge| and s = |t|/z. At a finite one, which may also be
        0 inside the support, z = |edge − endpoint|, s = z/|t − endpoint| and λ must be 0.
        """

    @abstractmethod
    def compute_variation(self, g: sp.Expr, t: sp.Symbol) -> ClosedForm | None:
        """Return the total variation of g·p, extended by 0 outside the support.

        `g` is a function of `t` without a constant factor, such as a power.
        """

    @abstractmethod
    def estimate_center_and_spread(self) -> tuple[float, float]:
        """Return (c, s) such that c ± 1.3·s are typical values inside the support."""

    def bound_shift_distance(self) -> tuple[ClosedForm, sp.Expr] | None:
        """Return (C, q) with d_TV(t, t + Δ) ≤ C·|Δ|^q and q ≤ 1, if p can be unbounded."""
        return None

    @property
    def shape(self) -> tuple[sp.Expr, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def list_quadrature_nodes(self) -> list[tuple[sp.Expr, float]]:
        center, spread = self.estimate_center_and_spread()
        return [(sp.Float(center + spread * z), 0.25) for z in QUADRATURE_SCORES]

    def enclose_density(self, t: float) -> arb:
        # Symbols for the shapes keep SymPy from expanding constants such as Γ(10⁶).
        variable, *symbols = sp.symbols(f"s:{1 + len(self.shape)}", real=True)
        values = {variable: arb(t), **dict(zip(symbols, self.shape, strict=True))}
        return evaluate_ball(type(self)(*symbols).compute_density(variable), values)

    def enclose_probabilities(self, edges: Sequence[float]) -> list[arb]:
        """Enclose the probability between each pair of consecutive increasing `edges`."""
        return [b - a for a, b in pairwise(map(_make_cached_cdf(self, ctx.prec), edges))]

    def bound_tail_moment(
        self, endpoint: sp.Expr, edge: float, k: Fraction = Fraction(), a: Fraction = Fraction()
    ) -> float:
        """Bound E[exp(k·z·(s − 1))·sᵃ; t between `edge` and `endpoint`]; ∞ if it may diverge.

        With z, s, λ and α as in `bound_decay`, it is at most p(edge)·z·∫₁^∞ sᵉ·exp(−c(s − 1)) ds,
        where c = (λ − k)·z, and e = a + α at an infinite endpoint or a + α − 2 at a finite one.
        """
        is_infinite = endpoint in (sp.oo, -sp.oo)
        z = abs(evaluate_ball(sp.Rational(edge) - (0 if is_infinite else endpoint)))
        rate, exponent = self.bound_decay(endpoint, z)
        c = (rate - evaluate_ball(sp.Rational(k))) * z
        e = evaluate_ball(sp.Rational(a)) + exponent - (0 if is_infinite else 2)
        # If c ≥ 0, then s − 1 ≥ log s gives the first; sᵉ ≤ exp(e⁺·(s − 1)) gives the second.
        denominators = [c - e - 1 if c >= 0 else arb(0), c - e.max(arb(0))]
        numerator = self.enclose_density(edge) * z
        return min(
            (round_up_to_float(numerator / d) for d in denominators if d > 0), default=math.inf
        )


@lru_cache(maxsize=32)
def _make_cached_cdf(
    distribution: ContinuousDistribution, precision: int
) -> Callable[[float], arb]:
    """Return the CDF with a cache, since a refined partition keeps the previous edges."""
    shape = [evaluate_ball(parameter) for parameter in distribution.shape]
    lo, hi = float(distribution.support.lo), float(distribution.support.hi)

    @lru_cache(maxsize=1 << 15)
    def enclose_cdf(edge: float) -> arb:
        if lo < edge < hi:
            return distribution.enclose_cdf(arb(edge), shape)
        return arb(int(edge >= hi))

    return enclose_cdf


@dataclass(frozen=True)
class SymmetricDistribution(ContinuousDistribution):
    """A continuous distribution on ℝ whose density is even."""

    is_symmetric = True

    @abstractmethod
    def enclose_upper_tail(self, z: arb, shape: Sequence[arb]) -> arb:
        """Enclose P(t > z), for z > 0."""

    @abstractmethod
    def compute_lower_quantiles(self, scores: Floats) -> Floats:
        """Estimate the quantiles at the probabilities Φ(scores), for scores ≤ 0."""

    @abstractmethod
    def compute_peak(self, n: sp.Integer) -> ClosedForm:
        """Return the maximum of tⁿ·p(t) over t ≥ 0, where it must be unimodal."""

    @property
    def support(self) -> Domain:
        return Domain(-sp.oo, sp.oo)

    def enclose_cdf(self, t: arb, shape: Sequence[arb]) -> arb:
        if t.is_zero():
            return arb(0.5)
        tail = self.enclose_upper_tail(abs(t), shape)
        return tail if t < 0 else enclose_complement(tail)

    def compute_quantiles(self, scores: Floats) -> Floats:
        return np.asarray(-np.sign(scores) * self.compute_lower_quantiles(-np.abs(scores)) + 0.0)

    def compute_variation(self, g: sp.Expr, t: sp.Symbol) -> ClosedForm | None:
        """|tⁿ·p| has one mode if n = 0, and otherwise two. Each adds twice its height."""
        n = get_exponent(g, t)
        if n is None or not (n.is_Integer and n >= 0):
            return None
        peak = self.compute_peak(n)
        return ClosedForm((4 if n else 2) * peak.value, peak.conditions, peak.is_exact)

    def estimate_center_and_spread(self) -> tuple[float, float]:
        return 0.0, 1.0


def get_exponent(g: sp.Expr, t: sp.Symbol) -> sp.Expr | None:
    """Return n if g = tⁿ and n does not depend on `t`, else None."""
    base, n = (t, sp.S.Zero) if g == 1 else g.as_base_exp()
    return n if base == t and not n.has(t) else None


@dataclass(frozen=True)
class FiniteDistribution(StandardDistribution):
    """A distribution with finitely many `atoms`, each a pair (value, probability)."""

    name = "finite"
    atoms: tuple[tuple[sp.Expr, sp.Expr], ...]

    @staticmethod
    def from_weights(values: Sequence[sp.Expr], weights: Sequence[sp.Expr]) -> FiniteDistribution:
        """Normalise `weights`, and omit the values whose weight is 0."""
        total, pairs = sp.Add(*weights), zip(values, weights, strict=True)
        return FiniteDistribution(tuple((sp.S(v), w / total) for v, w in pairs if w != 0))

    @cached_property
    def support(self) -> Domain:
        return make_finite_domain([value for value, _ in self.atoms])

    @cached_property
    def _float_atoms(self) -> Floats:
        return np.array([[float(value), float(p)] for value, p in self.atoms]).T

    def compute_cdf(self, t: Floats) -> Floats:
        values, probabilities = self._float_atoms
        return np.asarray((values <= np.expand_dims(t, -1)) @ probabilities)

    def compute_quantiles(self, scores: Floats) -> Floats:
        values, probabilities = self._float_atoms[:, np.argsort(self._float_atoms[0])]
        return np.asarray(
            values[np.searchsorted(probabilities.cumsum()[:-1], special.ndtr(scores))]
        )

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        values, probabilities = self._float_atoms
        return lambda size: values[generator.choice(len(values), size, p=probabilities)]

    def list_quadrature_nodes(self) -> list[tuple[sp.Expr, float]]:
        return [(value, float(probability)) for value, probability in self.atoms[:8]]


def make_finite_domain(values: Sequence[sp.Expr]) -> Domain:
    """Return the domain whose atoms are `values`, in any order."""
    if all(value.is_Rational for value in values):  # sp.Min takes quadratic time
        return Domain(min(values), max(values), (True, True), tuple(values))
    return Domain(sp.Min(*values), sp.Max(*values), (True, True), tuple(values))


@dataclass(frozen=True)
class IntegerDistribution(StandardDistribution):
    """A distribution on the consecutive integers from 0, with a log-concave mass function p.

    Its values are too many to enumerate. Proofs treat t as a real variable in `support`.
    """

    @abstractmethod
    def compute_mass(self, j: int) -> sp.Expr:
        """Return p(j), for `j` in the support."""

    @abstractmethod
    def enclose_mass(self, j: int) -> arb:
        """Enclose p(j), for `j` in the support."""

    @abstractmethod
    def enclose_mass_ratio(self, j: int) -> arb:
        """Enclose p(j + 1)/p(j), which decreases in `j`, for `j` in the support."""

    @abstractmethod
    def compute_factorial_moment(self, order: int, theta: sp.Expr) -> sp.Expr:
        """Return E[t·(t − 1)···(t − order + 1)·exp(θ·t)]."""

    @abstractmethod
    def estimate_mean_and_deviation(self) -> tuple[float, float]:
        """Return the mean and the standard deviation."""

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        """Expand tⁿ in falling factorials, whose coefficients are the Stirling numbers."""
        if not monomial.is_tilted_power:
            return None
        n, stirling = int(monomial.power), sp.functions.combinatorial.numbers.stirling
        terms = (
            stirling(n, order) * self.compute_factorial_moment(order, monomial.linear)
            for order in range(n + 1)
        )
        return ClosedForm(sp.Add(*terms))

    def compute_partial_moment(self, polynomial: Polynomial, z: sp.Expr) -> sp.Expr | None:
        count = sp.Min(sp.ceiling(z), self.support.hi + 1)
        if not (count.is_Integer and count <= MAX_SYMBOLIC_MASSES):
            return None
        return sp.Add(
            *(c * j**n * self.compute_mass(j) for j in range(count) for n, c in polynomial.items())
        )

    def compute_quantiles(self, scores: Floats) -> Floats:
        """Bisect for the least integer whose CDF reaches Φ(score)."""
        mean, deviation = self.estimate_mean_and_deviation()
        largest = min(math.ceil(mean + 10 * deviation + 40), float(self.support.hi))
        below, above = np.full(np.shape(scores), -1.0), np.full(np.shape(scores), float(largest))
        for _ in range(int(largest).bit_length() + 1):
            middle = np.ceil((below + above) / 2)
            is_reached = self.compute_cdf(middle) >= special.ndtr(scores)
            below, above = np.where(is_reached, below, middle), np.where(is_reached, middle, above)
        return np.asarray(above + 0.0)

    def list_quadrature_nodes(self) -> list[tuple[sp.Expr, float]]:
        return [(sp.Integer(int(j)), 0.125) for j in self.make_stratified_sample(8)]

    def enclose_probability(self, first: int, last: int | None) -> arb:
        """Enclose P(first ≤ t ≤ last), where `last` is in the support, or None for no limit.

        Masses are added outwards from the one nearest the mean. Once a step multiplies the mass
        by r < 1, log-concavity bounds all further ones together by mass·r/(1 − r).
        """
        start = max(first, round(self.estimate_mean_and_deviation()[0]))
        start = start if last is None else min(start, last)
        total = start_mass = self.enclose_mass(start)
        tolerance = arb(2) ** (-ctx.prec // 2 - 8)
        for step, stop in (1, last), (-1, first):
            j, mass = start, start_mass
            while j != stop:
                ratio = (
                    self.enclose_mass_ratio(j) if step > 0 else 1 / self.enclose_mass_ratio(j - 1)
                )
                if ratio < 1 and (remainder := mass * ratio / (1 - ratio)) < tolerance * total:
                    total += remainder.union(arb(0))
                    break
                if abs(j - start) > MAX_SUMMED_MASSES or not mass.is_finite():
                    raise NotProved(
                        f"a probability of the {self.name} distribution could not be enclosed "
                        f"with {MAX_SUMMED_MASSES:,} terms"
                    )
                j, mass = j + step, mass * ratio
                total += mass
        return total

    def enclose_tail_bound(self, first: int, theta: arb) -> arb:
        """Return a ball whose upper end is at least E[exp(θ·(t − first)); t ≥ first].

        With r = exp(θ)·p(first + 1)/p(first) < 1, it is at most p(first)/(1 − r). Otherwise the
        bound is the moment generating function.
        """
        ratio = theta.exp() * self.enclose_mass_ratio(first)
        if ratio < 1:
            return self.enclose_mass(first) / (1 - ratio)
        symbol = sp.Dummy(real=True)
        total = evaluate_ball(self.compute_factorial_moment(0, symbol), {symbol: theta})
        return total * (-theta * first).exp()

    def bound_tail_moment(
        self, endpoint: sp.Expr, edge: float, k: Fraction = Fraction(), a: Fraction = Fraction()
    ) -> float:
        """Bound E[exp(k·(t − edge))·(t/edge)ᵃ; t > edge], for edge > 0 and the `endpoint` ∞.

        The integrand is at most exp(θ·(t − edge)), where θ = k + a⁺/edge.
        """
        first = math.floor(edge) + 1
        theta = evaluate_ball(sp.Rational(k + max(a, Fraction()) / Fraction(edge)))
        shift = (theta * (first - arb(edge))).exp()
        return round_up_to_float(shift * self.enclose_tail_bound(first, theta))
