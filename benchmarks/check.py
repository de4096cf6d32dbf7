"""Time `enclosure`, `check` and the closed-form method."""

from functools import partial

import sympy as sp
from sympy.stats import Expectation, Gamma, Normal, Poisson, Probability, Uniform

from benchmarks._measure import measure_call, print_cost
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator
from symbounds.derive.claims import check
from symbounds.derive.enclosures import enclosure
from symbounds.models.catalog import load
from symbounds.solve import solve_problem


def main() -> None:
    Z, G, c = Normal("Z", 0, 1), Gamma("G", sp.Rational(7, 2), 1), sp.Symbol("c")
    for name, body in (("E|Z²−1|", abs(Z**2 - 1)), ("E[1/(1+G²)]", 1 / (1 + G**2))):
        for digits, target in ((100, "≤ 2 s"), (300, "")):
            cost = measure_call(partial(enclosure, Expectation(body), digits))
            print_cost(f"{name} to {digits} digits", cost, target=target)
    W, U, V = Normal("W", 0, 1), Uniform("U", -1, 1), Uniform("V", -1, 1)
    for name, expr in (
        ("E log|1+√2·Z|", Expectation(sp.log(abs(1 + sp.sqrt(2) * Z)))),
        ("E log|Z−cos Z|", Expectation(sp.log(abs(Z - sp.cos(Z))))),
        ("E[(1−cos Z)/Z²]", Expectation((1 - sp.cos(Z)) / Z**2)),
        ("E log G, shape 1/1000", Expectation(sp.log(Gamma("H", sp.Rational(1, 1000), 1)))),
        ("E[Z | Z > 1]", Expectation(Z, Z > 1)),
        ("E√N, Poisson(100)", Expectation(sp.sqrt(Poisson("N", 100)))),
    ):
        print_cost(
            f"{name} to 50 digits", measure_call(partial(enclosure, expr, 50)), target="≤ 2 s"
        )
    for name, expr in (
        ("Metropolis acceptance", Expectation(sp.Min(1, sp.exp(Z**2 - (Z + W) ** 2)))),
        ("E√(U²+V²)", Expectation(sp.sqrt(U**2 + V**2))),
        ("P(U²+V² < 1)", Probability(U**2 + V**2 < 1)),
        ("E log|Z+W|", Expectation(sp.log(abs(Z + W)))),
    ):
        print_cost(
            f"{name} to 10 digits", measure_call(partial(enclosure, expr, 10)), target="≤ 10 s"
        )
    gibbs = load("gibbs-b").numeric()
    assert isinstance(gibbs, RandomMap)
    s = gibbs.state
    for phi in (s**-2, sp.Max(1, 2 / s**2)):
        cost = measure_call(partial(enclosure, operator.L(gibbs, phi).subs(s, 1), 10))
        print_cost(f"Gibbs 𝓛φ(1) for φ = {phi}, 10 digits", cost, target="≤ 10 s")
    claim = Expectation(1 / (1 + (Z + c) ** 2)) <= 0.7
    print_cost(
        "an expectation over a range", measure_call(partial(check, claim, over={c: (-2, 2)}))
    )
    for name in ("ar1", "queue", "gibbs-conflict"):
        chain = load(name)
        assert isinstance(chain, RandomMap)
        problem = Problem(chain, chain.parse_point(), None, sp.Rational(1, 100))
        print_cost(
            f"general rules on {name}", measure_call(partial(solve_problem, problem, "closed-form"))
        )
