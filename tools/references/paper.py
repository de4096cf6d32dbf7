"""The constants of the Normal Gibbs sampler to 30 digits, from the formulas as printed.

They are Propositions 10, 11 and 14 of Madras and Sezer (2009), with the corrections of
docs/errata.md, at ξ = 0 and the start 1.
"""

import mpmath
from mpmath import exp, gamma, log, mpf, pi, sqrt

TOLERANCE = "0.01"


def compute_wasserstein_constants(J, alpha, Y, S, K, part, epsilon):
    k, root = alpha + J / 2, sqrt(2 * pi)
    spread, first_step = (Y * K + 1) * (Y * K + mpf(1) / 2), 1 + k / S
    values = {"A": k * spread / S**2, "r1": spread / (k - 1)}
    if K:
        level = J * k / S + 1
        values["r2"] = k * J**2 / S**2 * spread
        values["r3"] = (4 * Y * (1 - 1 / sqrt(level)) + log(level)) / root
        values["A_hat"] = (Y + 1) * k * J * root / (2 * S**2)
    if part == "i":
        u, shift = J + K, (Y * K) ** 2 / (J + K)
        moment = S**2 + J * S / u * (shift + 1) + J**2 / (4 * u**2) * (shift**2 + 6 * shift + 3)
        rate = values["r1"] + epsilon * values["A"]
        cost = first_step * (max(1 / epsilon, 1) + moment / (epsilon * (k - 1) * (k - 2)))
    elif part == "ii":
        rate, cost = values["r2"], first_step
    else:
        rate = values["r3"] + epsilon * values["A_hat"]
        cost = first_step * max(1, J * (2 * Y + 1) / (epsilon * root))
    if epsilon:
        values |= {"epsilon": epsilon, "r_eps": rate}
    return values | {"C_hat": cost} | describe_bound("W", cost / (1 - rate), rate)


def compute_conversion_constants(J, alpha, Y, S, K):
    """Return w, and C̃ as printed, with the factor 2 restored, and in its sharp form."""
    if K:
        hypotenuse, root = sqrt(1 + Y**2), sqrt(2 * pi)
        mean = sum((hypotenuse - v) * exp(-((hypotenuse + v) ** 2) / 2) / root for v in (Y, -Y))
        w, printed, sharp = mpf(1), J / 2 * (1 + Y / root), J / 2 * mean
    else:
        q = alpha + (J - 1) / 2
        w = q / (q + 1)
        printed = (q + 1) * exp((1 - w) * S) * (2 * q) ** -w
        sharp = ((1 + 1 / q) * S) ** w / gamma(q + 1) ** (1 - w)
    return w, {"printed": printed, "minimal": 2**w * printed, "sharp": sharp}


def describe_bound(prefix, constant, rate):
    steps = int(log(mpf(TOLERANCE) / constant) / log(rate)) + 1
    return {f"{prefix}_constant": constant, f"{prefix}_rate": rate, f"{prefix}_steps": steps}


def format_values(values):
    return {
        name: {"exact": v if isinstance(v, int) else mpmath.nstr(v, 30, strip_zeros=False)}
        for name, v in values.items()
    }


def compute_case(parameters, K, saved):
    arguments = (*(mpf(parameters[name]) for name in ("J", "alpha", "Ybar", "Sigma0")), K)
    epsilon = mpf(saved["epsilon"]["printed"] or 0)
    values = compute_wasserstein_constants(*arguments, saved["part"], epsilon)
    w, constants = compute_conversion_constants(*arguments)
    rate, factor = values["W_rate"] ** w, (values["W_constant"] / values["W_rate"]) ** w
    variants = {
        name: format_values({"C_tilde": c} | describe_bound("TV", c * factor, rate))
        for name, c in constants.items()
    }
    return format_values(values | {"w": w}) | variants.pop("printed") | {"corrected": variants}


@mpmath.workdps(50)
def compute_references(saved: dict) -> dict:
    cases = {
        name: {f"K={K}": compute_case(case["parameters"], K, case[f"K={K}"]) for K in (1, 0)}
        for name, case in saved["cases"].items()
    }
    return {"cases": cases}
