"""Total variation of the gallery's samplers, on the grids of the sampler study."""

import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import special, stats

from tools.samplers.reference import GibbsModel, MetropolisModel, make_sampled_statistic

GALLERY = Path(__file__).parents[2] / "symbounds/models/gallery/samplers"
TOLERANCE = 0.01
RESOLUTION = 4


def make_edges(low, high, space=np.linspace):
    return lambda count: space(low, high, count + 1)


def make_discrete_statistic(count, make_distribution):
    values = np.arange(count + 1)
    return lambda states, _: (values, make_distribution(states).pmf(values))


def make_model(name, p):
    """Restate a sampler, whose parameters are the attributes of `p`."""

    def compute_normal_log_density(x):
        return -(x**2) / 2

    match name:
        case "metropolis-normal":
            return MetropolisModel(
                compute_normal_log_density, lambda x: stats.norm(x, p.sigma), make_edges(-8, 8)
            )
        case "mala-normal":
            return MetropolisModel(
                compute_normal_log_density,
                lambda x: stats.norm(x - p.h * x, np.sqrt(2 * p.h)),
                make_edges(-8, 8),
            )
        case "independence":
            return MetropolisModel(
                np.negative, lambda x: stats.expon(0 * x, 1 / p.theta), make_edges(0, 20)
            )
        case "metropolis-mixture":
            return MetropolisModel(
                lambda x: np.logaddexp(-((x - 2) ** 2) / 2, -((x + 2) ** 2) / 2),
                lambda x: stats.norm(x, 2),
                make_edges(-10, 10),
            )
        case "metropolis-student":
            return MetropolisModel(
                lambda x: stats.t(p.nu, x[:, None], p.scale).logpdf(p.y).sum(axis=1),
                lambda x: stats.norm(x, 0.1),
                make_edges(4.7, 6),
            )
        case "beta-binomial":
            return GibbsModel(
                make_discrete_statistic(p.n, lambda theta: stats.binom(p.n, theta)),
                lambda k: stats.beta(p.a + k, p.b + p.n - k),
                make_edges(0, 1),
            )
        case "linkage":
            return GibbsModel(
                make_discrete_statistic(125, lambda theta: stats.binom(125, theta / (2 + theta))),
                lambda z: stats.beta(z + 35, 39),
                make_edges(0, 1),
            )
        case "poisson-gamma":
            return GibbsModel(
                make_discrete_statistic(150, stats.poisson),
                lambda k: stats.gamma(p.a + k, scale=1 / (p.b + 1)),
                make_edges(1e-6, 100, np.geomspace),
            )
        case "pumps":
            return GibbsModel(
                make_sampled_statistic(
                    lambda beta, gammas: gammas @ (1 / (p.t + beta)),
                    len(p.y),
                    lambda points: special.gammaincinv(p.alpha + p.y, points),
                ),
                lambda total: stats.gamma(p.gamma + 10 * p.alpha, scale=1 / (p.delta + total)),
                make_edges(0.1, 15, np.geomspace),
            )
        case "schools":

            def sum_squares(tau2, normals):
                weight = tau2 / (tau2 + p.sigma**2)
                deviations = weight * (p.y - p.mu) + np.sqrt(weight) * p.sigma * normals
                return (deviations**2).sum(axis=1)

            return GibbsModel(
                make_sampled_statistic(sum_squares, len(p.y)),
                lambda total: stats.invgamma(p.a + len(p.y) / 2, scale=p.b + total / 2),
                make_edges(0.3, 50_000, np.geomspace),
            )
        case "probit":
            signed, precision = (2 * p.y - 1) * p.u, p.k + p.u @ p.u

            def sum_latents(b, points):
                return (signed * b - special.ndtri(points * special.ndtr(signed * b))) @ signed

            return GibbsModel(
                make_sampled_statistic(sum_latents, len(p.y), np.asarray),
                lambda total: stats.norm(total / precision, precision**-0.5),
                make_edges(-2, 3),
            )
    raise KeyError(name)


def compute_references(saved: dict) -> dict:
    references = {}
    for name, entry in saved.items():
        fields = tomllib.loads((GALLERY / f"{name}.toml").read_text("utf-8"))
        values = {key: np.array(value) for key, value in fields.get("parameters", {}).items()}
        model, steps = make_model(name, SimpleNamespace(**values)), list(map(int, entry["by_step"]))
        distances = model.estimate_distances(fields["start"], None, max(steps), RESOLUTION)
        references[name] = {
            "steps": int(np.argmax(distances < TOLERANCE)) + 1,
            "by_step": {str(n): float(f"{distances[n - 1]:.4g}") for n in steps},
        }
    return references
