"""Two-sided references for the distances of a vector chain. They use nothing from symbounds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erf, ndtr

COPIES = 1000
STANDARD_ERRORS = 5
BURN_IN_STEPS = 1500  # at most; the distance that remains is added to every allowance
RELATIVE_ERROR = 1e-6


@dataclass
class Reference:
    """Each distance has the rows (lower, upper), with a column for each step from 1 on."""

    wasserstein: np.ndarray
    total_variation: np.ndarray
    mean: np.ndarray | None = None  # the same two rows for the stationary mean


def compute_reference(chain, step_count):
    if chain.covariance is not None:
        reference = _compute_gaussian_reference(chain, step_count)
    else:
        reference = _simulate_reference(chain, step_count)
    if chain.mean_map:  # W is at least the distance of the means
        shifts = np.linalg.norm(_list_mean_shifts(chain, step_count), axis=1)
        recent = np.convolve(shifts, np.ones(chain.dimension + 1))[: len(shifts)]
        lower = ((1 - RELATIVE_ERROR) * shifts - 1e-11 * recent)[1:]
        reference.wasserstein[0] = np.maximum(reference.wasserstein[0], lower)
        if chain.against is None:
            mean = _compute_stationary_mean(chain)
            reference.mean = mean + np.outer([-1, 1], 1e-7 * (1 + abs(mean).max()))
    return reference


def _compute_stationary_mean(chain):
    A, b = chain.mean_map
    return np.linalg.solve(np.eye(len(A)) - A, b)


def _list_mean_shifts(chain, step_count):
    """Return the difference of the two means at the steps from 0 on."""
    other = _compute_stationary_mean(chain) if chain.against is None else chain.against
    shifts = [chain.start - other]
    for _ in range(step_count):
        shifts.append(chain.mean_map[0] @ shifts[-1])
    return np.array(shifts)


def _compute_limit_covariance(A, V):
    """Sum AᵏVAᵏᵀ by doubling. A linear solver is ill-conditioned for a defective A."""
    for _ in range(40):
        A, V = A @ A, V + A @ V @ A.T
    return V


def _compute_gaussian_reference(chain, step_count):
    A, V, identity = chain.mean_map[0], chain.covariance, np.eye(chain.dimension)
    limit = _compute_limit_covariance(A, V) if chain.against is None else None
    covariance, power, columns = 0 * V, identity, []
    for shift in _list_mean_shifts(chain, step_count)[1:]:
        covariance, power = A @ covariance @ A.T + V, A @ power
        deficit = 0 * V if limit is None else power @ limit @ power.T
        columns.append(_bracket_normal_distances(shift, covariance, deficit))
    brackets = np.array(columns).T * np.array([[1 - RELATIVE_ERROR], [1 + RELATIVE_ERROR]] * 2)
    brackets += np.array([[-1e-10], [1e-10]] * 2)
    return Reference(brackets[:2], brackets[2:])


def _bracket_normal_distances(shift, covariance, deficit):
    """Bracket W, then TV, between N(shift, covariance) and N(0, covariance + deficit)."""
    variances, axes = np.linalg.eigh(covariance + deficit)
    is_regular = variances[0] > 1e-8 * variances[-1]
    # Further noise on both sides only lowers total variation.
    whitening = (axes / np.sqrt(variances + (0 if is_regular else 1e-8 * variances[-1]))).T
    z, missing = whitening @ shift, whitening @ deficit @ whitening.T
    length, size = np.linalg.norm(z), np.linalg.norm(shift)
    # The half-space beyond the midpoint of the means.
    deviation = np.sqrt(max(1e-12, 1 - z @ missing @ z / max(length**2, 1e-300)))
    lower = (erf(length / 8**0.5) + erf(length / deviation / 8**0.5)) / 2
    # The covariances differ by at most Pinsker's bound, and 2·KL = Σ −log(1 − e) − e.
    e = np.clip(np.linalg.eigvalsh(missing), 0, 1 - 1e-12)
    upper = erf(length / 8**0.5) + np.sqrt(max(0, np.sum(-np.log1p(-e) - e)) / 4) + 1e-7 * e.max()
    # The second law is the first, shifted, plus independent noise of covariance `deficit`.
    return size, np.sqrt(size**2 + abs(np.trace(deficit))), lower, upper if is_regular else 1


def _bracket_mean(samples):
    error = STANDARD_ERRORS * samples.std(axis=0) / np.sqrt(len(samples))
    return np.array([samples.mean(axis=0) - error, samples.mean(axis=0) + error])


def _move_together(chain, first, second, seed):
    """Move two ensembles by the same noise."""
    return tuple(chain.sample(x, np.random.default_rng(seed)) for x in (first, second))


def _sample_limit(chain):
    """Return draws near the limit law, and the distance that two coupled ensembles still have."""
    first = np.tile(chain.start, (COPIES, 1))
    second = chain.sample(first, np.random.default_rng(0))
    for step in range(BURN_IN_STEPS):
        first, second = _move_together(chain, first, second, (1, step))
        if (gap := np.linalg.norm(first - second, axis=1).mean()) < 1e-9:
            break
    return first, 1000 * gap


def _simulate_reference(chain, step_count):
    """Bound from above by the coupling, and from below by a test function of one projection.

    The first fifth of the copies chooses the projection, and the others measure it.
    """
    X, pilot_count, columns = np.tile(chain.start, (COPIES, 1)), COPIES // 5, []
    Y, bias = _sample_limit(chain) if chain.against is None else (0 * X + chain.against, 0)
    mean = _bracket_mean(Y) + np.array([[-bias], [bias]]) if chain.against is None else None
    for step in range(step_count):
        X, Y = _move_together(chain, X, Y, (2, step))
        direction = (X - Y)[:pilot_count].mean(axis=0)
        direction /= max(np.linalg.norm(direction), 1e-300)
        pilot = np.concatenate([X[:pilot_count], Y[:pilot_count]]) @ direction
        x, y = X[pilot_count:] @ direction, Y[pilot_count:] @ direction
        center, width = pilot.mean(), 0.5 * pilot.std() + 1e-9
        lengths = np.linalg.norm(X - Y, axis=1)
        overlaps = erf(lengths / chain.noise_sd / 8**0.5) if chain.noise_sd else np.ones(COPIES)
        columns.append(
            [
                _bracket_mean(x - y)[0],
                _bracket_mean(lengths)[1],
                _bracket_mean(ndtr((x - center) / width) - ndtr((y - center) / width))[0],
                _bracket_mean(overlaps)[1],
            ]
        )
    brackets = np.array(columns).T * np.array([[1 - RELATIVE_ERROR], [1 + RELATIVE_ERROR]] * 2)
    brackets += (bias + 1e-10) * np.array([[-1], [1]] * 2)
    return Reference(brackets[:2], brackets[2:], mean)


def estimate_mean_jacobian(chain, state, width=1e-5):
    """Return a lower bound on E|J| near `state`, from difference quotients under the same noise."""
    X = np.tile(state, (COPIES, 1))
    pairs = (_move_together(chain, X, X - width * axis, 3) for axis in np.eye(chain.dimension))
    return np.array([_bracket_mean(abs(x - y) / width)[0] for x, y in pairs]).T - 1e-6
