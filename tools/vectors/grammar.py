"""Numbered random vector chains. Each is written twice: as a chain file, and in NumPy."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import companion
from scipy.special import expit

RADII = (0.3, 0.6, 0.8, 0.9, 0.97, 0.995)
NAMES = "xyzw"


@dataclass(frozen=True)
class VectorChain:
    """`sample(states, rng)` moves each row one step. Its draws do not depend on the states.

    If E[X′ | x] = Ax + b, `mean_map` is (A, b). `covariance` is set for a linear Gaussian chain,
    and `noise_sd` if the step ends by adding normal noise with that deviation to each coordinate.
    """

    dimension: int
    step: str
    parameters: dict
    sample: Callable
    fields: dict = field(default_factory=dict)  # those that differ from one vector x in ℝᵈ
    mean_map: tuple | None = None
    covariance: np.ndarray | None = None
    noise_sd: float | None = None
    start_range: tuple = (-5, 5)
    has_limit: bool = True  # False if it is known to diverge in mean
    is_valid: bool = True  # False if it leaves its domain
    kind: str = ""
    start: np.ndarray | None = None
    against: np.ndarray | None = None

    def format_chain_file(self):
        def format_value(value):
            if isinstance(value, dict):
                return f"{{ {', '.join(f'{k} = {v}' for k, v in value.items())} }}"
            return json.dumps(np.asarray(value).tolist())

        fields = {"domain": "(-oo, oo)", "start": self.start}
        fields |= self.fields if "state" in self.fields else self._get_vector_fields()
        lines = [f"{key} = {format_value(value)}" for key, value in fields.items()]
        lines += ['step = """', *self.step.split("; "), '"""', "[parameters]"]
        lines += [f"{key} = {format_value(value)}" for key, value in self.parameters.items()]
        return "\n".join(lines) + "\n"

    def _get_vector_fields(self):
        return {"state": "x", "dimension": self.dimension} | self.fields


def compute_radius(matrix):
    return max(abs(np.linalg.eigvals(matrix)))


def draw_decimals(rng, low, high, size=None):
    return np.round(rng.uniform(low, high, size), 2)


def scale_matrix(matrix, factor):
    return np.round(matrix * factor, 4)


def draw_matrix(rng, size, radius):
    """Return a dense, symmetric or triangular matrix. The last has one repeated eigenvalue."""
    matrix, shape = rng.normal(size=(size, size)), rng.integers(4)
    if shape == 0:
        return np.round(np.triu(matrix, 1) / 2, 2) + radius * np.eye(size)
    matrix = matrix + matrix.T if shape == 1 else matrix
    return scale_matrix(matrix, radius / compute_radius(matrix))


def make_linear_gaussian(step, parameters, A, b, B, **fields):
    def sample(x, rng):
        return x @ A.T + b + rng.normal(size=(len(x), B.shape[1])) @ B.T

    model = {"mean_map": (A, b), "covariance": B @ B.T, "has_limit": compute_radius(A) < 1 - 1e-9}
    return VectorChain(len(A), step, parameters, sample, fields, **model)


def make_autoregression(rng, radius=None):
    size = int(rng.choice([2, 3, 5, 8]))
    A, b = draw_matrix(rng, size, radius or rng.choice(RADII)), draw_decimals(rng, -1, 1, size)
    s = draw_decimals(rng, 0.2, 2, size)
    B = draw_decimals(rng, -1, 1, (size, rng.integers(1, size + 1)))  # it may lack full rank
    step, parameters, root = [
        ("x ~ Normal(mean=A @ x + b, sd=s)", {"s": s}, np.diag(s)),
        ("y ~ Normal(mean=x, sd=s); x = A @ y + b", {"s": s}, A * s),
        ("x ~ MultivariateNormal(mean=A @ x + b, cov=C)", {"C": np.round(B @ B.T, 4)}, B),
    ][rng.integers(3)]
    return make_linear_gaussian(step, {"A": A, "b": b} | parameters, A, b, root)


def make_diverging(rng):
    return make_autoregression(rng, rng.choice([1, 1.001, 1.02]))


def format_lags(size, first):
    """Return statements that shift the named coordinates, and put `first` in front."""
    shifts = [f"{NAMES[i]} = {NAMES[i - 1]}" for i in range(size - 1, 0, -1)]
    return "; ".join([f"new = {first}", *shifts, "x = new"])


def make_lagged(rng):
    size, radius = int(rng.integers(2, 4)), rng.choice([*RADII, 1.01])
    pair = [radius * np.exp(1j * rng.uniform(0, np.pi))] * 2
    pair = (
        [pair[0], pair[0].conjugate()] if rng.random() < 0.6 else radius * rng.choice([1, -0.5], 2)
    )
    a = np.round(-np.poly([*pair, rng.uniform(-radius, radius)][:size]).real[1:], 6)
    parameters = {f"a{i + 1}": value for i, value in enumerate(a)} | {
        "s": draw_decimals(rng, 0.3, 2)
    }
    total = " + ".join(f"a{i + 1}*{NAMES[i]}" for i in range(size))
    step = f"E ~ Normal(mean=1, sd=s); {format_lags(size, f'{total} + E')}"
    first = np.eye(size)[:, :1]
    A, B = companion([1, *-a]), parameters["s"] * first
    return make_linear_gaussian(step, parameters, A, first[:, 0], B, state=[*NAMES[:size]])


def make_gaussian_gibbs(rng):
    size = int(rng.integers(2, 5))
    c, s = np.round(rng.uniform(-0.95, 0.98 / (size - 1)), 3), draw_decimals(rng, 0.3, 2)
    names, coupling = NAMES[:size], c * (1 - np.eye(size))
    means = (f"c*({' + '.join(names.replace(name, ''))})" for name in names)
    step = "; ".join(f"{v} ~ Normal(mean={m}, sd=s)" for v, m in zip(names, means, strict=True))
    sweep = np.linalg.inv(np.eye(size) - np.tril(coupling))
    A, b = sweep @ np.triu(coupling), np.zeros(size)
    return make_linear_gaussian(step, {"c": c, "s": s}, A, b, s * sweep, state=[*names])


def make_momentum(rng):
    size, beta = int(rng.integers(1, 3)), draw_decimals(rng, 0.1, 0.95)
    root, identity = draw_decimals(rng, -1, 1, (size, size)), np.eye(size)
    H = np.round(root @ root.T + 0.2 * identity, 4)
    h = np.round(rng.uniform(0.05, 2.1) * (1 + beta) / compute_radius(H), 3)
    A = np.block([[identity - h * H, beta * identity], [-h * H, beta * identity]])
    return make_linear_gaussian(
        "v ~ Normal(mean=beta*v - h*(H @ x), sd=h); x = x + v",
        {"beta": beta, "h": h, "H": H},
        *(A, np.zeros(2 * size), h * np.vstack([identity, identity])),
        state=["x", "v"],
        dimension={"x": size, "v": size},
    )


def make_network(rng):
    size, leak = int(rng.choice([2, 3, 6])), rng.choice([0, 0.5])
    name, function, slope = [
        ("tanh(x)", np.tanh, 1),
        ("sin(x)", np.sin, 1),
        ("expit(x)", expit, 0.25),
        ("max(0, x)", lambda x: np.maximum(0, x), 1),
        ("abs(x)", abs, 1),
    ][rng.integers(5)]
    W = draw_matrix(rng, size, 0.5)
    W = abs(W) if rng.random() < 0.5 else W
    W = scale_matrix(W, rng.choice([*RADII[:5], 1.1]) * (1 - leak) / slope / compute_radius(abs(W)))
    s, is_normal = rng.choice([0.05, 0.5, 1]), rng.random() < 0.7

    def sample(x, rng):
        return (
            leak * x + function(x) @ W.T + (rng.normal if is_normal else rng.laplace)(0, s, x.shape)
        )

    mean = f"a*x + W @ {name}"
    step = f"x ~ Normal(mean={mean}, sd=s)" if is_normal else f"x ~ Laplace(loc={mean}, scale=s)"
    parameters = {"a": leak, "s": s, "W": W}
    return VectorChain(size, step, parameters, sample, noise_sd=s if is_normal else None)


def make_logistic_langevin(rng):
    size, count = int(rng.integers(2, 5)), int(rng.choice([3, 12]))
    X, y = draw_decimals(rng, -2, 2, (count, size)), rng.integers(2, size=count)
    k = rng.choice([0.5, 1, 3])
    h = np.round(rng.choice([0.3, 1, 1.9, 2.3]) / (k + compute_radius(X.T @ X) / 4), 3)

    def sample(x, rng):
        return rng.normal(x - h * (k * x + (expit(x @ X.T) - y) @ X), np.sqrt(2 * h))

    step = (
        "gradient = k*x + transpose(X) @ (expit(X @ x) - y); "
        "x ~ Normal(mean=x - h*gradient, sd=sqrt(2*h))"
    )
    parameters = {"h": h, "k": k, "X": X, "y": y}
    return VectorChain(size, step, parameters, sample, noise_sd=np.sqrt(2 * h))


def make_garch(rng):
    size, total = int(rng.integers(2, 4)), rng.choice([*RADII, 1.005])
    alpha, *beta = np.round(total * rng.dirichlet([2] + [4] * size), 4)
    A, b = companion([1, -alpha - beta[0], *np.negative(beta[1:])]), 0.1 * np.eye(size)[0]

    def sample(x, rng):
        first = 0.1 + alpha * rng.normal(size=len(x)) ** 2 * x[:, 0] + x @ beta
        return np.column_stack([first, x[:, :-1]])

    lags = " + ".join(f"beta{i + 1}*{NAMES[i]}" for i in range(size))
    return VectorChain(
        size,
        f"Z ~ Normal(mean=0, sd=1); {format_lags(size, f'omega + alpha*Z^2*x + {lags}')}",
        {"omega": 0.1, "alpha": alpha} | {f"beta{i + 1}": value for i, value in enumerate(beta)},
        sample,
        {"state": [*NAMES[:size]], "domain": "(0, oo)"},
        mean_map=(A, b),
        start_range=(0.1, 8),
        has_limit=total < 1,
    )


def make_gradient_descent(rng):
    size = int(rng.choice([2, 3, 5]))
    gamma = np.round(rng.choice([0.05, 0.3, 1, 1.8, 2.2]) / (size + 2), 3)

    def sample(x, rng):
        a, b = rng.normal(size=x.shape), rng.normal(size=(len(x), 1))
        return x - gamma * a * ((a * x).sum(axis=1, keepdims=True) - b)

    step = (
        f"a ~ Normal(mean=0, sd=1, size={size}); b ~ Normal(mean=0, sd=1); "
        "x = x - gamma*a*(sum(a*x) - b)"
    )
    mean_map = (1 - gamma) * np.eye(size), np.zeros(size)
    return VectorChain(size, step, {"gamma": gamma}, sample, mean_map=mean_map)


def make_switching(rng):
    """Each of two matrices has a spectral radius below 1. Their products may grow."""
    p, radius = draw_decimals(rng, 0.2, 0.8), rng.choice(RADII[:3])
    first, second = draw_matrix(rng, 2, radius), draw_matrix(rng, 2, radius)
    if rng.random() < 0.5:
        first = np.array([[0.1, rng.choice([0.8, 1.5, 2.2, 4])], [0, 0.1]])
        second = first.T
    A = p * first + (1 - p) * second

    def sample(x, rng):
        is_first = rng.random((len(x), 1)) < p
        return rng.normal(np.where(is_first, x @ first.T, x @ second.T) + 1)

    step = "B ~ Bernoulli(p); x ~ Normal(mean=B*(A1 @ x) + (1 - B)*(A2 @ x) + 1, sd=1)"
    model = {"mean_map": (A, np.ones(2)), "noise_sd": 1, "has_limit": compute_radius(A) < 1}
    return VectorChain(2, step, {"p": p, "A1": first, "A2": second}, sample, **model)


def make_random_coefficient(rng):
    a, b = draw_decimals(rng, -1.2, 1.2), draw_decimals(rng, -0.8, 0.3)
    c, A = rng.choice([0.1, 0.4, 0.9]), companion([1, -a, -b])

    def sample(x, rng):
        first = (a + rng.uniform(-c, c, len(x))) * x[:, 0] + b * x[:, 1] + rng.normal(size=len(x))
        return np.column_stack([first, x[:, 0]])

    step = (
        f"U ~ Uniform(-1, 1); Z ~ Normal(mean=0, sd=1); {format_lags(2, '(a + c*U)*x + b*y + Z')}"
    )
    model = {"mean_map": (A, np.zeros(2)), "has_limit": compute_radius(A) < 1}
    return VectorChain(2, step, {"a": a, "b": b, "c": c}, sample, {"state": ["x", "y"]}, **model)


def make_constrained(rng):
    """A chain on a half-line or an interval. One variant leaves its domain."""
    a, b, c = draw_decimals(rng, 0.05, 0.55, 3)
    text, function, domain, is_valid = [
        (
            "max(0, a*x - b*y + U)",
            lambda x, y, U: np.maximum(0, a * x - b * y + U),
            "[0, oo)",
            True,
        ),
        ("min(1, a*x + b*y*U)", lambda x, y, U: np.minimum(1, a * x + b * y * U), "[0, 1]", True),
        ("a*x*y + (1 - a)*U*b", lambda x, y, U: a * x * y + (1 - a) * U * b, "[0, 1]", True),
        ("a*x/(1 + x) + b*y + U", lambda x, y, U: a * x / (1 + x) + b * y + U, "(0, oo)", True),
        ("a*x - b*y + U", lambda x, y, U: a * x - b * y + U, "(0, oo)", False),
    ][rng.integers(5)]

    def sample(state, rng):
        x, y = state.T
        return np.column_stack([function(x, y, rng.random(len(x))), (1 - c) * x + c * y])

    return VectorChain(
        2,
        f"U ~ Uniform(0, 1); new = {text}; y = (1 - c)*x + c*y; x = new",
        {"a": a, "b": b, "c": c},
        sample,
        {"state": ["x", "y"], "domain": domain},
        start_range=(0.01, 1),
        is_valid=is_valid,
    )


KINDS = {
    "Gaussian autoregression": make_autoregression,
    "Gaussian, several lags": make_lagged,
    "Gaussian Gibbs": make_gaussian_gibbs,
    "Momentum": make_momentum,
    "Eigenvalue 1 or above": make_diverging,
    "Recurrent network": make_network,
    "Logistic Langevin": make_logistic_langevin,
    "GARCH": make_garch,
    "Gradient descent": make_gradient_descent,
    "Switching matrices": make_switching,
    "Random coefficient": make_random_coefficient,
    "Constrained domain": make_constrained,
}


def make_chain(number):
    rng, kind = np.random.default_rng(number), list(KINDS)[number % len(KINDS)]
    chain = KINDS[kind](rng)
    start, against = draw_decimals(rng, *chain.start_range, (2, chain.dimension))
    return replace(chain, kind=kind, start=start, against=against if rng.random() < 0.4 else None)
