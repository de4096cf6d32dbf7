"""The Python interface agrees with hand calculations and with the chain file."""

import pickle
import subprocess
import sys

import pytest
import sympy as sp
from sympy.stats import Exponential, Normal, Uniform

import symbounds
from symbounds import Chain, InputError, load


def test_every_public_name_exists():
    assert all(getattr(symbounds, name).__doc__ for name in symbounds.__all__)
    assert not hasattr(symbounds, "missing")


def test_python_and_file_give_the_same_bound():
    x, c = sp.symbols("x c")
    chain = Chain(c * x + sp.sqrt(3) / 2 * Normal("Z", 0, 1), x, start=1).subs({c: 0.5})
    actual, expected = (c.bound(method="closed-form") for c in (chain, load("ar1")))
    assert actual.wasserstein == expected.wasserstein
    assert symbounds.verify(actual).total_variation == expected.total_variation


def test_operator_against_hand_calculation():
    x, m = sp.symbols("x m", positive=True)
    chain = Chain(Uniform("A", 0, m) * x + 1, x)
    assert chain.map.domain == sp.Interval.open(0, sp.oo)
    assert chain.L(1) == m / 2
    assert chain.L(1, n=2) == m**2 / 4
    assert sp.expand(chain.L(x)) == m**2 * x / 3 + m / 2
    assert chain.subs(m=3).L("m") == sp.Rational(9, 2)


def test_a_closed_form_keeps_its_condition():
    x, rate = sp.symbols("x lambda", positive=True)
    result = Chain(x / 2 + Exponential("A", rate), x).L(sp.exp(x))
    assert result.subs(rate, 2) == sp.exp(x / 2)
    assert result.subs(rate, sp.S.Half).has(type(symbounds.E(Normal("Z", 0, 1))))


def test_chains_display_and_pickle():
    chain = load("queue")
    assert "Exponential" in repr(chain) and "$" in chain._repr_markdown_()
    assert pickle.loads(pickle.dumps(chain)).f == chain.f


def test_paper_model_is_recognized_in_a_chain_file():
    by_name = load("logistic").subs(a=3).bound(0.25, method="closed-form")
    assert load("logistic-3").bound(method="closed-form").proved == by_name.proved


def test_invalid_arguments_raise_input_error():
    chain = load("ar1")
    for call, message in [
        (lambda: chain.bound(method="exact"), "closed-form, search, density or vector"),
        (lambda: chain.bound(effort="max"), "effort"),
        (lambda: chain.bound(float("nan")), "start"),
        (lambda: chain.bound(drift="Z^2"), "unknown name Z"),
        (lambda: chain.subs(c=sp.Symbol("d")), "real number"),
        (lambda: chain.subs("c"), "subs"),
        (lambda: chain.symbolic().bound(), "no value for c"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_gibbs_bound_has_formulas_and_a_note_on_latent_variables():
    bound = load("gibbs-a-flat").bound(method="closed-form", formulas=True)
    assert "r1" in bound.formulas and "(θ, s)" in bound.notes[-1]
    assert "(v, x)" in load("mean-gibbs").bound(method="closed-form").notes[-1]


def test_closed_form_imports_neither_pydantic_nor_the_numerical_search():
    program = "import sys, symbounds as sb; sb.load('ar1').bound(method='closed-form')"
    modules = subprocess.check_output([sys.executable, "-c", f"{program}; print(*sys.modules)"])
    assert not {b"pydantic", b"joblib", b"matplotlib", b"scipy.sparse"} & set(modules.split())
