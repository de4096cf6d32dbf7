"""The contraction method end to end: required proofs, required refusals and their reasons."""

import copy
import json
import math
import re
from functools import reduce
from operator import getitem

import pytest

from symbounds import InputError, NotProved, load, make_certificate, verify

LINE, NORMAL, UNIFORM = "(-oo, oo)", "Z~Normal(0, 1)", "U~Uniform(0, 1)"


def run_search(chain, start=None, **options):
    return chain.bound(start, **{"method": "search", "effort": "low", **options})


METROPOLIS = "x + Z*(1 + sign(exp((x^2 - (x + Z)^2)/2) - U))/2"
VIOLATED_HYPOTHESES = {
    "jump": ("x/2 + sign(x)/10 + Z", LINE, NORMAL, "continuous in the state"),
    "far jump": ("x/2 + sign(x - 10^9) + Z", LINE, NORMAL, "continuous in the state"),
    "jump at a closed end": ("x/max(x, 1 - sign(x)) + 0*U", "[0, 1]", UNIFORM, "continuous"),
    "metropolis": (METROPOLIS, LINE, f"{NORMAL};{UNIFORM}", "continuous in the state"),
    "pole": ("x/2 + 10^-9/(x - 50) + Z", LINE, NORMAL, "is defined"),
    "tangent": ("atan(tan(x))/2 + Z", LINE, NORMAL, "is defined"),
    "logarithm": ("log(abs(x))/9 + Z", LINE, NORMAL, "is defined"),
    "cancelled root": ("sqrt(x)^2/2 + Z", LINE, NORMAL, "is defined"),
    "cusp": ("sqrt(x)/2 + U/2", "[0, 1]", UNIFORM, "locally Lipschitz"),
    "rare exit below": ("x/2 + 40 + Z", "(0, oo)", NORMAL, "keeps its domain"),
    "rare exit above": ("x/2 + (1/2 + 10^-14)*U", "[0, 1]", UNIFORM, "keeps its domain"),
    "excluded end": ("max(0, x/2 + Z)", "(0, oo)", NORMAL, "keeps its domain"),
}


@pytest.mark.parametrize("name", VIOLATED_HYPOTHESES)
def test_reason_names_violated_hypothesis(make_chain, name):
    *chain, reason = VIOLATED_HYPOTHESES[name]
    bound = run_search(make_chain(*chain), 1)
    assert bound.status == "not-proved" and not bound.witnesses
    assert reason in bound.reason


NOT_CONTRACTING = {
    "cauchy": ("x/2 + C", LINE, "C~Cauchy(0, 1)"),
    "random walk": ("x + Z", LINE, NORMAL),
    "langevin on a quartic": ("x - x^3/100 + Z/7", LINE, NORMAL),
    "rare multiplier": ("(1/2 + 10^12*B)*x + Z", LINE, f"{NORMAL};B~Bernoulli(10^-12)"),
    "multiplier with a heavy tail": ("exp(-40 + 9*Z)*x + 1", "(0, oo)", NORMAL),
}


@pytest.mark.parametrize("name", NOT_CONTRACTING)
def test_no_wasserstein_bound(make_chain, name):
    bound = run_search(make_chain(*NOT_CONTRACTING[name]), 1)
    assert bound.wasserstein is None and bound.mean is None and bound.reason


def test_distant_absorbing_interval_prevents_proof(make_chain):
    """Within 1 of 1000 the map is 1000 + U, so a chain that starts there never leaves."""
    f = "x/2 + U + (1000 - x/2)*max(0, min(1, 2 - abs(x - 1000)))"
    assert run_search(make_chain(f, LINE, UNIFORM), 1).status == "not-proved"


def test_expanding_map_on_negative_domain_is_not_proved(make_chain):
    assert make_chain("2*min(x, 0) - U", "(-oo, 0]", UNIFORM).bound(-1).status == "not-proved"


def test_large_user_drift_does_not_underflow(make_chain):
    """The two copies are 2⁻ⁿ apart, which is below 10⁻⁴⁰ from step 133 on."""
    chain = make_chain("x/2 + Z", LINE, NORMAL)
    distance = run_search(chain, 1, against=0, drift="1e300", tolerance="1e-40").wasserstein
    assert 133 <= distance.steps <= 140
    assert all(bound >= 0.5**n for n, bound in enumerate(distance.by_step, 1))


@pytest.mark.parametrize(
    ("f", "domain", "noise", "start", "radius", "mean"),
    [
        ("1000 + 0.9*(x - 1000) + 5*Z", LINE, NORMAL, 900, 0.9, 1000),
        ("-3 + (x + 3)/2 + G", "(-3, oo)", "G~Gamma(2, rate=1)", 0, 0.5, 1),
        ("2*B*min(x, 1 - x)", "(0, 1)", "B~Beta(2, 3)", 0.3, 0.8, 0),
        ("max(0, x + G - 1)", "[0, oo)", "G~Gamma(2, rate=4)", 5, 4 * 2.718282**-2, None),
    ],
)
def test_rate_is_near_known_spectral_radius(make_chain, f, domain, noise, start, radius, mean):
    bound = run_search(make_chain(f, domain, noise), start)
    assert bound.rate_floor <= radius <= bound.wasserstein.rate <= 1.08 * radius
    assert mean is None or bound.mean[0] <= mean <= bound.mean[1]
    assert verify(make_certificate(bound)).wasserstein.steps == bound.wasserstein.steps


@pytest.mark.parametrize(
    ("name", "drift", "rate"), [("queue", "exp(w/4)", 8 / 9), ("gibbs-b-flat", "1/s^2", 1 / 5)]
)
def test_user_drift_rate_is_near_exact_rate(name, drift, rate):
    bound = run_search(load(name), drift=drift, effort="normal")
    assert rate <= bound.drift.rate <= min(1.15 * rate, 0.94)


def test_logistic_map_contracts_at_1_6():
    assert run_search(load("logistic-3").subs(a="1.6"), effort="normal").wasserstein.rate < 1


def test_no_drift_function_for_the_logistic_map_at_1_4():
    bound = run_search(load("logistic-3").subs(a="1.4"), effort="normal")
    assert bound.status == "not-proved" and bound.rate_floor >= 1
    assert "no drift function exists" in bound.reason


def test_logistic_map_at_2_converges_in_total_variation():
    bound = run_search(load("logistic-2"))
    assert bound.total_variation.rate < 1 and bound.mean[0] <= 0.5 <= bound.mean[1]


@pytest.mark.parametrize(
    ("chain", "radius", "distance"),
    [
        (("x/3 + 2*B/3", "[0, 1]", "B~Bernoulli(1/2)"), 1 / 3, lambda n: 3.0**-n / 2),
        (("U*x", "(0, oo)", UNIFORM), 0, lambda n: 2.0**-n),
    ],
    ids=["cantor", "shrinking"],
)
def test_wasserstein_without_total_variation(make_chain, chain, radius, distance):
    """From 1, both chains lie above their limits, so W is the difference of the means."""
    bound = run_search(make_chain(*chain), 1)
    assert bound.total_variation is None and "total variation" in bound.reason
    proved = bound.wasserstein
    assert radius <= proved.rate < 0.56
    assert all(distance(n) <= upper for n, upper in enumerate(proved.by_step, 1))
    assert all(lower <= distance(n) for n, lower in enumerate(proved.floor_by_step, 1))
    assert any("excluded end 0" in note for note in bound.notes) == (radius == 0)


def test_continuous_map_with_sign_is_proved(make_chain):
    bound = run_search(make_chain("x*(1 + sign(x))/4 + Z", LINE, NORMAL), 1)
    assert bound.wasserstein.rate < 0.5


def test_user_drift_is_recorded_with_its_rate():
    """For φ = 1 + x² the ratio is (7 + x²)/(8 + 8x²), which is 7/8 at 0."""
    bound = run_search(load("ar1"), drift="1 + x^2")
    assert 7 / 8 <= bound.drift.rate < 0.92 and bound.wasserstein.rate == bound.drift.rate
    assert verify(bound).drift.formula == 1 + bound.chain.state**2


def test_invalid_user_drift_is_refuted_at_a_state(make_chain):
    """For φ = 1 the ratio is |f′| = |cos x|·5/4, which exceeds 1 only near the multiples of π."""
    bound = run_search(make_chain("5*sin(x)/4 + U", "[-2, 3]", UNIFORM), 1, drift=1)
    assert bound.status == "not-proved"
    state = float(
        bound.reason.partition("fails the growth condition at the state ")[2].partition(",")[0]
    )
    assert min(abs(state), abs(state - 3.1416)) < 0.64


def test_search_is_deterministic(certificate):
    assert make_certificate(run_search(load("sine-ar"))) == certificate


@pytest.fixture(scope="module")
def certificate():
    return make_certificate(run_search(load("sine-ar")))


def test_certificate_verifies(certificate):
    verified = verify(json.loads(json.dumps(certificate)))
    assert verified.wasserstein.steps == certificate["claims"]["wasserstein"]["steps"]


def scale_double(factor):
    return lambda text: (factor * float.fromhex(text)).hex()


def change_maximum(change):
    def apply_change(values):
        i = max(range(1, len(values) - 1), key=lambda i: float.fromhex(values[i]))
        return [*values[:i], change(values[i]), *values[i + 1 :]]

    return apply_change


CHANGES = {
    "a smaller value of φ": (("drift",), change_maximum(scale_double(0.1))),
    "a negative φ": (("drift",), lambda values: list(map(scale_double(-1), values))),
    "a smaller φ on a tail": (("drift", -1), scale_double(0.01)),
    "a short φ": (("drift",), lambda values: values[:-1]),
    "a larger value of ψ": (("floor",), change_maximum(scale_double(10))),
    "ψ on a tail": (("floor", 0), lambda _: "0x1p0"),
    "edges out of order": (("stages", 0, "edges"), change_maximum(lambda _: "0x1p30")),
    "a far edge": (("stages", 0, "edges", -1), scale_double(1000)),
    "no weight": (("stages", 0, "weights", 1, "power"), lambda _: "0"),
    "half of the noise": (("stages", 0, "noise", 0, 0), lambda edges: edges[: len(edges) // 3]),
    "no noise": (("stages", 0, "noise"), lambda _: []),
    "an extra stage": (("stages",), lambda stages: stages * 2),
    "a far node": (("stages", 0, "nodes", -1), lambda _: "0x1p90"),
    "another stationary measure": (("stationary",), lambda masses: masses[40:] + masses[:40]),
    "too few stationary masses": (("stationary",), lambda masses: masses[1:]),
}


@pytest.mark.parametrize("name", CHANGES)
def test_modified_witness_is_rejected(certificate, name):
    (*path, last), change = CHANGES[name]
    modified = copy.deepcopy(certificate)
    entry = modified["witnesses"]["search"]
    for key in path:
        entry = entry[key]
    entry[last] = change(entry[last])
    with pytest.raises(NotProved):
        verify(modified)


@pytest.mark.parametrize("f", ["x - sin(x)/2 + Z", "(x - sin(x))/2 + sign(x - 10^9)/10^9 + Z"])
def test_witness_is_rejected_for_another_chain(certificate, f):
    with pytest.raises(NotProved, match=r"growth condition|continuous"):
        verify({**certificate, "chain": {**certificate["chain"], "map": f}})


def test_gibbs_rate_for_100000_observations():
    """With J observations the precision contracts by about 1/J."""
    values = {"Ybar": "5.0012345678901234", "Sigma0": "50012.345678901234567", "K": "0.001"}
    bound = run_search(load("normal-gibbs").subs(J=100_000, alpha=1, **values), 1)
    assert 0.9e-5 < bound.wasserstein.rate < 1e-4


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("comment",), "text"),
        (("stages", 0, "comment"), "text"),
        (("stages", 0, "edges", 3), "1.5"),
        (("stages", 0, "edges", 3), "0x1p9999"),
        (("stages", 0, "weights", 0, "power"), "1001"),
        (("horizon",), 50_001),
        (("centre",), "1/0"),
    ],
)
def test_malformed_witness_names_the_field(certificate, path, value):
    modified = copy.deepcopy(certificate)
    reduce(getitem, path[:-1], modified["witnesses"]["search"])[path[-1]] = value
    with pytest.raises(InputError, match=[key for key in path if isinstance(key, str)][-1]):
        verify(modified)


@pytest.mark.parametrize(
    "discrete",
    [f"Choice({list(range(100))}, {[1] * 100})", "Poisson(50)"],
    ids=["finite", "integer"],
)
def test_box_limit_counts_discrete_noise(certificate, discrete):
    noise = certificate["chain"]["noise"] | dict.fromkeys("ABCD", discrete)
    f = certificate["chain"]["map"] + " + A*B*C*D"
    with pytest.raises(InputError, match="boxes for each"):
        verify({**certificate, "chain": {**certificate["chain"], "map": f, "noise": noise}})


@pytest.mark.parametrize(
    ("chain", "start", "reason"),
    [
        (("0.99999999999999999999*x + Z", LINE, NORMAL), 1, "double precision cannot separate"),
        (("x + 1 - exp(x) + 0.3*Z", LINE, NORMAL), 0, "growth condition"),
        (("x/2 + C", LINE, "C~Cauchy(0, 1)"), 1, "finite mean"),
        (
            (
                "A*sin(x) + B*cos(x) + C*tanh(x) + D*atan(x)",
                LINE,
                ";".join(f"{name}~Uniform(0, 0.1)" for name in "ABCD"),
            ),
            1,
            "has 4 continuous noises; the maximum is 3",
        ),
    ],
)
def test_reason_names_the_obstacle(make_chain, chain, start, reason):
    bound = run_search(make_chain(*chain), start)
    assert bound.status == "not-proved" and reason in bound.reason
    assert not re.search("log x|too heavy|on average", bound.reason)


@pytest.mark.parametrize(("name", "start", "steps"), [("queue", 300, 300), ("ar1", "1e20", 74)])
def test_distant_start_is_proved(name, start, steps):
    """The wait falls by 1 per step on average, and the mean of ar1 is halved."""
    bound = run_search(load(name), start)
    assert bound.status == "proved" and steps <= bound.wasserstein.steps <= 1.7 * steps


# A map, its domain and noise, and its stationary mean (by symmetry, or since the map is linear).
EXTENDED_CHAINS = {
    "sinh": ("x/2 + sinh(Z)", LINE, NORMAL, 0),
    "sinh of the state": ("sinh(x)/4 + (U - 1/2)", "[-1, 1]", UNIFORM, 0),
    "cosh": ("x/2/cosh(x) + Z", LINE, NORMAL, 0),
    "expit": ("x - (x + 2*expit(x) - 1)/2 + Z", LINE, NORMAL, 0),
    "erf": ("x/4 + erf(x)/2 + Z", LINE, NORMAL, 0),
    "Phi": ("Phi(x - 1/2 + Z)", "(0, 1)", NORMAL, 0.5),
    "log1p": ("log1p(x) + G", "(0, oo)", "G~Gamma(3, rate=2)", None),
    "conditional": ("(x/2 if abs(x) < 1 else x/4 + sign(x)/4) + Z", LINE, NORMAL, 0),
    "Weibull": ("x/2 + W", "(0, oo)", "W~Weibull(2, 1)", math.sqrt(math.pi)),
    "Logistic": ("x/2 + L", LINE, "L~Logistic(1, 2)", 2),
    "Pareto": ("x/2 + P", "(0, oo)", "P~Pareto(3, 1)", 3),
    "TruncatedNormal": ("x/2 + T", LINE, "T~TruncatedNormal(1, 1, -1, 3)", 2),
    "Poisson": ("x/2 + N + Z", LINE, f"N~Poisson(3);{NORMAL}", 6),
    "Binomial": ("x*K/10 + G", "(0, oo)", "K~Binomial(10, 1/2);G~Exponential(1)", 2),
}


@pytest.mark.parametrize("name", EXTENDED_CHAINS)
def test_functions_and_distributions_are_supported(make_chain, name):
    *chain, mean = EXTENDED_CHAINS[name]
    bound = run_search(make_chain(*chain), "0.9")
    assert bound.wasserstein and bound.total_variation, bound.reason
    assert bound.wasserstein.rate < 1.25 * bound.rate_floor
    lo, hi = bound.mean
    assert hi - lo < 1 and (mean is None or lo <= mean <= hi)


@pytest.mark.parametrize(
    ("f", "noise"),
    [
        ("{0}/2 + {1}*sin({0})/4 + {2}", "{1}~Uniform(0, 1);{2}~Normal(0, 1)"),
        ("max(0, {0} + {1} - {2})", "{1}~Exponential(1);{2}~Exponential(1/3)"),
    ],
)
def test_witness_does_not_depend_on_symbol_names(make_chain, f, noise):
    first, second = (
        run_search(make_chain(f.format(*names), LINE, noise.format(*names), names[0]), 1)
        for names in (("x", "A", "B"), ("w0", "z", "x"))
    )
    assert first.witnesses == second.witnesses and first.wasserstein == second.wasserstein
