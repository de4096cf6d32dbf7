"""Random expressions as text.

Variables: a, b are real, p is positive, k is nonnegative, x has a range, X and Y are noises,
and t and u are bound. In a template, each of these fields is expanded recursively:
{e} any expression, {n} a nonnegative one, {m} a positive monotone one, {q} a polynomial,
{c} a constant in the parameters, {p} a positive constant, {v} a variable, {i} an interval.
"""

import re
from fractions import Fraction

DISTRIBUTIONS = {
    "Normal": ["Normal(0, 1)", "Normal(a, p)", "Normal(1, 2)"],
    "LogNormal": ["LogNormal(0, 1/2)", "LogNormal(-1/3, 1/4)"],
    "Gamma": ["Gamma(p, 2)", "Gamma(3, p)", "Gamma(1/2, 1)"],
    "InverseGamma": ["InverseGamma(5, 2)", "InverseGamma(p + 1, 1)"],
    "Exponential": ["Exponential(p)", "Exponential(3)"],
    "ChiSquared": ["ChiSquared(3)"],
    "Beta": ["Beta(2, 3)", "Beta(p, 2)"],
    "Uniform": ["Uniform(-1, 2)", "Uniform(0, p)", "Uniform(1, 2)"],
    "StudentT": ["StudentT(5)", "StudentT(2)"],
    "Cauchy": ["Cauchy(0, 1)"],
    "Laplace": ["Laplace(0, 1)", "Laplace(a, 1/2)"],
    "Bernoulli": ["Bernoulli(1/3)"],
    "Choice": ["Choice([-1, 1], [1/2, 1/2])", "Choice([0, 1/2, 3], [1/4, 1/2, 1/4])"],
    "Weibull": ["Weibull(2, p)", "Weibull(3/2, 1)"],
    "Logistic": ["Logistic(0, 1/2)", "Logistic(a, 1)"],
    "Pareto": ["Pareto(3, 1)", "Pareto(p + 1, 2)"],
    "TruncatedNormal": ["TruncatedNormal(0, 1, -1, 2)", "TruncatedNormal(1, 2, 0, 3)"],
    "Poisson": ["Poisson(2)", "Poisson(p)"],
    "Binomial": ["Binomial(3, 1/4)"],
}
PARAMETER_VALUES = {
    "a": ["-7/10", "0", "1", "13/10", "-2"],
    "b": ["-1", "0", "2/5", "3"],
    "p": ["1/2", "1", "13/10", "3"],
    "k": ["0", "0", "1/3", "2"],
}
EXTREME_VALUES = ["30", "100", "200", "-30", "-100", "1e-30"]
RANGES = ["0, 1", "-1, 2", "1, 3", "0, oo", "1, oo", "-oo, oo", "-oo, 0"]

PRODUCTIONS = {
    "e": [
        "{e} + {e}", "{e} - {v}", "{c}*{e}", "{v}*{e}", "{n}", "{n}", "{q}", "{q}",
        "{e}/(1 + {v}**2)", "max({e}, {c})", "min({v}, {e})", "{v}**3", "{v}/{m}",
        "sin({v})", "tanh({e})", "atan({e})", "erf({v})", "sinh({v}/4)", "log({m})",
        "{v} if {v} > {c} else {e}", "1/{v}", "log({v})", "sqrt({v})",
    ],
    "n": [
        "abs({e})", "abs({q})", "{e}**2", "{v}**2", "{m}", "{m}", "{n} + {p}", "k*{n}",
        "exp(-{v}**2/4)", "sqrt({n})", "log1p({n})", "cosh({v}/4)", "max({v}, 0)",
        "1/({p} + {n})", "k/(k + abs({v}))", "abs({v})**{p}", "{m}**{v}", "({p} + {v}**2)**{c}",
    ],
    "m": [
        "exp({v}/4)", "exp(-{v}/3)", "expit({v})", "expit(-{v})", "Phi({v})", "2 + tanh({v})",
        "2 - atan({v})", "{p}**({v}/4)",
    ],
    "q": ["{c} + {v}", "{c}*{v} + {c}", "{v}**2 - {p}", "{v}*({c} - {v})", "{p} + {v}**2"],
    "c": ["a", "b", "k", "{p}", "-{p}", "a*b", "a - 1"],
    "p": ["p", "p", "2", "1/2", "1 + k", "3/2", "1"],
    "i": RANGES,
}  # fmt: skip
LEAVES = {"e": "{v}", "n": "{v}**2"}
# Constants in b that double precision gets wrong at the extreme values.
EXTREME_CONSTANTS = [
    "exp(b)*log(1 + exp(-b))", "tanh(b)", "erf(b)", "1 + log(erf(abs(b) + 1))",
    "b*(sqrt(b**2 + 2) - abs(b))", "exp(2*b)*(1 - tanh(b))/2", "expit(b)", "cos(exp(-abs(b)))",
]  # fmt: skip
EXTREME_FORMS = [
    "max({}, 1/2)", "min({}, 1/2)", "abs({} - 1/2)", "abs({} - 1)", "max({}, 1)", "sign({} - 1)",
    "floor({})", "sqrt(({} - 1/2)**2)", "(2 if {} > 1/2 else 1/2)",
]  # fmt: skip

MEANS = [
    "E({e})", "E({n})", "E({q}*{q})", "E(abs({q}))", "E({c}*exp({c}*X/4))", "E(abs(X)**{c})",
    "E(({q} - E({q}))**2)", "E(X*E({e}))", "E(abs(X - E(X)))", "E({q} + E({q})*X)",
]  # fmt: skip
# For each rule: (variables of {v}, template) to which it often applies.
RULE_TEMPLATES = {
    "moments": [("X", template) for template in MEANS] + [("XY", "E({q}*{q})")],
    "independence": [("X", "E({n}*Y**2)"), ("X", "E({c}*{q}*Y)"), ("XY", "E({c}*{n})")],
    "linearity": [("X", "E({n} + {n})"), ("XY", "E({q} + {e})"), ("X", "E(X - E(X) + {q})")],
    "cauchy_schwarz": [("X", "E({n}*{m})"), ("XY", "E({c}*abs({q}))"), ("X", "E({e})")],
    "jensen": [("X", "E(sqrt({n}))"), ("X", "E(log({n} + 1))"), ("X", "E(({q} - E(X))**2)"),
               ("X", "E({n})")],
    "fkg": [("X", "E({m}*{m})"), ("X", "E(exp(X/4)*exp(-X**3))"), ("X", "E({m}*{n})")],
    "triangle": [("X", "E(abs({q} + {e}))"), ("x", "abs({e} + {c})*{n}")],
    "split_root": [("X", "E(sqrt({n} + {p}))"), ("x", "({n} + {c})**(1/3)")],
    "split_max": [("X", "E(max({n}, {c}))"), ("x", "max({n}, {n})")],
    "drop": [("X", "E(1/({p} + {n}))"), ("x", "{e} - {n}"), ("x", "-log({n} + {c})")],
    "extreme": [("x", "{e}"), ("x", "{m}*{m}"), ("X", "E({m})"), ("x", "{n} + erf(tanh(x))")],
    "supremum": [("t", "Sup({m}*{m}, t, {i})"), ("t", "Sup({e}, t, {i})"),
                 ("t", "SupBetween({m}, t, a, b)"), ("t", "Sup({n}, t, {i})")],
    "widen": [("t", "SupBetween({q}*{m}, t, a, b)")],
    "balance": [("t", "Sup(({p} + t)**{c}/({p}*t**2 + t), t, 1, oo)"),
                ("t", "Sup({m}*sqrt(t**2 + {p})/t, t, 1, 3)")],
    "termwise": [("t", "Sup({m} + {c}*{m}, t, {i})"), ("t", "Sup({n}*max({e}, {c}), t, {i})")],
    "unfold": [("x", "abs(max({e}, {c}))"), ("X", "E(min({q}, {e}))")],
    "convexity": [("t", "SupBetween(({p} + t**2)**{p}, t, a, b)"),
                  ("t", "SupBetween((1 + k + (t - {c})**2)**(1/2), t, a, b)"),
                  ("t", "SupBetween((2 + t**4)**{p}, t, a, b)"),
                  ("t", "SupBetween(exp({p} + {q}**2/8), t, a, b)"),
                  ("t", "SupBetween(({p} + t**2)**(1 + 1/(1 + 9*t**2)), t, a, b)"),
                  ("t", "SupBetween({p}**(1 + (t**2 - 1)**2/8), t, a, b)")],
    "critical_points": [("t", "Sup(abs({q})*exp(-t**2), t, {i})"),
                        ("t", "Sup({q}/({p} + t**2), t, {i})")],
    "cases": [("x", "{e} + {c}*sign(x - {c})"), ("x", "abs({c} + {m}*sign({q}))")],
    "tonelli": [("tX", "Int(E({n})*exp(-t**2), t, {i})"), ("tX", "E(Int({n}, t, 0, 1))"),
                ("tu", "Int(Int({n}, u, 0, p), t, 1, 2)")],
    "integrate": [("t", "Int(({p} + {p}*t)**{c}, t, 0, 1)"), ("t", "Int({q}, t, 1, 3)"),
                  ("t", "Int(t**{c}*exp(-{c}*t), t, 0, oo)"), ("t", "Int(t**{c}, t, 1, oo)")],
    "gaussian_bound": [("x", "abs({c} + {c}*x)*exp(-{p}*x**2)*{n}")],
    "factor_out": [("X", "E({c}*{e})"), ("t", "Sup({c}*{n}, t, {i})"),
                   ("t", "Int({c}*{e}, t, 0, 1)")],
    "collect": [("X", "E(abs({c}*X + p*X + {c}))"), ("X", "E(abs(2*{p}*X**2 - {c}))"),
                ("X", "E(abs(p*X + k*X + {c}))")],
    "simplify": [("x", "abs({n} + {p})*{e}"), ("x", "({q}*{c} + {q})/{m}"),
                 ("x", "(x**2 - a**2)/(x - a)"), ("X", "E(max({e}, {c}) + abs({e}))")],
    "holder": [("X", "E({n}*{m})"), ("X", "E({c}*abs({q})*X**2)"), ("X", "E(abs({e}))")],
    "markov": [("X", "E((1 if {q} > {c} else 0))"), ("X", "E({n}*(1 if X > {p} else 0))")],
    "drop_indicator": [("X", "E(exp(-{p}*max(0, x + X))*Heaviside(x + X, 1/2))"),
                       ("X", "E((1 + max({c}, {q}))**2*Heaviside({q}, 1/2))"),
                       ("X", "E({n}*(1 + min(b, x + X)**2)*Heaviside(b - x - X, 1/2))")],
    "unclip": [("X", "E(abs(max(0, {q}) - x**2))"), ("X", "E(abs(max(0, x + X) - x))"),
               ("X", "E(abs(max(-1, {e}) - k))"), ("X", "E(abs(min(k + 3, {q}) - k))"),
               ("X", "E(max(exp(k/4), exp(max(0, {q})/4)))")],
    "derivative_range": [("t", "Sup(abs({c} + {c}*(1 - t**2)/(1 + t**2)**2), t, {i})"),
                         ("t", "Sup(abs(1 - {c}*exp(-{p}*t)/(1 + exp(-t))**2), t, {i})"),
                         ("t", "Sup(abs({c} + {c}*{m}), t, {i})"),
                         ("t", "Sup(E(abs({c} + X*t/sqrt(1 + {p}*t**2))), t, {i})")],
    "declared_range": [("x", "abs({c} - {c}*AbstractDerivative_g({q}, -1/2, p))"),
                       ("x", "{m}*abs({c} + AbstractDerivative_g(x, -k, {p}))"),
                       ("x", "({c} + AbstractDerivative_g(x, a, a + {p}))**2")],
    "exponential_variable": [("t", "Sup(exp({c}*t)/(1 + exp(t))**2, t, {i})"),
                             ("t", "Sup({c}*expit(t)*expit(-2*t) + 1/cosh(t), t, {i})")],
    "cancel": [("x", "abs({p}/(1 + x**2) - x**2/(1 + x**2)**2)"),
               ("x", "abs(x**2/(p + x**2) - 1)*{e}"), ("x", "abs(a/{m} - a*b**2/{m})"),
               ("x", "abs(a/(k + 2 + x**2) - a/(1 + x**2)) + {e}"),
               ("x", "abs(1/sqrt(p + x**2) - x**2/(p + x**2)**(3/2))*{c}")],
    "distribute": [("x", "{c}*{q}*{e}"), ("x", "{q}*{m}")],
    "as_integral": [("X", "E({n})"), ("X", "E(({q} - E(X))**2)"), ("XY", "E({n})")],
    "as_expectation": [("t", "Int({n}*exp(-t**2), t, {i})")],
    "shrink": [("t", "-Int({n}*exp(-t**2), t, {i})")],
    "change_variable": [("t", "Int({n}*exp(-t**2), t, {i})"), ("t", "Sup({n}, t, {i})")],
}  # fmt: skip
# How often a rule is tried first, relative to 1. A rule that refuses most inputs has more.
RULE_WEIGHTS = dict.fromkeys(RULE_TEMPLATES, 1) | {
    "fkg": 3, "declared_range": 2, "unclip": 2, "cancel": 2, "drop_indicator": 2, "markov": 2,
    "exponential_variable": 2, "convexity": 2, "critical_points": 2, "split_root": 1.5,
    "jensen": 2.5, "gaussian_bound": 2, "termwise": 1.5, "shrink": 1.5, "integrate": 1.5,
    "supremum": 1.5, "change_variable": 1.5, "tonelli": 1.5, "widen": 1.2, "split_max": 1.2,
}  # fmt: skip
# Cases from this number on try only the rules that the earlier cases seldom reach.
FIRST_SUPPLEMENTARY_CASE = 20_000
SUPPLEMENTARY_TEMPLATES = {
    "unclip": [("X", "E(abs(max(-1, x + {q}) - x))"), ("X", "E(abs(min(3, {e}) - x))"),
               ("X", "E(abs(x - max(-1 - k, {e})))"),
               ("X", "E(max(exp(x/4), exp(max(-1, {q})/4)))")],
    **{name: RULE_TEMPLATES[name] for name in ("derivative_range", "distribute", "drop_indicator")},
}  # fmt: skip
CONTEXTS = ["{}"] * 5 + ["-({})", "a*({})", "exp(-({})/9)", "1/(1 + abs({}))", "x*({})"]
MAPS = [
    "{c}*x/2 + X", "{c}*x*X/2 + Y", "{m}*{c} + X", "abs(x)*{c}/2 + X", "max(x/2 + X - {p}, 0)",
    "sqrt({p} + x**2/4)*X", "x/2 + {c}*tanh(x)/4 + X", "(x + X)/({p} + 1 + Y**2)", "{e}/4 + X",
    "(x/2 if x > 0 else -{c}*x/3) + X",
]  # fmt: skip
# Names that symbounds generates, and names of other symbols.
CLASHING_NAMES = ["t", "u", "y", "x", "r", "n", "C", "A", "a", "p", "t_1"]


def expand_template(template, variables, generator, depth=2):
    """Replace each field of `template` by a random production."""

    def expand_field(match):
        kind = match[1]
        if kind == "v":
            return generator.choice(variables)
        choice = LEAVES[kind] if depth <= 0 and kind in LEAVES else None
        text = expand_template(
            choice or generator.choice(PRODUCTIONS[kind]), variables, generator, depth - 1
        )
        return text if kind == "i" else f"({text})"

    return re.sub(r"\{([a-z])\}", expand_field, template)


def draw_noise(generator):
    """Return the distributions of X and Y. The families with most rules are drawn most often."""
    families = [*DISTRIBUTIONS, *["Normal", "Gamma", "Uniform"] * 2]
    return {name: generator.choice(DISTRIBUTIONS[generator.choice(families)]) for name in "XY"}


def draw_extreme_constant(generator):
    return generator.choice(EXTREME_FORMS).format(generator.choice(EXTREME_CONSTANTS))


def draw_values(generator, is_extreme=False):
    values = {name: Fraction(generator.choice(v)) for name, v in PARAMETER_VALUES.items()}
    return values | ({"b": Fraction(generator.choice(EXTREME_VALUES))} if is_extreme else {})


def draw_point(generator, interval):
    """Return a point of an entry of RANGES, which includes its finite endpoints."""
    low, high = (float(end.replace("oo", "inf")) for end in interval.split(","))
    points = map(Fraction, ["-20", "-1", "-1/3", "0", "1/4", "1", "3/2", "2", "3", "25"])
    return generator.choice([point for point in points if low <= point <= high])
