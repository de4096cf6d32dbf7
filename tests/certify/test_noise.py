"""Cell probabilities and tail moments, against quadrature and sums of the densities."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import sympy as sp
from flint import acb, arb
from scipy import special, stats

from symbounds.certify.contraction.noise import (
    ACCURACY,
    bound_tail_moment,
    count_discrete_cells,
    make_noise_cells,
)
from symbounds.distributions import FAMILIES, Choice
from symbounds.errors import NotProved
from symbounds.interval.boxes import Cells, Tail
from symbounds.interval.growth import TailOrder
from symbounds.interval.precision import use_precision

# A distribution that equals its standard distribution, and one or two arrays of edges.
PARTITIONS = [
    ("Normal 0 1", [[-30, -8, -1, 0, 1e-9, 0.5, 2]]),
    ("Normal 0 1", [[-0.5, -0.25], [1e-9, 1, 6]]),
    ("Laplace 0 1", [[-3, -1, 0, 0.5, 40]]),
    ("Laplace 0 1", [[-2, -0.7], [0.01, 0.3]]),
    ("Logistic 0 1", [[-30, -1, 0, 0.5, 2]]),
    ("Logistic 0 1", [[-6, -2], [0.01, 0.3]]),
    ("StudentT 1", [[-1e4, -3, 0, 0.1, 2]]),
    ("StudentT 7/2", [[-0.5, -0.3], [0.9, 4, 30]]),
    ("StudentT 200", [[-9, -1, 0.5, 3]]),
    ("Gamma 1/2 1", [[1e-9, 1e-6, 0.01, 1, 3]]),
    ("Gamma 1 1", [[0.5, 1, 2, 60]]),
    ("Gamma 7/2 1", [[0.8, 3, 3.5, 6]]),
    ("Gamma 50 1", [[20, 45, 50, 90]]),
    ("Gamma 5000 1", [[4600, 4990, 5000, 5200]]),
    ("Weibull 1/2 1", [[0.01, 1, 200]]),
    ("Weibull 5/2 1", [[0.7, 1, 1.5]]),
    ("Beta 1 1", [[0.25, 0.5, 0.875]]),
    ("Beta 1/2 3", [[0.01, 0.1, 0.5, 0.75]]),
    ("Beta 9/4 1/3", [[0.3, 0.9, 0.999]]),
    ("Beta 300 200", [[0.55, 0.6, 0.7]]),
    ("TruncatedNormal 1/2 1/5 0 1", [[0.1, 0.5, 0.8]]),
    ("TruncatedNormal -2 1/2 0 1", [[0.1, 0.2, 0.9]]),
    ("TruncatedNormal 3 1/2 0 1", [[0.1, 0.5, 0.9]]),
    ("TruncatedNormal 3 1 0 oo", [[0.5, 2, 4]]),
    ("TruncatedNormal -20 1 0 oo", [[0.01, 0.1, 1]]),
]
SCIPY_FAMILIES = {
    "Normal": stats.norm,
    "Laplace": stats.laplace,
    "Logistic": stats.logistic,
    "StudentT": stats.t,
    "Gamma": lambda shape, rate: stats.gamma(shape),
    "Weibull": lambda shape, scale: stats.weibull_min(shape),
    "Beta": stats.beta,
    "TruncatedNormal": lambda m, s, a, b: stats.truncnorm((a - m) / s, (b - m) / s, m, s),
    "Poisson": stats.poisson,
    "Binomial": stats.binom,
}


def parse_text(text):
    name, *arguments = text.split()
    return name, list(map(sp.sympify, arguments))


def make_standard(text):
    name, arguments = parse_text(text)
    return FAMILIES[name](*arguments).standard


def make_reference(text):
    name, arguments = parse_text(text)
    return SCIPY_FAMILIES[name](*map(float, arguments))


def make_cells(text, edges=()):
    return make_noise_cells(make_standard(text), tuple(np.array(run, float) for run in edges))


def integrate_density(text, a, b):
    """Return Arb's integral of the density over a cell whose interior does not contain 0."""
    name, arguments = parse_text(text)
    parameters = [arb(s.p) / s.q if s.is_Rational else arb(100) for s in arguments]

    def evaluate_density(t, analytic):
        def log(u):
            return u.log(analytic=analytic)

        match name, parameters:
            case "Normal", _:
                return (-t * t / 2).exp() / (2 * arb.pi()).sqrt()
            case "Laplace", _:
                return (t if b <= 0 else -t).exp() / 2
            case "Logistic", _:
                return t.exp() / (1 + t.exp()) ** 2
            case "Gamma", [k, _]:
                return ((k - 1) * log(t) - t - k.lgamma()).exp()
            case "Weibull", [k, _]:
                return k * ((k - 1) * log(t) - (k * log(t)).exp()).exp()
            case "Beta", [k, m]:
                constant = (k + m).lgamma() - k.lgamma() - m.lgamma()
                return ((k - 1) * log(t) + (m - 1) * log(1 - t) + constant).exp()
            case "StudentT", [n]:
                constant = ((n + 1) / 2).lgamma() - (n / 2).lgamma() - (n * arb.pi()).log() / 2
                return (constant - (n + 1) / 2 * log(1 + t * t / n)).exp()
            case "TruncatedNormal", [m, s, low, high]:
                lower, upper = (((e - m) / s / arb(2).sqrt()).erfc() for e in (low, high))
                constant = s * (2 * arb.pi()).sqrt() * (lower - upper) / 2
                return (-(t - m) * (t - m) / (2 * s * s)).exp() / constant

    return acb.integral(evaluate_density, a, b, rel_tol=2.0**-70, abs_tol=1e-300).real


def assert_total_probability_is_one(parts):
    lo, hi = (
        sum(Fraction(p) for part in parts for p in getattr(part.probability, endpoint))
        for endpoint in ("lo", "hi")
    )
    assert 1 - 1e-14 < lo <= 1 <= hi < 1 + 1e-14


@pytest.mark.parametrize(("text", "edges"), PARTITIONS, ids=str)
def test_cell_probabilities_contain_the_integral(text, edges):
    parts, reference = make_cells(text, edges), make_reference(text)
    assert_total_probability_is_one(parts)
    for part in parts:
        lo, hi = part.probability.lo.tolist(), part.probability.hi.tolist()
        assert np.all(np.subtract(hi, lo) <= ACCURACY * np.array(hi))
        if isinstance(part.piece, Cells):
            cells = part.piece.intervals.lo.tolist(), part.piece.intervals.hi.tolist()
            with use_precision(150):
                for a, b, lower, upper in zip(*cells, lo, hi, strict=True):
                    assert lower <= integrate_density(text, a, b) <= upper
        else:
            a, b = sorted([float(part.piece.anchor), part.piece.edge])
            is_upper_tail = b >= reference.support()[1]
            expected = reference.sf(a) if is_upper_tail else reference.cdf(b) - reference.cdf(a)
            assert hi == pytest.approx([expected], 1e-6, 0)


def test_probability_below_the_smallest_double_has_a_positive_upper_bound():
    *_, tail = make_cells("Normal 0 1", [[-1, 50]])
    assert tail.probability.lo == 0 < tail.probability.hi < 1e-290


def test_tail_that_contains_the_mode_of_a_peaked_density_is_refused():
    """Quadrature covers seven eighths of the tail, which here have almost no mass."""
    with pytest.raises(NotProved, match="could not be computed"):
        make_cells("Gamma 200 1", [[8000, 9000]])


def test_atoms_and_their_probabilities_are_enclosed():
    (part,) = make_noise_cells(Choice((-1, sp.pi), (1, 2)).standard, ())
    assert part.piece.intervals.lo[1] <= np.pi < part.piece.intervals.hi[1]
    for lo, hi, thirds in zip(part.probability.lo, part.probability.hi, (1, 2), strict=True):
        assert Fraction(lo) < Fraction(thirds, 3) < Fraction(hi)


def estimate_tail_moment(text, tail, k, a):
    """Return E[Eᵏ·tᵃ; tail] truncated at t = 10³⁰, and the fraction of it from t > 10²⁹."""
    u, z = np.linspace(-22, np.log(1e30), 3000), abs(float(tail.offset))
    t = 1 + np.exp(u)
    offset, (name, arguments) = float(tail.offset) * t**tail.direction, parse_text(text)
    if tail.anchor == 1 and name == "Beta":  # reflection preserves the digits of 1 − w
        log_density = stats.beta(*map(float, arguments[::-1])).logpdf(-offset)
    else:
        log_density = make_reference(text).logpdf(float(tail.origin) + offset)
    logs = log_density + k * z * (t - 1) + (a + tail.direction - 1) * np.log(t) + u
    total = special.logsumexp(logs)
    with np.errstate(over="ignore"):
        return np.exp(total) * z * (u[1] - u[0]), np.exp(special.logsumexp(logs[t > 1e29]) - total)


def compute_bound(text, tail, k, a):
    return bound_tail_moment(make_standard(text), tail, TailOrder(Fraction(k), Fraction(a)))


@pytest.mark.parametrize(("text", "edges"), PARTITIONS, ids=str)
def test_tail_moment_bounds_exceed_quadrature(text, edges):
    finite_count = 0
    for tail in (part.piece for part in make_cells(text, edges) if isinstance(part.piece, Tail)):
        rates = (-0.5, 0, 0.25, 0.75, 2) if tail.is_infinite else (0,)
        for k, a in product(rates, (-4, -1, 0, 0.25, 1, 3.5)):
            if (bound := compute_bound(text, tail, k, a)) < np.inf:
                expected, truncated_fraction = estimate_tail_moment(text, tail, k, a)
                assert bound >= expected * (1 - 1e-5) and truncated_fraction < 1e-3, (tail, k, a)
                finite_count += 1
    assert finite_count >= 5


@pytest.mark.parametrize(
    ("text", "anchor", "edge", "k", "a"),
    [
        ("Normal 0 1", -sp.oo, -8, 1, 4),
        ("Normal 0 1", 0, 1e-9, 0, 0.75),
        ("Laplace 0 1", sp.oo, 40, 0.75, 0),
        ("Logistic 0 1", sp.oo, 40, 0.75, 0),
        ("Gamma 7/2 1", sp.oo, 60, 0.25, 2),
        ("Gamma 7/2 1", 0, 1e-4, 0, 3.25),
        ("Beta 9/4 5/4", 0, 1e-4, 0, 2),
        ("Beta 9/4 5/4", 1, 1 - 1e-6, 0, 1.125),
        ("StudentT 3", sp.oo, 1000, 0, 2.75),
        ("TruncatedNormal 1 1 0 oo", sp.oo, 10, 1, 2),
    ],
)
def test_distant_tail_moment_bounds_are_within_3_percent(text, anchor, edge, k, a):
    tail = Tail(sp.S(anchor), float(edge))
    expected, _ = estimate_tail_moment(text, tail, k, a)
    assert 0.9999 < compute_bound(text, tail, k, a) / expected < 1.03


@pytest.mark.parametrize(
    "text", ["Poisson 1/100", "Poisson 3", "Poisson 2000", "Binomial 17 9/10", "Binomial 5000 1/3"]
)
def test_integer_cells_cover_the_support(text):
    parts, reference = make_cells(text), make_reference(text)
    assert_total_probability_is_one(parts)
    assert count_discrete_cells(make_standard(text)) == sum(len(p.probability.hi) for p in parts)
    cells, *tails = parts
    first, last = cells.piece.intervals.lo, cells.piece.intervals.hi
    assert first[0] == 0 and np.all(first[1:] == last[:-1] + 1)
    expected = [reference.pmf(np.arange(a, b + 1)).sum() for a, b in zip(first, last, strict=True)]
    assert cells.probability.hi == pytest.approx(expected, 1e-9, 1e-250)
    if reference.support()[1] == np.inf:
        assert last[-1] < tails[0].piece.edge < last[-1] + 1
        assert tails[0].probability.hi == pytest.approx([reference.sf(last[-1])], 1e-9, 0)
    else:
        assert last[-1] == reference.support()[1] and not tails


def test_integer_probability_contains_the_exact_fraction():
    """A low precision makes the bound on the omitted masses significant."""
    standard = make_standard("Binomial 60 1/2")
    with use_precision(40):
        ball = standard.enclose_probability(0, 60)
    assert ball.contains(1) and ball.rad() < 1e-7


@pytest.mark.parametrize(("k", "a"), list(product((-1, 0, 0.5, 3), (-2, 0, 1, 20))))
def test_poisson_tail_moment_bound_exceeds_the_sum(k, a):
    j, tail = np.arange(11, 2000), Tail(sp.oo, 10.5)
    logs = stats.poisson(3).logpmf(j) + k * (j - 10.5) + a * np.log(j / 10.5)
    expected = np.exp(special.logsumexp(logs))
    bound = compute_bound("Poisson 3", tail, k, a)
    assert expected * (1 - 1e-12) <= bound < (2 * expected if a == 0 else np.inf)


def test_integer_distribution_that_is_too_wide_is_refused():
    with pytest.raises(NotProved, match="standard deviation above 10,000"):
        make_cells("Poisson 10**9")
