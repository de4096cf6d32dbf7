import pytest
import sympy as sp
from sympy import stats

from symbounds.derive.claims import check
from symbounds.errors import InputError
from symbounds.expressions.functions import Phi

E, R, oo = stats.Expectation, sp.Rational, sp.oo
Z, W = stats.Normal("Z", 0, 1), stats.Normal("W", 0, 1)
B = stats.Rademacher("B")
G, S = stats.Gamma("G", R(7, 2), 1), stats.Exponential("S", 1)
x, y, c = sp.symbols("x y c")
pdf = sp.Lambda(x, sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi))

TRUE_CLAIMS = [
    (sp.Eq(E(abs(Z**2 - 1)), 4 * pdf(1)), {}),
    (stats.Probability(Z > 3) < 0.00135, {}),
    (sp.Eq(stats.Variance(G), R(7, 2)), {}),
    ((sp.pi, "<", R(22, 7)), {}),
    (sp.exp(x) >= 1 + x, {x: (-oo, oo)}),
    (sp.sin(x) <= x, {"x": (0, 10)}),
    (sp.log(x) <= x - 1, {x: sp.Interval.open(0, oo)}),
    (2 * x * y <= x**2 + y**2, {x: (-oo, oo), y: (-1, 1)}),
    (sp.sqrt(x + y) <= sp.sqrt(x) + sp.sqrt(y), {x: (1, 4), y: (1, 4)}),
    (sp.Eq(E((Z + c) ** 2), 1 + c**2), {c: (-oo, oo)}),
    (E(1 / (1 + (Z + c) ** 2)) <= 0.75, {c: (-1, 1)}),
    ((E((G - E(G)) ** 2), "==", R(7, 2)), {}),
    ((E((c * B - E(c * B)) ** 2), "==", c**2), {c: (1, 2)}),
    ((stats.Probability(S < -1), "==", 0), {}),
    (stats.Probability(sp.log(S) > 0) < 0.37, {}),
    ((Phi(x) + Phi(-x), "==", 1), {x: (-oo, oo)}),
    (sp.cosh(x) >= 1 + x**2 / 2, {x: (0, 3)}),
    (sp.Piecewise((sp.log(x), x > 1), (0, True)) < 2, {x: (-1, 3)}),
    ((x < sp.exp(x)) & (sp.exp(x) < 3), {x: (0, 1)}),
]


@pytest.mark.parametrize(("claim", "box"), TRUE_CLAIMS, ids=str)
def test_true_claims_are_proved(claim, box):
    assert check(claim, over=box).status == "proved"


@pytest.mark.parametrize(
    ("claim", "box"),
    [
        (x * (1 - x) < R(1, 4), {x: (0, 1)}),
        (sp.Eq(sp.sin(x), x), {x: (0, 1)}),
        (abs(x - R(12345, 54321)) > R(1, 10**9), {x: (0, 1)}),
        (x**20 < sp.exp(x) + 10**30, {x: (0, oo)}),
        (x * y < 3.99, {x: (0, 2), y: sp.Interval.open(0, 2)}),
    ],
    ids=str,
)
def test_witness_lies_in_box_and_violates_claim(claim, box):
    verdict = check(claim, over=box)
    assert verdict.status == "refuted" and not verdict
    assert claim.subs(dict(verdict.witness)) == sp.false
    for p, value in verdict.witness:
        assert value in (box[p] if isinstance(box[p], sp.Interval) else sp.Interval(*box[p]))


def test_witness_is_found_by_quadrature():
    verdict = check(E(1 / (1 + (Z + c) ** 2)) <= 0.65, over={c: (-1, 2)})
    assert verdict.witness == ((c, 0),) and verdict.left[0].startswith("0.6556")


@pytest.mark.parametrize(
    ("claim", "box"),
    [
        (sp.sqrt(x) >= 0, {x: (-1, 1)}),
        (sp.Eq(sp.exp(1 / x) * sp.exp(x), sp.exp(x + 1 / x)), {x: (-1, 1)}),
        (E(1 / stats.Gamma("H", sp.Symbol("k", positive=True), 1)) < 10**9, {"k": (0.5, 0.9)}),
        (sp.Eq(E(1 / (1 + Z**2)), E(1 / (1 + W**2))), {}),
        (sp.true, {}),
    ],
    ids=str,
)
def test_undefined_or_unsupported_claim_is_undecided(claim, box):
    assert check(claim, over=box, boxes=60).status == "undecided"


def test_near_identity_is_refuted_with_more_digits():
    claim = sp.Eq(
        E(1 / (1 + S**2)), sp.Ci(1) * sp.sin(1) + (sp.pi / 2 - sp.Si(1)) * sp.cos(1) + R(1, 10**60)
    )
    assert [check(claim, digits=d).status for d in (20, 70)] == ["undecided", "refuted"]


@pytest.mark.parametrize(
    ("claim", "options", "message"),
    [
        (x < 1, {}, "no value or range for x"),
        (x == 1, {}, "Eq"),
        (Z < 1, {}, "Z is random"),
        (x < 1, {"over": {x: (2, 1)}}, "lower endpoint first"),
        (x < 1, {"over": {x: (0, 1)}, "at": {x: 1}}, "given twice"),
        (sp.Symbol("p", positive=True) < 1, {"over": {"p": (-1, 1)}}, "declared"),
        (sp.Symbol("n", integer=True) < 1, {"over": {"n": (0, 1)}}, "declared"),
        (sp.Symbol("n", integer=False) < 1, {"at": {"n": 0}}, "declared"),
        (x < 1, {"at": {x: 0}, "digits": 10**6}, "digits"),
    ],
)
def test_invalid_arguments_are_rejected(claim, options, message):
    with pytest.raises(InputError, match=message):
        check(claim, **options)


@pytest.mark.parametrize(
    ("side", "parameters"),
    [
        (1 / (1 + 1 / c), {"at": {c: 0}}),
        (c * E(1 / Z), {"at": {c: 0}}),
        (E(Z * sp.sqrt(c)), {"at": {c: -1}}),
        (E(Z * sp.sqrt(c)), {"over": {c: (-2, -1)}, "boxes": 10}),
        (E(Z / c), {"over": {c: (-2, 1)}, "boxes": 10}),
        (E(B / (c + B**2 - 1)), {"over": {c: (-1, 1)}, "boxes": 50}),
        (c * sp.log(x), {"at": {c: 0}, "over": {x: (-1, 1)}, "boxes": 50}),
        (E(c * sp.log(Z)), {"at": {c: 0}}),
        (E(sp.log(Z + c) - sp.log(Z)), {"at": {c: 0}}),
        (E(Z + c * E(1 / W)), {"at": {c: 0}}),
        (E(Z + c * E(1 / W)) - x, {"at": {c: 0}, "over": {x: (0, 1)}, "boxes": 10}),
        (sp.sqrt(-x) * sp.sqrt(-y), {"over": {x: (1, 2), y: (1, 2)}, "boxes": 50}),
        (sp.Min(x, 0) * sp.sqrt(-x), {"over": {x: (1, 2)}, "boxes": 50}),
        (sp.Max(sp.log(c), 0), {"at": {c: -1}}),
        (sp.Max(sp.log(c), 0), {"over": {c: (-1, 1)}}),
        (sp.Max(sp.sqrt(c), 0), {"over": {c: (-oo, -1)}}),
        (E(c * stats.Normal("N", 0, x)), {"at": {c: 0, x: -1}}),
        (c * E(stats.Normal("N", 0, x)), {"at": {c: 0}, "over": {x: (-1, 1)}, "boxes": 10}),
        (stats.Probability(sp.log(Z) > 0), {}),
    ],
    ids=str,
)
def test_undefined_subexpression_is_not_simplified_away(side, parameters):
    assert check((side, "<", 1), **parameters).status == "undecided"


def test_defined_subexpression_may_be_simplified_away():
    assert check((c * E(Z**2), "==", 0), at={c: 0})
    assert check((E(Z / c), "==", 0), over={c: (1, 2)})
    assert check((sp.Piecewise((1 / c, c > 0), (0, True)) + x, "<", 1), {c: 0}, {x: (-1, 0)})


def test_parameter_may_equal_variable_of_integration():
    area = sp.Integral(abs(x), (x, -1, 1))
    assert check((area, ">", x), over={x: (R(1, 4), R(1, 2))})
    assert check((area, "<", x), at={x: R(1, 2)}).status == "refuted"


RATIO = sp.exp(c) * sp.log(1 + sp.exp(-c))  # just below 1 for large c


@pytest.mark.parametrize(
    ("claim", "value"),
    [
        ((sp.Max(RATIO, R(1, 2)), "<=", R(1, 2)), 30),
        ((abs(RATIO - R(1, 2)), "<", 0), 100),
        ((abs(sp.log(sp.erf(c))), "<=", 0), 30),
        ((sp.floor(sp.tanh(c)), "==", 1), 200),
        ((sp.exp(-1000.0), "<=", c), 0),
        ((E((Z - E(Z)) ** 2), "==", c), 0),
        ((c * (1 - c), "<", R(2, 9)), R(1, 3)),
    ],
    ids=str,
)
def test_false_claim_about_constants_is_refuted(claim, value):
    assert check(claim, at={c: value}).status == "refuted"


@pytest.mark.parametrize(
    ("claim", "box"),
    [
        (((x - sp.pi) ** 2, ">", 0), {x: (3, 4)}),
        ((x**2 - 2, "!=", 0), {x: (1, 2)}),
        ((x - sp.floor(x), "<=", R(99, 100)), {x: (R(1, 10), R(3, 2))}),
        ((sp.Heaviside(x - sp.pi) - x, "<=", -3), {x: (3, 6)}),
        ((1 / (x - sp.pi) ** 2, ">=", 0), {x: (3, 4)}),
        ((E(1 / stats.Gamma("H", x, 1)) * (x - 1), "==", 1), {x: (R(1, 2), 3)}),
    ],
    ids=str,
)
def test_claim_that_fails_on_a_small_set_is_not_proved(claim, box):
    assert not check(claim, over=box, boxes=60)


def test_conjunction_is_proved_only_if_every_relation_is():
    assert check((x < 2) & (1 / x > 0), at={x: 0}).status == "undecided"
    assert check((x < 2) & (x > 1), at={x: 0}).status == "refuted"


def test_verdict_lists_values_and_ranges():
    verdict = check(c * x < 4, at={c: 2}, over={x: sp.Interval.Ropen(0, 2)})
    assert verdict
    assert [str(h.relation) for h in verdict.hypotheses] == ["Eq(c, 2)", "x >= 0", "x < 2"]
