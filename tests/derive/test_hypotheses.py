"""Each result states the hypotheses that it used, and false hypotheses give no result."""

import json
import pickle
from dataclasses import replace

import pytest
import sympy as sp
from scipy import stats
from sympy.stats import Normal

import symbounds as sb
from symbounds import Derivation, InputError, NotProved, theorems
from symbounds.derive import one_shot, operator
from symbounds.derive.candidates import derive_formulas
from symbounds.derive.consistency import find_contradiction
from symbounds.derive.hypotheses import Conditional, Premise, list_symbol_conditions
from symbounds.derive.selection import Selection, search_drifts
from symbounds.derive.theorems.coupling import find_inner_expression
from symbounds.io.chain_file import parse_chain_fields

R = sp.Rational
a, b, x = sp.symbols("a b x", real=True)


def make_chain(f, domain="(-oo, oo)", **noise):
    noise = noise or {"Z": "Normal(0, 1)"}
    return parse_chain_fields({"state": "x", "domain": domain, "map": f, "noise": noise})


def render_all(result):
    """Return the text, LaTeX, JSON and notebook forms, with normalized whitespace."""
    forms = sb.text(result), sb.latex(result), sb.to_json(result), result._repr_markdown_()
    return [" ".join(form.split()) for form in forms]


@pytest.mark.parametrize(
    ("assumptions", "expected"),
    [
        ({"real": True}, []),
        ({"positive": True}, ["n > 0"]),
        ({"negative": False}, ["n >= 0"]),
        ({"nonzero": True}, ["Ne(n, 0)"]),
        ({"integer": True, "nonnegative": True}, ["n >= 0", "Q.integer(n)"]),
        ({"irrational": True}, ["Ne(n, 0)", "~Q.rational(n)"]),
    ],
)
def test_symbol_assumptions_become_conditions(assumptions, expected):
    conditions = list_symbol_conditions([sp.Symbol("n", **assumptions)])
    assert [str(condition.relation) for condition in conditions] == expected


def test_symbol_assumptions_appear_in_every_output():
    c, s = sp.symbols("c s", positive=True)
    formulas = sb.Chain(c * x + s * Normal("Z", 0, 1), state=x).derive()
    assert len(formulas.propositions) == 2
    for result in (formulas, *formulas.propositions):
        for form in render_all(result):
            assert "s > 0" in form and ("c > 0" in form or "0 < c < 1" in form)
    assert "$s > 0$" in sb.latex(formulas, "macros")


def test_assumptions_of_parameters_absent_from_the_formula_are_stated():
    s = sp.Symbol("s", positive=True)
    chain = sb.Chain(x / 2 + s * Normal("Z", 0, 1), state=x).map
    assert list(map(str, theorems.growth_condition(chain, 1).hypotheses)) == ["s > 0"]


def test_ranges_used_through_other_ranges_become_hypotheses():
    chain = make_chain("c*x + Z")
    (c,) = chain.parameters
    ranges = {a: sp.Interval(0, R(1, 2)), c: sp.Interval(0, a)}
    start = Derivation.of(operator.growth_rate(chain, sp.S.One), ranges)
    drift = theorems.growth_condition(chain, 1, start.apply("extreme").apply("extreme"))
    assert drift.rate == R(1, 2)
    assert not sp.And(*drift.hypotheses).subs({c: 2, a: 3})
    assert sp.And(*drift.hypotheses).subs({c: R(1, 4), a: R(1, 3)})


def test_cited_step_makes_dependent_results_conditional():
    chain = make_chain("x/2 + sin(x) + Z")
    cited = Derivation.of(operator.growth_rate(chain, sp.S.One)).cite("≤", R(1, 9), "my lemma")
    drift = theorems.growth_condition(chain, 1, cited)
    bound = theorems.theorem_5(chain, drift)
    for result in drift, bound, pickle.loads(pickle.dumps(bound)):
        assert isinstance(result, Conditional)
        assert all("my lemma" in form and "conditional" in form for form in render_all(result))
    assert not isinstance(replace(bound, hypotheses=()), Conditional)


def test_proved_theorem_is_unconditional():
    chain = make_chain("x/2 + Z")
    bound = theorems.theorem_5(chain, theorems.growth_condition(chain, 1))
    assert not isinstance(bound, Conditional)
    assert json.loads(sb.to_json(bound))["conditional"] is False


def test_unproved_domain_invariance_is_a_premise():
    chain = make_chain("x/2 + c*U", "[0, 1]", U="Uniform(0, 1)")
    assert isinstance(theorems.theorem_5(chain, theorems.growth_condition(chain, 1)), Conditional)


def test_conversion_states_premises_and_symbol_assumptions():
    conversion = theorems.theorem_12b(sp.Symbol("y", positive=True), 1, 1)
    assert isinstance(conversion, Conditional)
    assert all(isinstance(hypothesis, Premise) for hypothesis in conversion.hypotheses)
    assert all("y > 0" in form for form in render_all(conversion))
    assert "|x−y_1|" in sb.text(conversion)


def test_verdict_states_ranges_and_distributions():
    verdict = sb.check((sb.E(abs(Normal("Z", 0, 1) + a)), "<", 3), over={a: sp.Interval.open(0, 1)})
    assert verdict
    assert all("a > 0" in f and "a < 1" in f and "Normal" in f for f in render_all(verdict))


@pytest.mark.parametrize("values", [{}, {"c": 1}])
def test_map_that_leaves_its_domain_has_no_theorem(values):
    chain = make_chain("x/2 + 3*min(x, 0) + Z + " + ("c" if values else "0"), "(0, oo)").subs(
        values
    )
    formulas = derive_formulas(chain, None, None)
    assert not formulas.propositions and not formulas.constants
    assert "keeps its domain" in formulas.notes[0]
    with pytest.raises(NotProved, match="keeps its domain"):
        theorems.theorem_5(chain, theorems.growth_condition(chain, 1))


def test_theorem_6_refuses_map_that_leaves_its_domain():
    """The kernel is at most 1/4 on [0, 1], but the true rate of the constant function is 1."""
    chain = make_chain("x + 4*U", "[0, 1]", U="Uniform(0, 1)")
    with pytest.raises(NotProved, match="keeps its domain"):
        theorems.corollary_7(chain, 1, R(1, 4))


def test_unsatisfiable_rate_condition_gives_no_theorem():
    formulas = derive_formulas(make_chain("x*exp(g*(1 - x) + s*Z)", "(0, oo)"), None, None)
    assert "rate" in formulas and not formulas.propositions
    assert any("cannot hold together" in note for note in formulas.notes)


def test_queue_theorems_have_satisfiable_hypotheses():
    chain = make_chain("max(0, x + S - A)", "[0, oo)", S="Exponential(m)", A="Exponential(l)")
    arrival, service = chain.parameters
    formulas = derive_formulas(chain, sp.exp((service - arrival) * chain.state / 2), None)
    assert formulas.propositions or any("cannot hold together" in n for n in formulas.notes)
    for proposition in formulas.propositions:
        relations = [h for h in proposition.hypotheses if isinstance(h, sp.Basic)]
        assert all(r.subs({arrival: 2, service: 3}) for r in relations)


@pytest.mark.parametrize(
    ("relations", "is_contradictory"),
    [
        ((a - b > 0, a - b < 0), True),
        ((a > 1, b > 1, a * b < 1), True),
        ((a > 0, b > 0, b > a, (b - a) / a < 2, 4 * a * b / (a + b) / (3 * a - b) < 1), True),
        ((a > 0, b > a, 4 * a * b / (a + b) / (3 * a - b) < 1, b > 1000 * a), False),
        ((sp.Eq(a, 2), abs(a) < 1), True),
        ((a >= 77, a <= 77), False),
        ((a >= 0, a <= 0), False),
        ((a >= 0, b > 1000, a * b <= 0), False),
        ((a >= 77, b >= 1, a * b <= 77), False),
        ((a > 1000, sp.exp(-a) < R(1, 10**9)), False),
    ],
)
def test_find_contradiction(relations, is_contradictory):
    assert bool(find_contradiction(relations)) == is_contradictory


def test_generated_names_differ_from_parameters():
    chain = make_chain("r*x/n + C*Z")
    formulas = derive_formulas(chain, None, None)
    assert [constant.symbol.name for constant in formulas.constants[:3]] == ["phi", "r_1", "ell"]
    for proposition in formulas.propositions:
        assert str(proposition.conclusions[1].rhs) == "C_1*r_1**n_1"
    assert {"Ne(n, 0)", "Ne(C, 0)"} <= set(map(str, formulas.propositions[1].hypotheses))


def test_generated_names_differ_from_parameters_that_typeset_alike():
    formulas = derive_formulas(make_chain("φ*x + ell*Z"), None, None)
    assert [constant.symbol.name for constant in formulas.constants[:3]] == ["phi_1", "r", "ell_1"]


def test_theorem_5_refuses_false_hypotheses():
    expanding = make_chain("2*x + Z")
    with pytest.raises(NotProved, match="2 < 1"):
        theorems.theorem_5(expanding, theorems.growth_condition(expanding, 1))
    chain = make_chain("abs(x)/2 + U", "[0, oo)", U="Uniform(0, 1)")
    with pytest.raises(NotProved, match="-1 >= 0"):
        theorems.theorem_5(chain, theorems.growth_condition(chain, 1), against=-1)


def test_drift_of_another_chain_is_refused():
    drift = theorems.growth_condition(make_chain("x/2 + Z"), 1)
    with pytest.raises(InputError, match="different chain"):
        theorems.theorem_5(make_chain("2*x + Z"), drift)


def test_constant_arguments_must_not_depend_on_state():
    chain = make_chain("x/2 + U", "(0, oo)", U="Uniform(0, 1)")
    with pytest.raises(InputError, match="epsilon must not depend on the state"):
        theorems.lemma_8(chain, theorems.growth_condition(chain, 1), x)


def test_recorded_drift_function_reproduces_search_result():
    chain = sb.load("gibbs-b-flat").map.numeric()
    chosen = search_drifts(Selection(chain)).get_best_drift()
    assert chosen.phi != 1 and theorems.growth_condition(chain, chosen.phi) == chosen


def test_total_variation_bound_is_tight_for_gaussian_autoregression():
    chain = make_chain("x/2 + Z")
    drift = theorems.growth_condition(chain, 1)
    bound = one_shot.derive_total_variation(chain, drift, theorems.ell(chain), sp.S.Zero)
    exact_first_step = 2 * stats.norm.cdf(0.1 / 4) - 1
    value = float(bound.constant.subs(chain.state, R(1, 10)) * bound.rate)
    assert exact_first_step <= value <= 1.01 * exact_first_step


@pytest.mark.parametrize("distribution", ["Bernoulli(1/2)", "Choice([-1, 0, 1])", "Poisson(2)"])
def test_noise_that_vanishes_with_positive_probability_gives_no_total_variation(distribution):
    """The kernel has an atom at x/2, so two kernels stay apart as their starts approach."""
    chain = make_chain("x/2 + B*Z", Z="Normal(0, 1)", B=distribution)
    formulas = derive_formulas(chain, None, None)
    assert "ell" not in formulas
    assert "One-shot coupling" not in [proposition.title for proposition in formulas.propositions]


@pytest.mark.parametrize("f", ["atan(1/x)/2 + Z", "atan(c/x)/2 + Z"])
def test_ell_is_not_unconditional_across_a_discontinuity(f):
    formulas = derive_formulas(make_chain(f), None, None)
    assert isinstance(formulas["ell"], Conditional) if "ell" in formulas else formulas.notes
    assert all(isinstance(proposition, Conditional) for proposition in formulas.propositions)


def test_jump_in_noise_gives_no_ell():
    with pytest.raises(NotProved, match="jump"):
        theorems.ell(make_chain("x/2 + (Z if Z > 1 else Z - 1)"))


def test_inner_expression_of_conditional_is_real_valued():
    conditional = sp.Piecewise((x + a, x + a > 0), (0, True))
    assert find_inner_expression(2 * conditional, {x, a}) == conditional


def test_wasserstein_bound_is_exact_for_deterministic_contraction():
    chain = make_chain("x/2")
    bound = theorems.theorem_5(chain, theorems.growth_condition(chain, 1))
    assert (bound.constant.subs(chain.state, 3), bound.rate) == (3, R(1, 2))


def test_truncation_adds_epsilon_times_comparison_constant():
    chain = make_chain("x/2 + Z")
    drift = theorems.lemma_8(chain, theorems.growth_condition(chain, 1), 0.1)
    assert (drift.phi, drift.rate) == (10, R(1, 2) + R(1, 20))
