"""The derived theorems of standard chains, against textbook rates and simulations."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symbounds as sb
from symbounds.expressions.abstract import AbstractFunction
from symbounds.expressions.floats import compile_float_function
from symbounds.interval.ball import decide_condition

DIRECTORY = Path(__file__).parents[1] / "data" / "symbolic"
REFERENCE = json.loads((DIRECTORY / "reference.json").read_text("utf-8"))
PREFIXES = {"wasserstein": "W", "total_variation": "TV"}
COPY_COUNT = 4000


@cache
def derive_reference(name):
    chain = sb.load(DIRECTORY / f"{name}.toml")
    return chain, chain.derive()


def instantiate_functions(expr):
    """Replace each abstract function by one whose derivative attains both declared bounds."""

    def make_instance(node):
        u, low, high = node.args
        return (low + high) / 2 * u + (high - low) / 2 * sp.sin(u)

    return expr.replace(lambda node: isinstance(node, AbstractFunction), make_instance)


def draw_admissible_values(chain, bound, generator):
    conditions = [h for h in bound.hypotheses if isinstance(h, sp.Rel)]
    assert len(conditions) == len(bound.hypotheses)  # nothing else is assumed
    for _ in range(200):
        values = {
            p: value * sp.Rational(int(generator.integers(50, 150)), 100)
            for p, value in (*chain.map.values, (chain.state, chain.map.start or sp.S.One))
        }
        if all(decide_condition(c, values) for c in conditions) and bound.rate.subs(values) < 0.95:
            return values.pop(chain.state), values
    raise AssertionError("no admissible values were drawn")


def make_step_function(chain, values, generator):
    """Return a function that applies one draw of the map to each of several arrays of states."""
    numeric = chain.subs(values).map.numeric()
    f = instantiate_functions(numeric.f)
    f = f.xreplace({w: d.apply_transform(w) for w, d in numeric.noise})
    evaluate = compile_float_function((numeric.state, *numeric.distributions), f)
    samplers = [d.standard.make_sampler(generator) for _, d in numeric.noise]

    def apply_step(*ensembles):
        draws = [sample(len(ensembles[0])) for sample in samplers]
        return [evaluate(states, *draws) for states in ensembles]

    return apply_step


@pytest.mark.parametrize("name", REFERENCE)
def test_rate_and_theorems_match_reference(name):
    _, formulas = derive_reference(name)
    assert float(formulas.value("rate")) <= REFERENCE[name]["value"] + 1e-9
    for theorem, prefix in PREFIXES.items():
        is_derived = f"{prefix}_rate" in formulas and f"{prefix}_constant" in formulas
        assert is_derived == (theorem in REFERENCE[name]["theorems"])
    assert bool(formulas.notes) == (len(formulas.propositions) < 2)


@pytest.mark.parametrize("name", REFERENCE)
def test_theorems_hold_in_simulation_at_random_parameters(name):
    chain, formulas = derive_reference(name)
    generator = np.random.default_rng(12)
    for bound in formulas.propositions:
        start, values = draw_admissible_values(chain, bound, generator)
        apply_step = make_step_function(chain, values, generator)
        constant = float(
            instantiate_functions(bound.constant).subs(values).subs(chain.state, start)
        )
        rate = float(bound.rate.subs(values))
        states = limit = np.full(COPY_COUNT, float(start))
        for _ in range(150):
            (limit,) = apply_step(limit)
        for n in range(1, 25):
            # With shared noise, the sampling error shrinks with the distance.
            states, limit = apply_step(states, limit)
            if bound.distance == "d_W":
                lower_bound = 0.8 * stats.wasserstein_distance(states, limit)
            else:
                lower_bound = stats.ks_2samp(states, limit, method="asymp").statistic - 0.03
            assert lower_bound <= constant * rate**n + 1e-12


@pytest.mark.parametrize("name", REFERENCE)
def test_drift_inequality_holds_at_random_parameters(name):
    chain, formulas = derive_reference(name)
    generator, bound = np.random.default_rng(5), formulas.propositions[0]
    _, values = draw_admissible_values(chain, bound, generator)
    apply_step = make_step_function(chain, values, generator)
    phi = compile_float_function((chain.state,), bound.drift.phi.subs(values))
    rate, ratios = float(bound.drift.rate.subs(values)), []
    for x in (x for x in (-50, -np.pi, 1e-3, 0.5, 2, np.pi, 50) if x > chain.map.domain.start):
        image, moved = apply_step(np.full(20_000, x), np.full(20_000, x + 1e-7))
        samples = phi(image) * np.abs(moved - image) / 1e-7 / phi(np.array(x))
        assert samples.mean() <= rate + 5 * samples.std() / 140 + 1e-5
        ratios.append(samples.mean())
    assert max(ratios) > 0.95 * rate  # each of these rates is sharp


def test_queue_rates_are_the_textbook_formulas():
    chain, formulas = derive_reference("queue-mm1")
    arrival, service = chain.parameters
    assert formulas["rate"].expression == 4 * arrival * service / (arrival + service) ** 2
    assert sp.expand(formulas["theta"].expression) == (service - arrival) / 2
    assert not chain.subs({arrival: 2}).derive().propositions


@pytest.mark.parametrize("name", ["beverton-holt", "garch", "gompertz", "queue-md1"])
def test_closed_form_method_proves_and_verifies_the_same_distances(name):
    bound = sb.load(DIRECTORY / f"{name}.toml").bound(method="closed-form")
    verified = sb.verify(json.loads(json.dumps(sb.make_certificate(bound))))
    for theorem in REFERENCE[name]["theorems"]:
        assert getattr(verified, theorem).steps == getattr(bound, theorem).steps
    assert bound.drift.rate <= REFERENCE[name]["value"] + 1e-9


def test_abstract_function_is_bounded_only_between_two_starts():
    chain, _ = derive_reference("langevin-convex")
    bound = sb.verify(chain.bound(against=-1))
    assert bound.wasserstein.rate == pytest.approx(0.8)
    assert bound.wasserstein.constant == pytest.approx(3)
    assert "abstract function" in sb.text(chain.bound())
    with pytest.raises(sb.InputError, match="abstract function g"):
        chain.simulate()


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('g = { derivative = "[0, oo)" }', "must be finite"),
        ('g = { derivative = "[2, 1]" }', "must be below"),
        ('g = { derivative = "[0, x]" }', "only parameters"),
        ('g = "[0, 1]"', "write g = "),
        ('sin = { derivative = "[0, 1]" }', "built-in"),
    ],
)
def test_invalid_function_declaration_is_refused(tmp_path, declaration, message):
    path = tmp_path / "chain.toml"
    path.write_text(f'state = "x"\ndomain = "R"\nmap = "g(x)"\n[functions]\n{declaration}')
    with pytest.raises(sb.InputError, match=message):
        sb.load(path)


def test_holder_constant_bounds_the_exact_garch_kernel():
    chain, formulas = derive_reference("garch")
    conversion, values = formulas.propositions[1].conversion, dict(chain.map.values)
    alpha, beta, omega = (float(values[p]) for p in chain.parameters)
    constant = float(conversion.constant.subs(values))
    assert conversion.first_step == 2 and conversion.exponent == sp.S.Half
    # A Kolmogorov distance is a lower bound. It is largest at the lowest state.
    gap = 1e-4
    distance = stats.chi2.cdf(beta * gap / (alpha * omega), 1)
    assert 0.8 * constant * gap**0.5 < distance <= constant * gap**0.5
