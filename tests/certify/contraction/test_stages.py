"""The factorization of a map into stages, and the check of a recorded one."""

from random import Random

import pytest
import sympy as sp

from symbounds import load
from symbounds.certify.contraction.stages import (
    StageMap,
    check_factorization,
    format_stage_map,
    parse_stage_map,
)
from symbounds.chain.hypotheses import check_map, split_into_stages
from symbounds.chain.stage import X, list_factorizations
from symbounds.errors import NotProved
from symbounds.expressions.domain import REAL_LINE, Domain

LINE, NORMAL = "(-oo, oo)", "Z~Normal(0, 1)"
W0, W1 = sp.symbols("w:2", real=True)


@pytest.mark.parametrize("name", ["queue", "gibbs-a-flat", "mean-gibbs", "regression-gibbs"])
def test_recorded_stages_round_trip(name):
    step = check_map(load(name).map.numeric())
    stages = split_into_stages(step)
    maps = [parse_stage_map(format_stage_map(StageMap(s.f, s.target))) for s in stages]
    assert len(stages) > 1 and check_factorization(step, maps) == stages


@pytest.fixture(scope="module")
def step(make_chain):
    return check_map(make_chain("x/2 + Z + W", LINE, f"{NORMAL};W~Normal(0, 1)").map.numeric())


def test_any_valid_factorization_is_accepted(step):
    maps = [StageMap(3 * X + 6 * W1, REAL_LINE), StageMap(X / 6 + W0, REAL_LINE)]
    assert [list(s.continuous) for s in check_factorization(step, maps)] == [[W1], [W0]]


@pytest.mark.parametrize(
    ("first", "target", "second", "message"),
    [
        (X / 4 + W0, REAL_LINE, X + W1, "compose"),
        (X / 2 + W0, REAL_LINE, X, "compose"),
        (X / 2 + W0 / 2, REAL_LINE, X + W0 / 2 + W1, "w0, which is not an unused noise"),
        (X / 2 + W0 + sp.Symbol("c"), REAL_LINE, X + W1, "uses c"),
        (0.5 * X + W0, REAL_LINE, X + W1, "exact formula"),
        (X / 2 + W0, Domain(sp.oo, sp.oo), X + W1, "an interval"),
        (X / 2 + W0, Domain(-sp.oo, sp.oo, (True, False)), X + W1, "an interval"),
        (X / 2 + W0, Domain(-sp.oo, sp.oo, punctured=True), X + W1, "an interval"),
        (X / 2 + W0, Domain(sp.S(-50), sp.oo), X + W1, "stage 1 is not proved"),
        (1 / (X / 2 + W0), REAL_LINE, 1 / X + W1, "stage 1 is not proved"),
    ],
)
def test_invalid_factorization_is_rejected(step, first, target, second, message):
    with pytest.raises(NotProved, match=message):
        check_factorization(step, [StageMap(first, target), StageMap(second, REAL_LINE)])


def test_last_stage_must_map_into_the_domain(make_chain):
    step = check_map(make_chain("x/2 + U", "[0, 2]", "U~Uniform(0, 1)").map.numeric())
    with pytest.raises(NotProved, match="compose"):
        check_factorization(step, [StageMap(step.f, REAL_LINE)])


def test_stages_compose_to_the_map(make_chain, quadrature):
    chain = make_chain("G/(1 + Z^2/(1 + x))", "(0, oo)", f"{NORMAL};G~Gamma(3, rate=1)")
    step = check_map(chain.map.numeric())
    inner, outer = split_into_stages(step)
    assert sp.simplify(outer.f.subs(X, inner.f) - step.f) == 0
    assert not dict(inner.noise).keys() & dict(outer.noise).keys()
    y, _, _ = quadrature(inner)(0.7)
    assert inner.target == outer.source and inner.target.lo <= y.min() <= y.max() <= inner.target.hi


def test_random_factorizations_compose_to_the_map():
    random, noises, count = Random(0), sp.symbols("w:3", real=True), 0

    def draw_coefficient():
        return sp.Rational(random.choice([-3, -1, 1, 2, 5]), random.choice([1, 2]))

    for _ in range(60):
        u, v, w = random.sample(noises, 3)
        part = (
            draw_coefficient() * random.choice([X, X * u, sp.sin(X)])
            + draw_coefficient() * u
            + random.choice([0, draw_coefficient()])
        )
        repeated = random.choice(
            [
                draw_coefficient() * part,
                draw_coefficient() * part + draw_coefficient(),
                part + draw_coefficient() * u,
                part * v,
                part * u,
            ]
        )
        f = random.choice([sp.sin, sp.Abs, sp.exp])(part) * w + repeated + draw_coefficient() * v
        point = {s: sp.Float(random.uniform(-1, 1), 30) for s in (X, *noises)}
        for inner, outer in list_factorizations(f):
            count += bool(outer.free_symbols - {X})
            assert inner.free_symbols & outer.free_symbols <= {X}
            composed = outer.xreplace({**point, X: inner.xreplace(point)})
            assert abs(composed - f.xreplace(point)) < 1e-20, (f, inner, outer)
    assert count > 60


def test_multiple_of_a_sum_is_one_stage(make_chain):
    chain = make_chain("(x + Z + 1)/2 + W*sin(x + Z + 1)", LINE, f"{NORMAL};W~Normal(0, 1)")
    inner, outer = split_into_stages(check_map(chain.map.numeric()))
    assert sp.expand(outer.f.subs(X, inner.f) - check_map(chain.map.numeric()).f) == 0


@pytest.mark.parametrize(
    ("f", "domain", "message"),
    [
        ("1 + log(x)", "[1, oo)", None),
        ("x/2", "[1, oo)", "keeps its domain"),
        ("(x - 1)/2", "[-1, 1]", None),
        ("x^3 - 1/2", "[-1, 1]", "keeps its domain"),
        ("log(x + 1/2)/9", "[-1, 1]", "is defined"),
        ("2 + 1/(1 + 1/(x - 2))", "[2, 3]", "is defined"),
        ("2 + 1/(1 + 1/(x - 2))", "(2, 3]", None),
    ],
)
def test_hypotheses_on_a_domain_away_from_zero(make_chain, f, domain, message):
    chain = make_chain(f, domain, NORMAL).map.numeric()
    if message:
        with pytest.raises(NotProved, match=message):
            check_map(chain)
    else:
        stage = check_map(chain)
        assert (stage.f, stage.source.lo) == (chain.f.subs(chain.state, X), chain.domain.left)


def test_sign_must_cancel_at_its_root(make_chain):
    def check_formula(f):
        return check_map(make_chain(f, LINE, NORMAL).map.numeric())

    assert check_formula("sign(2*x - Z)*(x - Z/2)").f.has(sp.sign)
    for f in ("sign(2*x - Z)*(x + Z/2)", "sign(2*x - Z)*(x - Z)", "sign(x)*sign(x - 1)*(x - 1)"):
        with pytest.raises(NotProved, match="continuous"):
            check_formula(f)


def test_repeated_noise_prevents_factorization(make_chain):
    chain = make_chain("sin(x + Z)*Z + W*Z", LINE, f"{NORMAL};W~Normal(0, 1)")
    assert len(split_into_stages(check_map(chain.map.numeric()))) == 1
