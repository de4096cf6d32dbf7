"""Derivations: positions, hypotheses, substitution and citations."""

import pytest
import sympy as sp

from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.derivation import ConditionalDerivation, Derivation
from symbounds.derive.expectation import Expectation, Supremum
from symbounds.derive.hypotheses import Condition, Defined, get_premises, get_relations
from symbounds.derive.rules import Rule, change_variable
from symbounds.distributions import FAMILIES, Choice, Gamma, Normal
from symbounds.errors import InputError

a, b, c, m, x, C, S, Z = sp.symbols("a b c m x C S Z", real=True)
k, p, G = sp.symbols("k p G", positive=True)
n = sp.Symbol("n", nonnegative=True)
DISTRIBUTIONS = {
    Z: Normal(0, 1),
    G: Gamma(k, 1),
    C: FAMILIES["Cauchy"](0, 1),
    S: Choice(sp.Tuple(-1, 0, 1), sp.Tuple(1, 1, 1)),
}


def E(body):
    return Expectation(body, DISTRIBUTIONS)


def list_defined(derivation):
    return [h.expression for h in derivation.hypotheses if isinstance(h, Defined)]


def test_conditions_accumulate_and_are_removed_with_their_steps():
    derivation = Derivation.of(E(1 / G) + E(G**-2) + c * abs(a + b))
    derivation = derivation.apply("moments", at=E(1 / G)).apply("moments").apply("triangle")
    assert derivation.conditions == (k > 2, c >= 0)
    assert derivation.back(2).conditions == (k > 1,)
    assert derivation.back(3).result == derivation.start
    numeric = derivation.subs({"k": 3, a: 0.1, b: -1})
    assert (numeric.result, numeric.conditions) == (1 + c * sp.Rational(11, 10), (c >= 0,))
    with pytest.raises(DoesNotApply, match="k > 2"):
        derivation.subs({k: 2})


def test_hypotheses_include_symbol_assumptions_and_transitive_ranges():
    ranges = {m: sp.Interval(0, sp.S.Half), c: sp.Interval(0, m), b: (0, 1)}
    derivation = Derivation.of(p * abs(c), ranges).apply("extreme").apply("extreme")
    assert derivation.result == p / 2
    expected = {sp.Gt(p, 0, evaluate=False), c >= 0, c <= m, m >= 0, m <= sp.S.Half}
    assert set(get_relations(derivation.hypotheses)) == expected
    assert Condition(m <= sp.S.Half) in Derivation.of(c, ranges).hypotheses


def test_subs_checks_signs_ranges_and_names():
    derivation = Derivation.of(E(abs(p * x + Z)), {x: sp.Interval.Ropen(0, 1)}).apply("triangle")
    assert derivation.subs({x: 0}).result == E(abs(Z))
    for values in ({p: -1}, {x: 1}, {x: -1}):
        with pytest.raises(DoesNotApply, match="break the condition"):
            derivation.subs(values)
    for values in ({"q": 1}, {Z: 1}, {p: sp.oo}):
        with pytest.raises(InputError):
            derivation.subs(values)


def test_subs_does_not_capture_a_bound_variable():
    derivation = Derivation.of(E((a + Z) ** 2)).subs({a: Z}).apply("moments")
    assert derivation.result == Z**2 + 1


def test_subs_checks_parity():
    even = sp.Symbol("m", even=True, positive=True)
    derivation = Derivation.of(Supremum(x**even, x, -2, -1)).apply("supremum")
    assert derivation.subs({even: 4}).result == 16
    with pytest.raises(DoesNotApply, match="declared even"):
        derivation.subs({even: 3})


def test_definedness_is_recorded_before_simplification():
    derivation = Derivation.of((a * b + a * c) / a).apply("simplify")
    assert (derivation.result, derivation.conditions) == (b + c, (sp.Ne(a, 0),))
    with pytest.raises(DoesNotApply, match="break the condition"):
        derivation.subs({a: 0})
    assert Derivation.of(a / b).subs({a: b}).conditions == (sp.Ne(b, 0),)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (E(1 / Z**2), []),
        (E(1 / S**2), [S**-2]),
        (E(sp.sqrt(Z)), [sp.sqrt(Z)]),
        (E(Supremum(1 / (Z - x) ** 2, x, 0, 1)), [(Z - x) ** -2]),
        (E(C), [E(C)]),
        (E(abs(C)), []),
        (E(Z**3) - E(G), []),
        (E(abs(C) + 1) - E(abs(C)), [E(abs(C) + 1), E(abs(C))]),
        (sp.asin(a), [sp.asin(a)]),
    ],
    ids=str,
)
def test_hypotheses_name_what_may_be_undefined(start, expected):
    assert set(list_defined(Derivation.of(start))) == set(expected)


def test_supremum_needs_a_nonempty_interval():
    assert Derivation.of(Supremum(x, x, a, b)).apply("supremum").subs({a: 0, b: 1}).result == 1
    with pytest.raises(DoesNotApply, match="break the condition"):
        Derivation.of(Supremum(x, x, a, b)).apply("supremum").subs({a: 1, b: 0})


def test_supremum_between_two_points_needs_them_in_its_interval():
    derivation = Derivation.of(Supremum(-1 / x, x, 0, sp.oo, a, p)).apply("supremum")
    with pytest.raises(DoesNotApply, match="a >= 0"):
        derivation.subs({a: -1})


def test_limit_of_a_logarithm_records_its_domain():
    derivation = Derivation.of(Supremum(sp.log(a + x), x, 0, 1)).apply("supremum")
    assert (derivation.result, derivation.conditions) == (sp.log(a + 1), (a > -1,))


def test_bound_holds_where_a_nonnegative_parameter_is_zero():
    derivation = Derivation.of(Supremum(n / (n + x), x, 0, sp.oo)).apply("supremum").subs({n: 0})
    assert (derivation.start, derivation.relation, derivation.result) == (0, "≤", 1)
    derivation = Derivation.of(Supremum(1 / (n + x), x, 0, sp.oo)).apply("supremum")
    assert (derivation.result, derivation.conditions) == (1 / n, (n > 0,))


def test_citation_makes_a_derivation_conditional():
    cited = Derivation.of(abs(a)).cite("<=", abs(a + b), "my lemma", [b > 0])
    derivation = cited.apply("triangle").subs({a: 1})
    assert isinstance(derivation, ConditionalDerivation)
    (premise,) = get_premises(derivation.hypotheses)
    assert premise.statement == "1 ≤ Abs(b + 1) (my lemma)"
    assert Condition(b > 0) in derivation.hypotheses
    assert type(derivation.back(2)) is Derivation
    with pytest.raises(InputError, match="relation"):
        cited.cite(">", a, "my lemma")


def test_user_defined_rule_is_a_premise():
    rule = Rule("zero", "my rule", sp.Abs, "a modulus", lambda node, context: ("≤", sp.S.Zero))
    assert isinstance(Derivation.of(abs(a)).apply(rule), ConditionalDerivation)


def test_floats_are_read_as_exact_decimals():
    assert Derivation.of(E((0.1 * Z + 0.2) ** 2)).apply("moments").result == sp.Rational(1, 20)


@pytest.mark.parametrize(
    "arguments",
    [
        ("a + b",),
        (a + sp.I,),
        (sp.Sum(a, (m, 0, 3)),),
        (a, {a: sp.FiniteSet(1, 2)}),
        (a, {}, ["a"]),
    ],
    ids=str,
)
def test_invalid_start_is_rejected(arguments):
    with pytest.raises(InputError):
        Derivation.of(*arguments)


def test_applicable_lists_rule_names():
    derivation = Derivation.of(E(abs(1 + Z)) + abs(a * b))
    assert {"moments", "cauchy_schwarz"} <= set(derivation.applicable(E(abs(1 + Z))))
    assert "triangle" in derivation.applicable(abs(1 + Z))
    assert derivation.applicable(abs(a * b)) == ("simplify",)
    with pytest.raises(DoesNotApply, match="does not occur"):
        derivation.applicable(sp.exp(a))
    with pytest.raises(InputError, match="no rule is called"):
        derivation.apply("cauchy")


def test_position_is_matched_by_text_or_symbol_names():
    derivation = Derivation.of(abs(a + 1) + abs(b + p))
    expected = abs(a + 1) + abs(b) + p
    assert derivation.apply("triangle", at="abs(b + p)").result == expected
    assert derivation.apply("triangle", at=abs(sp.Symbol("b") + sp.Symbol("p"))).result == expected


def test_context_signs_use_ranges_endpoints_and_facts():
    assert Context({x: sp.Interval.open(0, 1)}).is_positive(x - x**2)
    assert not Context({x: sp.Interval(0, 1)}).is_positive(x - x**2)
    assert Context({x: sp.Interval(0, 1)}).infer_sign(x - x**2) == 1
    assert Context({x: (0, 2)}).infer_sign(1 - x) is None
    assert Context(facts=[a > 2]).is_positive(2 * a - 3)
    assert Context(facts=[a > 2]).infer_sign(a - 3) is None


def test_bound_variable_shadows_facts_and_ranges():
    assert Context(facts=[Z > 1]).infer_sign(Z - 1) == 1
    assert Context(facts=[Z > 1]).infer_sign(E(Z - 1)) is None
    assert Context({x: (0, G)}).infer_sign(G - x) == 1
    assert Context({x: (0, G)}).infer_sign(E(G - x)) is None
    with pytest.raises(DoesNotApply, match="unbounded"):  # x < G holds only for the free G
        Derivation.of(E(G * x), {x: (0, G)}).apply("extreme", at=x)


def test_distribution_condition_on_a_bound_variable_is_not_a_fact():
    nested = E(Expectation(x**2, {x: Normal(0, Z)}))
    assert Derivation.of(nested + Z).given == ()
    assert list_defined(Derivation.of(nested)) == [nested.body]


@pytest.mark.parametrize("value_at_zero", [5, -1, a])
def test_step_function_that_may_leave_the_unit_interval_is_refused(value_at_zero):
    with pytest.raises(InputError, match="at 0 must be 0, 1/2 or 1"):
        Derivation.of(sp.Heaviside(x, value_at_zero))


@pytest.mark.parametrize("g", [sp.Function("g", real=True), lambda u: sp.KroneckerDelta(u, 0)])
def test_unknown_function_is_not_assumed_continuous(g):
    with pytest.raises(DoesNotApply, match="may jump"):
        Derivation.of(Supremum(g(x**2), x, -1, 1)).apply(change_variable(c, x**2))
    widened = Derivation.of(Supremum(g(x), x, 0, sp.oo, a, 1)).apply("widen")
    with pytest.raises(DoesNotApply, match="break the condition a > 0"):
        widened.subs({a: 0})
