from itertools import product
from random import Random

import numpy as np
import pytest
import sympy as sp

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select
from symbounds.expressions.domain import Domain
from symbounds.interval.axis import (
    get_inner_bounds,
    get_outer_bounds,
    partition_domain,
    partition_support,
)
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.boxes import Tail
from symbounds.interval.sign import (
    WorkLimitError,
    enforce_work_limit,
    find_sign_violation,
    infer_sign,
)

R, oo = sp.Rational, sp.oo
x, y = sp.symbols("x y", real=True)


def parse_text(text):
    return sp.parse_expr(text, {"x": x, "y": y})


LINE, HALF_LINE = Domain(-oo, oo), Domain(sp.S.Zero, oo)
FROM_ZERO = Domain(sp.S.Zero, oo, (True, False))
OPEN, CLOSED = (Domain(sp.S.Zero, sp.S.One, (closed, closed)) for closed in (False, True))
PUNCTURED = Domain(-oo, oo, punctured=True)
COIN, DIE = (Domain.from_atoms(map(sp.S, values)) for values in ([0, 1], range(1, 13)))


@pytest.mark.parametrize(
    ("sign", "text", "x_domain", "y_domain", "expected"),
    [
        ("positive", "x*(1 - x)", OPEN, LINE, True),
        ("positive", "x*(1 - x)", CLOSED, LINE, False),
        ("nonnegative", "x*(1 - x)", CLOSED, LINE, True),
        ("positive", "1 - 4*y*x*(1 - x)", OPEN, OPEN, True),
        ("positive", "1 - 4*y*x*(1 - x)", OPEN, CLOSED, False),
        ("nonnegative", "1 - (4 + 10**-12)*y*x*(1 - x)", OPEN, OPEN, False),
        ("positive", "x + sin(x)", HALF_LINE, LINE, True),
        ("positive", "x + sin(x)", FROM_ZERO, LINE, False),
        ("positive", "x**2 + y + 10**9", LINE, LINE, False),
        ("positive", "x - 10**-200", HALF_LINE, LINE, False),
        ("nonnegative", "10**200 - x", HALF_LINE, LINE, False),
        ("nonnegative", "(x - 7)**2 - 10**-30", LINE, LINE, False),
        ("nonnegative", "1 - sin(x)", LINE, LINE, True),
        ("positive", "1 - sin(x)", LINE, LINE, False),
        ("positive", "1 - erf(x + y)", LINE, LINE, True),
        ("positive", "2 + 2*tanh(x)", LINE, LINE, True),
        ("positive", "pi/2 - atan(x)", LINE, LINE, True),
        ("positive", "1 - 2*erf(x)", LINE, LINE, False),
        ("positive", "cosh(x) - 1", LINE, LINE, False),
        ("nonnegative", "tanh(x) - 1", LINE, LINE, False),
        ("positive", "exp(x) - x", LINE, LINE, True),
        ("positive", "exp(x) + y**2", LINE, LINE, True),
        ("positive", "Abs(x) + y**2", LINE, LINE, False),
        ("nonnegative", "exp(x) + y**3", LINE, LINE, False),
        ("positive", "1/(1 + exp(x))", LINE, LINE, True),
        ("positive", "1/(x - 2)", OPEN, LINE, False),
        ("positive", "x*y + x**2", FROM_ZERO, HALF_LINE, False),
        ("positive", "x*y", FROM_ZERO, HALF_LINE, False),
        ("positive", "x*(y - 7)**2 + (1 - x)*exp(y)", OPEN, LINE, True),
        ("positive", "x*(y - 7)**2 + (1 - x)*Abs(y - 7)", OPEN, LINE, False),
        ("nonnegative", "x - 10**-9*(1 - x)", OPEN, LINE, False),
        ("positive", "Min(1, (x - 7)**2)", LINE, LINE, False),
        ("positive", "(x - 1)*exp(-1000 - y)", OPEN, OPEN, False),
        ("nonzero", "x - y", OPEN, OPEN, False),
        ("nonzero", "-1 - x**2", LINE, LINE, True),
        ("nonzero", "x", PUNCTURED, LINE, True),
        ("nonzero", "x - 1", PUNCTURED, LINE, False),
        ("nonzero", "x*y", HALF_LINE, LINE, False),
        ("positive", "x**2", LINE, LINE, False),
        ("positive", "Abs(x)", LINE, LINE, False),
        ("nonnegative", "x**3", LINE, LINE, False),
        ("positive", "(x - 1)*y", OPEN, OPEN, False),
        ("positive", "(x - 1)*(y - 1)", OPEN, OPEN, True),
        ("nonnegative", "Max(0, x + y)", LINE, LINE, True),
        ("nonnegative", "Min(1, x + y)", LINE, LINE, False),
        ("nonnegative", "1/3 - Min(1/3, x)", LINE, LINE, True),
        ("nonnegative", "1/3 - Max(0, x)", LINE, LINE, False),
        ("nonnegative", "x + y", HALF_LINE, COIN, True),
        ("nonnegative", "x - y", OPEN, COIN, False),
        ("nonzero", "2*y - 1", LINE, COIN, True),
        ("positive", "x + 12 - y", OPEN, DIE, True),
        ("positive", "x + 11 - y", OPEN, DIE, False),
    ],
)
def test_find_sign_violation(sign, text, x_domain, y_domain, expected):
    assert (
        find_sign_violation(sign, parse_text(text), {x: x_domain, y: y_domain}) is None
    ) == expected


def test_refutation_has_point_with_wrong_sign():
    violation = find_sign_violation("positive", (x - 5) ** 2 - 1, {x: LINE})
    assert violation.refuted and 4 < violation.point[x] < 6


def make_random_expression(rng, depth):
    if not depth:
        return rng.choice([x, x, y, R(rng.randint(-4, 4), 2) or R(3)])
    a, b = (make_random_expression(rng, rng.randrange(depth)) for _ in range(2))
    choices = [a + b, a - b, a * b, a / (1 + b**2), a**2, a**3, sp.sin(a), sp.atan(a), abs(a)]
    return rng.choice([*choices, sp.log(1 + a**2), sp.Max(a, b), sp.Min(a, b), Select(a, b, -a)])


def test_proved_signs_hold_at_sampled_points():
    rng, proved_count = Random(0), 0
    samples = {FROM_ZERO: [0, R(1, 64), 1, 50], OPEN: [R(1, 64), R(1, 2), R(63, 64)], COIN: [0, 1]}
    for _ in range(80):
        expr = make_random_expression(rng, 3) + rng.choice([0, 0, 1, 2])
        domains = {v: rng.choice(list(samples)) for v in (x, y)}
        points = product(samples[domains[x]], samples[domains[y]])
        values = [evaluate_ball(expr, {x: a, y: b}) for a, b in points]
        for sign, strict in (("positive", True), ("nonnegative", False)):
            inferred = infer_sign(expr, domains, strict=strict)
            proved = {inferred, None if find_sign_violation(sign, expr, domains) else 1} - {None}
            for side in proved:
                proved_count += 1
                assert not any(side * v <= 0 if strict else side * v < 0 for v in values), expr
    assert proved_count > 50


@pytest.mark.parametrize(
    ("text", "domain", "facts", "strict", "expected"),
    [
        ("1 - x", Domain(-oo, y), [y <= 1], True, 1),
        ("1 - x", Domain(-oo, y, (False, True)), [y <= 1], True, None),
        ("1 - x", Domain(-oo, y, (False, True)), [y < 1], True, 1),
        ("x - 1", LINE, [x > 1], False, None),
        ("x", FROM_ZERO, [], True, None),
        ("log(x)", OPEN, [], True, -1),
        ("1/(1 + x) - 1", HALF_LINE, [], True, -1),
        ("(2*x - 1)**2 - 1/2", COIN, [], True, 1),
        ("Min(x, y)", HALF_LINE, [], False, None),
        ("sinh(x)*cosh(y)", HALF_LINE, [], True, 1),
        ("(-1 - x)**3", HALF_LINE, [], True, -1),
    ],
)
def test_infer_sign(text, domain, facts, strict, expected):
    assert infer_sign(parse_text(text), {x: domain}, facts, strict) == expected


def test_work_limit_counts_queries():
    with pytest.raises(WorkLimitError), enforce_work_limit(2):
        infer_sign(sp.exp(x) + y**2 + 1)


def test_partition_covers_domain():
    low, inner, high = partition_domain(Domain(-oo, R(1, 3)), np.array([-1.0, 0.0, 0.25]))
    assert (low, high) == (Tail(-oo, -1.0), Tail(R(1, 3), 0.25))
    assert (inner.intervals.lo.tolist(), inner.intervals.hi.tolist()) == ([-1, 0], [0, 0.25])
    pieces = partition_support(Domain(-oo, oo), [np.array([-2.0, -1.0]), np.array([1.0, 2.0])])
    assert [piece.anchor for piece in pieces if isinstance(piece, Tail)] == [-oo, 0, 0, oo]


def test_inner_and_outer_bounds():
    domain = Domain(R(1, 10), R(1, 3))
    (a, b), (c, d) = map(R, get_inner_bounds(domain)), map(R, get_outer_bounds(domain))
    assert c < domain.lo < a < b < domain.hi < d and max(a - c, d - b) < 1e-16
    assert get_inner_bounds(OPEN) == (5e-324, 1 - 2.0**-53) and get_inner_bounds(CLOSED) == (0, 1)


@pytest.mark.parametrize(
    ("domain", "edges"),
    [
        (CLOSED, [1e-300, 1]),
        (CLOSED, [0, 0.999]),
        (OPEN, [0, 0.5]),
        (OPEN, [0.5, 1.5]),
        (OPEN, [0.2, 0.6, 0.4, 0.8]),
        (OPEN, [0.5]),
        (LINE, [1, 2]),
        (LINE, [-2, 0]),
        (LINE, [-1, np.nan, 1]),
        (LINE, [-1, np.inf]),
    ],
)
def test_edges_that_do_not_cover_are_rejected(domain, edges):
    with pytest.raises(NotProved, match="do not cover"):
        partition_domain(domain, np.array(edges, float))
