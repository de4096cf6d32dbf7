"""Random samplers, each as a chain file and as an independent model. Case k depends on k alone."""

import json
import random
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special, stats

from tools.samplers.reference import GibbsModel, MetropolisModel, make_sampled_statistic

LINE, HALF_LINE, UNIT_INTERVAL = "(-oo, oo)", "(0, oo)", "(0, 1)"


@dataclass(frozen=True)
class Sampler:
    """`model` is None if the sampler has no stationary distribution."""

    kind: str
    domain: str
    step: str
    model: MetropolisModel | GibbsModel | None
    start: float
    parameters: dict = field(default_factory=dict)
    against: float | None = None

    def format_chain_file(self):
        fields = {"state": "x", "domain": self.domain, "start": self.start, "step": self.step}
        fields |= {f"parameters.{name}": value for name, value in self.parameters.items()}
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


class SamplerGenerator(random.Random):
    def draw_number(self, low, high):
        return round(self.uniform(low, high), 2)

    def draw_list(self, low, high, count):
        return [self.draw_number(low, high) for _ in range(count)]


def make_linear_edges(low, high):
    return lambda count: np.linspace(low, high, count + 1)


def make_geometric_edges(low, high):
    return lambda count: np.geomspace(low, high, count + 1)


def make_unit_edges(count):
    return np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2


def make_line_proposal(generator, center):
    scale, slope = generator.draw_number(0.8, 3), generator.draw_number(0.2, 0.9)
    return generator.choice(
        [
            (f"Normal(x, {scale})", lambda x: stats.norm(x, scale)),
            (f"Normal(x, {scale})", lambda x: stats.norm(x, scale)),
            (f"Uniform(x - {scale}, x + {scale})", lambda x: stats.uniform(x - scale, 2 * scale)),
            (f"Laplace(x, {scale})", lambda x: stats.laplace(x, scale)),
            (f"Cauchy({center}, {scale})", lambda x: stats.cauchy(center + 0 * x, scale)),
            (f"Normal({slope}*x, {scale})", lambda x: stats.norm(slope * x, scale)),
        ]
    )


def _make_metropolis(kind, domain, target, proposal, edges, start, parameters):
    step = f"x ~ Metropolis(log_density={target[0]}, proposal={proposal[0]})"
    model = MetropolisModel(target[1], proposal[1], edges)
    return Sampler(kind, domain, step, model, start, parameters)


def make_line_metropolis(generator):
    m, s = generator.draw_number(-1, 1), generator.draw_number(0.6, 1.5)
    y = np.array(generator.draw_list(-2, 2, generator.randint(3, 8)))
    target = generator.choice(
        [
            ("-((x - m)/s)^2/2", lambda x: -(((x - m) / s) ** 2) / 2),
            ("-abs(x - m)/s - x^2/8", lambda x: -abs(x - m) / s - x**2 / 8),
            ("-x^4/4 + s*x^2 + m*x/2", lambda x: -(x**4) / 4 + s * x**2 + m * x / 2),
            ("-x^2/2 + s*sin(2*x + m)", lambda x: -(x**2) / 2 + s * np.sin(2 * x + m)),
            (
                "log(exp(-(x - 2*s)^2/2) + s*exp(-(x + 1)^2))",
                lambda x: np.logaddexp(-((x - 2 * s) ** 2) / 2, np.log(s) - (x + 1) ** 2),
            ),
            (
                "-2*sum(log(1 + (y - x)^2/3))",
                lambda x: -2 * np.log1p((y - x[:, None]) ** 2 / 3).sum(axis=1),
            ),
            (
                "-x^2/4 - sum(log1p(exp(-y*x)))",
                lambda x: -(x**2) / 4 - np.logaddexp(0, -y * x[:, None]).sum(axis=1),
            ),
        ]
    )
    proposal, parameters = make_line_proposal(generator, m), {"m": m, "s": s, "y": y.tolist()}
    start, edges = generator.draw_number(-2.5, 2.5), make_linear_edges(-11, 11)
    return _make_metropolis("Metropolis", LINE, target, proposal, edges, start, parameters)


def make_bounded_metropolis(generator):
    a, b = generator.choice([1, 2, 2.5, 4]), generator.choice([1, 1.5, 3])
    if generator.random() < 0.5:
        target = f"{a - 1}*log(x) - {b}*x", lambda x: (a - 1) * np.log(x) - b * x
        rate, scale = round(b / a * generator.uniform(0.3, 0.9), 2), round(a**0.5 / b, 2)
        independent = f"Exponential({rate})", lambda x: stats.expon(0 * x, 1 / rate)
        domain, edges = HALF_LINE, make_linear_edges(0, 24 / b)
    else:
        target = (
            f"{a - 1}*log(x) + {b - 1}*log(1 - x)",
            lambda x: (a - 1) * np.log(x) + (b - 1) * np.log1p(-x),
        )
        independent, scale = ("Uniform(0, 1)", lambda x: stats.uniform(0 * x, 1)), 0.4
        domain, edges = UNIT_INTERVAL, make_unit_edges
    random_walk = f"Normal(x, {scale})", lambda x: stats.norm(x, scale)
    proposal, start = generator.choice([independent, random_walk]), generator.draw_number(0.1, 0.9)
    return _make_metropolis("Metropolis", domain, target, proposal, edges, start, {})


def make_hidden_mode(generator):
    """A narrow mode far from the start holds part of the mass, and the chain does not reach it."""
    position, height = generator.draw_number(9, 13), generator.draw_number(0.3, 10)
    target = (
        f"log(exp(-x^2/2) + {height}*exp(-50*(x - {position})^2))",
        lambda x: np.logaddexp(-(x**2) / 2, np.log(height) - 50 * (x - position) ** 2),
    )
    proposal, edges = ("Normal(x, 1)", lambda x: stats.norm(x, 1)), make_linear_edges(-7, 14)
    return _make_metropolis("Hidden mode", LINE, target, proposal, edges, 0.5, {})


def make_discrete_gibbs(generator):
    a, b = generator.choice([1, 2, 3.5]), generator.choice([1, 2, 2.5])
    n = generator.randint(2, 30)
    counts = np.arange(n + 1.0)
    if (choice := generator.randrange(3)) == 0:
        step = "k ~ Poisson(rate=x)\nx ~ Gamma(shape=a + k, rate=b + 1)"
        model = GibbsModel(
            lambda x, _: (np.arange(150.0), stats.poisson.pmf(np.arange(150), x)),
            lambda k: stats.gamma(a + k, scale=1 / (b + 1)),
            lambda count: np.linspace(0, 45**0.5, count + 1) ** 2,
        )
        start = generator.draw_number(0.1, 20)
        return Sampler("Gibbs, one latent", HALF_LINE, step, model, start, {"a": a, "b": b})
    step = [
        "k ~ Binomial(n=n, p=x)\nx ~ Beta(a=a + k, b=b + n - k)",
        "k ~ Binomial(n=n, p=x/(2 + x))\nx ~ Beta(a=a + k, b=b)",
    ][choice - 1]
    model = GibbsModel(
        lambda x, _: (counts, stats.binom.pmf(counts, n, x if choice == 1 else x / (2 + x))),
        lambda k: stats.beta(a + k, b + (n - k) * (choice == 1)),
        make_unit_edges,
    )
    start, parameters = generator.draw_number(0.02, 0.98), {"a": a, "b": b, "n": n}
    return Sampler("Gibbs, one latent", UNIT_INTERVAL, step, model, start, parameters)


def make_gaussian_gibbs(generator):
    r = generator.draw_number(-0.9, 0.9)
    sd = (1 - r * r) ** 0.5
    step = "z ~ Normal(mean=r*x, sd=sqrt(1 - r^2))\nx ~ Normal(mean=r*z, sd=sqrt(1 - r^2))"
    statistic = make_sampled_statistic(lambda x, z: r * x + sd * z[:, 0], 1)
    model = GibbsModel(statistic, lambda z: stats.norm(r * z, sd), make_linear_edges(-8, 8))
    return Sampler("Gibbs, one latent", LINE, step, model, generator.draw_number(-4, 4), {"r": r})


def make_gamma_hierarchy(generator):
    count = generator.randint(2, 8)
    y = np.array([generator.randint(0, 9) for _ in range(count)])
    t, a = np.array(generator.draw_list(0.5, 9, count)), generator.draw_number(1, 3)
    step = "u ~ Gamma(shape=a + y, rate=t + x)\nx ~ Gamma(shape=1 + len(y)*a, rate=1 + sum(u))"
    statistic = make_sampled_statistic(
        lambda x, g: g @ (1 / (t + x)), count, lambda u: special.gammaincinv(a + y, u)
    )
    model = GibbsModel(
        statistic,
        lambda s: stats.gamma(1 + count * a, scale=1 / (1 + s)),
        make_geometric_edges(1e-3, 80),
    )
    start, parameters = generator.draw_number(0.1, 8), {"a": a, "y": y.tolist(), "t": t.tolist()}
    return Sampler("Gibbs, many latents", HALF_LINE, step, model, start, parameters)


def make_normal_hierarchy(generator):
    count = generator.randint(1, 6)
    y, a = np.array(generator.draw_list(-3, 3, count)), generator.choice([2, 3, 4.5])
    step = (
        "u ~ Normal(mean=y/(1 + x), sd=1/sqrt(1 + x))\n"
        "x ~ Gamma(shape=a + len(y)/2, rate=1 + sum(u^2)/2)"
    )
    statistic = make_sampled_statistic(
        lambda x, z: ((y / (1 + x) + z / np.sqrt(1 + x)) ** 2).sum(axis=1), count
    )
    model = GibbsModel(
        statistic,
        lambda s: stats.gamma(a + count / 2, scale=1 / (1 + s / 2)),
        make_geometric_edges(1e-3, 50),
    )
    start, parameters = generator.draw_number(0.1, 10), {"a": a, "y": y.tolist()}
    return Sampler("Gibbs, many latents", HALF_LINE, step, model, start, parameters)


def make_probit(generator):
    s = np.array(generator.draw_list(-0.8, 1.5, generator.randint(3, 10)))
    precision = 1 + (s**2).sum()
    step = (
        "z ~ TruncatedNormal(mean=s*x, sd=1, low=0, high=oo)\n"
        "x ~ Normal(mean=sum(s*z)/(1 + sum(s^2)), sd=1/sqrt(1 + sum(s^2)))"
    )
    statistic = make_sampled_statistic(
        lambda x, u: (s * x - special.ndtri(u * special.ndtr(s * x))) @ s, len(s), lambda u: u
    )
    model = GibbsModel(
        statistic,
        lambda total: stats.norm(total / precision, precision**-0.5),
        make_linear_edges(-6, 7),
    )
    start = generator.draw_number(-2, 3)
    return Sampler("Gibbs, many latents", LINE, step, model, start, {"s": s.tolist()})


def make_improper(generator):
    c = generator.draw_number(0.5, 2)
    domain, step = generator.choice(
        [
            (HALF_LINE, "z ~ Exponential(rate=c*x)\nx ~ Exponential(rate=c*z)"),
            (LINE, "z ~ Normal(mean=x, sd=c)\nx ~ Normal(mean=z, sd=c)"),
            (HALF_LINE, "k ~ Poisson(rate=x)\nx ~ Gamma(shape=1 + c + k, rate=1)"),
            (LINE, "x ~ Metropolis(log_density=-log(c + x^2)/2, proposal=Normal(x, 1))"),
            (LINE, "x ~ Metropolis(log_density=-x^2/2 + x^4/(10^6*c), proposal=Normal(x, 2))"),
            (HALF_LINE, "x ~ Metropolis(log_density=-log(x) - c*x, proposal=Normal(x, 1))"),
        ]
    )
    return Sampler("Improper target", domain, step, None, 1, {"c": c})


FAMILIES = [
    *[make_line_metropolis] * 6,
    *[make_bounded_metropolis] * 3,
    *[make_discrete_gibbs] * 3,
    *[make_gaussian_gibbs, make_gamma_hierarchy, make_normal_hierarchy, make_probit],
    *[make_gamma_hierarchy, make_normal_hierarchy, make_hidden_mode, make_improper],
]


def make_sampler(number):
    generator = SamplerGenerator(number)
    sampler = FAMILIES[number % len(FAMILIES)](generator)
    if sampler.model and generator.random() < 0.2:
        return replace(sampler, against=round(sampler.start / 2 + 0.003, 3))
    return sampler
