"""A grammar of chains. Chain k is a pure function of k."""

import math
import random
from collections.abc import Callable

from scipy import stats

from tools.soundness.case import Case, Noise

LINE = ("(-oo, oo)",)
POSITIVE, NONNEGATIVE = ("(0, oo)",), ("[0, oo)",)
OPEN, CLOSED = ("(0, 1)",), ("[0, 1]",)
HALF_LINES, UNIT_INTERVALS = POSITIVE + NONNEGATIVE, (*OPEN, *CLOSED, "[0, 1)", "(0, 1]")
AFFINE_TRANSFORMS = [
    (0, 0.001),
    (0, 1000),
    (1000, 1),
    (1000, 50),
    (0.001, 0.0001),
    (-3, 2),
    (0, -1),
    (5, -10),
]
# Chains from this number on also use the special functions and the further distributions.
FIRST_EXTENDED_CHAIN = 2000


class ChainGenerator(random.Random):
    """Draws numbers and noises. A method that adds a noise records it and returns its name."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.noises: list[Noise] = []
        self.is_extended = seed >= FIRST_EXTENDED_CHAIN

    def draw_uniform(self, low: float, high: float) -> float:
        return round(self.uniform(low, high), 2) or 0.01

    def draw_log_uniform(self, low: float, high: float) -> float:
        """Return a log-uniform number with two significant digits."""
        return float(f"{math.exp(self.uniform(math.log(low), math.log(high))):.2g}")

    def call_one_of(self, *options: Callable[[], str]) -> str:
        return self.choice(options)()

    def add_noise(self, text: str, scipy: object, atoms: tuple = ()) -> str:
        self.noises.append(Noise(text, scipy, atoms))
        return f"Z{len(self.noises)}"

    def add_normal(self, mean: float = 0, sd: float = 1) -> str:
        return self.add_noise(f"Normal({mean}, {sd})", stats.norm(mean, sd))

    def add_uniform(self, low: float, high: float) -> str:
        return self.add_noise(f"Uniform({low}, {high})", stats.uniform(low, high - low))

    def add_gamma(self, shape: float, rate: float) -> str:
        return self.add_noise(f"Gamma({shape}, rate={rate})", stats.gamma(shape, scale=1 / rate))

    def add_lognormal(self, mean: float, sd: float) -> str:
        return self.add_noise(f"LogNormal({mean}, {sd})", stats.lognorm(sd, scale=math.exp(mean)))

    def add_cauchy(self, scale: float) -> str:
        return self.add_noise(f"Cauchy(0, {scale})", stats.cauchy(0, scale))

    def add_bernoulli(self) -> str:
        p = self.draw_uniform(0.1, 0.9)
        return self.add_noise(f"Bernoulli({p})", None, ((0, 1 - p), (1, p)))

    def add_choice(self, low: float, high: float) -> str:
        values = sorted({self.draw_uniform(low, high) for _ in range(self.randint(2, 4))} | {high})
        weights = [self.randint(1, 4) for _ in values]
        atoms = tuple((v, w / sum(weights)) for v, w in zip(values, weights, strict=True))
        return self.add_noise(f"Choice({values}, {weights})", None, atoms)

    def add_truncated_normal(self, low: float, high: float) -> str:
        mean, sd = self.draw_uniform(-1, 1), self.draw_log_uniform(0.3, 2)
        frozen = stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd)
        return self.add_noise(f"TruncatedNormal({mean}, {sd}, {low}, {high})", frozen)

    def add_count(self) -> str:
        """Add a Poisson or binomial noise. Its atoms omit a probability below 10⁻¹⁴."""
        rate, n, p = self.draw_log_uniform(0.3, 3), self.randint(2, 12), self.draw_uniform(0.1, 0.6)
        text, frozen = f"Binomial({n}, {p})", stats.binom(n, p)
        if self.random() < 0.5:
            text, frozen = f"Poisson({rate})", stats.poisson(rate)
        values = range(int(frozen.isf(1e-14)) + 1)
        return self.add_noise(text, None, tuple((k, float(frozen.pmf(k))) for k in values))

    def should_extend(self) -> bool:
        return self.is_extended and self.random() < 0.6

    def add_real(self) -> str:
        if self.should_extend():
            scale = self.draw_log_uniform(0.2, 2)
            return self.call_one_of(
                lambda: self.add_noise(f"Logistic(0, {scale})", stats.logistic(0, scale)),
                lambda: self.add_truncated_normal(-scale, 2 * scale),
                lambda: f"({self.add_count()} - 1)",
                lambda: f"sinh({self.add_normal(0, 0.5)})",
            )
        s, df = self.draw_log_uniform(0.2, 3), self.choice([1.5, 2.5, 3, 4, 5, 8, 20])
        return self.call_one_of(
            *[self.add_normal] * 3,
            *[lambda: self.add_normal(self.draw_uniform(-1, 1), s)] * 3,
            *[lambda: self.add_uniform(-s, s)] * 2,
            *[lambda: self.add_noise(f"Laplace(0, {s})", stats.laplace(0, s))] * 2,
            *[lambda: self.add_noise(f"StudentT({df})", stats.t(df))] * 2,
            lambda: self.add_choice(-s, s),
            lambda: f"(2*{self.add_bernoulli()} - 1)",
            lambda: f"({self.add_positive()} - 1)",
            lambda: self.add_cauchy(s) if self.random() < 0.4 else self.add_normal(),
        )

    def add_positive(self) -> str:
        """Add a positive noise with a mean of order 1."""
        if self.should_extend():
            shape, scale = self.draw_log_uniform(0.7, 4), self.draw_log_uniform(0.4, 1.5)
            index = round(shape + 1, 2)
            return self.call_one_of(
                lambda: self.add_noise(
                    f"Weibull({shape}, {scale})", stats.weibull_min(shape, 0, scale)
                ),
                lambda: self.add_noise(f"Pareto({index}, {scale})", stats.pareto(index, 0, scale)),
                lambda: self.add_truncated_normal(0.1, 3),
                lambda: f"(1 + {self.add_count()})/3",
            )
        k, m, df = self.draw_log_uniform(0.5, 12), self.draw_log_uniform(0.5, 2), self.randint(1, 6)
        a = round(k + 1, 2)
        return self.call_one_of(
            lambda: self.add_gamma(k, round(k / m, 2)),
            lambda: self.add_noise(f"Gamma({k}, scale={m})", stats.gamma(k, scale=m)) + f"/{k}",
            *[lambda: self.add_noise(f"Exponential({m})", stats.expon(scale=1 / m))] * 2,
            *[lambda: self.add_lognormal(self.draw_uniform(-0.5, 0.3), self.draw_uniform(0.1, 1))]
            * 2,
            lambda: self.add_noise(f"ChiSquared({df})", stats.chi2(df)) + f"/{df}",
            lambda: self.add_noise(f"InverseGamma({a}, {k})", stats.invgamma(a, scale=k)),
            lambda: self.add_uniform(self.choice([0, 0.2, 0.5]), 2 * m),
            lambda: self.add_choice(0.1, 2 * m),
        )

    def add_fraction(self) -> str:
        """Add a noise in (0, 1)."""
        if self.should_extend():
            return self.call_one_of(
                lambda: self.add_truncated_normal(0.05, 0.95),
                lambda: f"{self.choice(['expit', 'Phi'])}({self.add_normal(0.3, 0.7)})",
            )
        a, b = self.draw_log_uniform(0.5, 8), self.draw_log_uniform(0.5, 8)
        return self.call_one_of(
            *[lambda: self.add_noise(f"Beta({a}, {b})", stats.beta(a, b))] * 3,
            lambda: self.add_uniform(0, 1),
            lambda: self.add_uniform(self.draw_uniform(0.05, 0.45), self.draw_uniform(0.5, 1)),
            lambda: self.add_choice(0.05, 0.9),
        )


Family = Callable[[ChainGenerator, str], str]
FAMILIES: dict[str, tuple[Family, tuple[str, ...]]] = {}
EXTENDED_FAMILIES: dict[str, tuple[Family, tuple[str, ...]]] = {}


def register_family(
    domains: tuple[str, ...], registry: dict = FAMILIES
) -> Callable[[Family], Family]:
    """Register a family of maps, each of which maps each of `domains` into itself."""

    def register(family: Family) -> Family:
        registry[family.__name__.removeprefix("generate_")] = family, domains
        return family

    return register


@register_family(LINE)
def generate_linear(g: ChainGenerator, y: str) -> str:
    extra = g.call_one_of(
        lambda: "", lambda: f" + {g.draw_uniform(-2, 2)}", lambda: f" + {g.add_real()}"
    )
    return f"{g.draw_uniform(-1.1, 1.1)}*{y} + {g.add_real()}{extra}"


@register_family(LINE)
def generate_threshold(g: ChainGenerator, y: str) -> str:
    a, b, c = g.draw_uniform(-1.2, 1.05), g.draw_uniform(-1.2, 1.05), g.draw_uniform(-1, 1)
    piecewise_linear = [
        f"{a}*max({y}, 0) + {b}*min({y}, 0)",
        f"{a}*abs({y} - {c})",
        f"max({a}*{y}, {b}*{y} + {c})",
        f"{g.draw_uniform(-2, 2)}*min(1, max(-1, {y})) + {g.draw_uniform(-0.6, 0.6)}*{y}",
    ]
    return f"{g.choice(piecewise_linear)} + {g.add_real()}"


@register_family(LINE)
def generate_sine(g: ChainGenerator, y: str) -> str:
    periodic = (
        f"{g.draw_uniform(-1.4, 1.4)}*{g.choice(['sin', 'cos'])}({g.draw_log_uniform(0.5, 2)}*{y})"
    )
    return f"{g.choice(['', f'{g.draw_uniform(-0.8, 0.8)}*{y} + '])}{periodic} + {g.add_real()}"


@register_family(LINE)
def generate_saturating(g: ChainGenerator, y: str) -> str:
    link, a, b = (
        g.choice(["tanh", "tanh", "atan"]),
        g.draw_uniform(-2, 2),
        g.draw_log_uniform(0.4, 2),
    )
    return g.call_one_of(
        lambda: f"{a}*{link}({b}*{y}) + {g.add_real()}",
        lambda: f"{g.draw_uniform(-0.8, 0.8)}*{y} + {a}*{link}({y}) + {g.add_real()}",
        lambda: f"{a}*{link}({b}*{y} + {g.add_real()})",
        lambda: f"({g.draw_uniform(-0.8, 0.8)} + {a}*exp(-{b}*{y}^2))*{y} + {g.add_real()}",
    )


@register_family(LINE)
def generate_arch(g: ChainGenerator, y: str) -> str:
    a, b = g.draw_log_uniform(0.1, 2), g.draw_log_uniform(0.05, 1.5)
    volatility = g.choice([f"sqrt({a} + {b}*{y}^2)"] * 2 + [f"({a} + {b}*abs({y}))"])
    return f"{g.choice(['', f'{g.draw_uniform(-0.8, 0.8)}*{y} + '])}{volatility}*{g.add_real()}"


@register_family(LINE)
def generate_coefficients(g: ChainGenerator, y: str) -> str:
    coefficient = g.call_one_of(
        lambda: f"({g.draw_uniform(-0.8, 0.8)} + {g.draw_uniform(0.1, 0.7)}*{g.add_real()})",
        lambda: f"{g.draw_uniform(-1, 1)}*{g.add_positive()}",
        lambda: f"{g.draw_uniform(0.3, 1.6)}*{g.add_bernoulli()}",
        g.add_fraction,
    )
    return f"{coefficient}*{y} + {g.add_real()}"


@register_family(LINE)
def generate_langevin(g: ChainGenerator, y: str) -> str:
    h, a = g.draw_log_uniform(0.08, 1), g.draw_log_uniform(0.3, 3)
    gradients = [
        f"{y} + {a}*tanh({y})",
        f"{y} - {a}*tanh({a}*{y})",
        f"{y} + {a}/(1 + exp(-{y})) - 1",
        f"{y} + {a}*sin({y})",
        f"{a}*{y}/sqrt(1 + {y}^2)",
        f"{y}/2 + {a}*{y}/(1 + {y}^2)",
        f"{y}^3 - {y}",
        f"{y}^3/(1 + {h}*abs({y})^3)",
    ]
    return f"{y} - {h}*({g.choice(gradients)}) + sqrt(2*{h})*{g.add_normal()}"


@register_family(LINE)
def generate_sums(g: ChainGenerator, y: str) -> str:
    def generate_term(depth: int) -> str:
        t = (
            f"({generate_term(depth - 1)} + {g.draw_uniform(-1, 1)})"
            if depth and g.random() < 0.35
            else y
        )
        if g.random() < 0.15:
            t = f"({t} + {g.add_real()})"
        templates = (
            "{t} {t} abs({t}) max({t},0) sin({t}) cos({t}) tanh({t}) atan({t}) sqrt(1+{t}^2)"
        )
        templates += " log(1+{t}^2) exp(-{t}^2) {t}/(1+abs({t})) 1/(1+{t}^2) log(1+exp({t}))"
        factor = f"*{g.add_fraction()}" if g.random() < 0.15 else ""
        return f"{g.draw_uniform(-0.9, 0.9)}{factor}*{g.choice(templates.split()).format(t=t)}"

    return " + ".join([*(generate_term(2) for _ in range(g.randint(2, 3))), g.add_real()])


@register_family(LINE)
def generate_gibbs_mean(g: ChainGenerator, y: str) -> str:
    """A precision given the mean, then the mean given the precision."""
    k, c = g.draw_log_uniform(1, 10), g.draw_uniform(-2, 2)
    precision = f"({g.add_gamma(k, 1)}/({g.draw_log_uniform(0.5, 5)} + ({y} - {c})^2/2))"
    total = f"({precision} + {g.draw_log_uniform(0.1, 2)})"
    return f"{c}*{precision}/{total} + {g.add_normal()}/sqrt{total}"


@register_family(POSITIVE)
def generate_gibbs_precision(g: ChainGenerator, y: str) -> str:
    gamma, a, b = (
        g.add_gamma(g.draw_log_uniform(1, 10), 1),
        g.draw_log_uniform(0.3, 6),
        g.draw_log_uniform(0.3, 3),
    )
    return g.call_one_of(
        lambda: f"{gamma}/({a} + {g.add_normal()}^2/(2*{y}))",
        lambda: (
            f"{gamma}/({a} + ({g.draw_uniform(-2, 2)}/(1 + {y})"
            f" + {g.add_normal()}/sqrt({b} + {y}))^2/2)"
        ),
        lambda: f"{gamma}/({a} + {g.add_gamma(g.draw_log_uniform(1, 10), 1)}/({b} + {y}))",
        lambda: f"({a} + {b}*{y}*{g.add_normal()}^2)/{gamma}",
    )


@register_family(POSITIVE)
def generate_ricker(g: ChainGenerator, y: str) -> str:
    r = g.draw_uniform(0.3, 2.6)
    return g.call_one_of(
        lambda: f"{y}*exp({r}*(1 - {y}) + {g.add_normal(0, g.draw_uniform(0.05, 0.6))})",
        lambda: f"{g.draw_uniform(1.2, 8)}*{y}*exp(-{y})*{g.add_positive()}",
        lambda: f"{y}*exp({r}*(1 - {y})) + {g.draw_log_uniform(0.1, 1)}*{g.add_positive()}",
    )


@register_family(HALF_LINES)
def generate_beverton_holt(g: ChainGenerator, y: str) -> str:
    denominator = g.choice(
        [f"(1 + {y})"] * 2 + [f"(1 + {y})^{g.draw_uniform(1, 3)}", f"(1 + {y}^2)"]
    )
    immigration = g.call_one_of(
        lambda: "", lambda: f" + {g.draw_log_uniform(0.1, 1)}*{g.add_positive()}"
    )
    return f"{g.draw_log_uniform(0.7, 6)}*{g.add_positive()}*{y}/{denominator}{immigration}"


@register_family(POSITIVE)
def generate_growth(g: ChainGenerator, y: str) -> str:
    return g.call_one_of(
        lambda: f"{y}^({g.draw_uniform(-0.9, 0.95)})*{g.add_positive()}",
        lambda: (
            f"{g.draw_uniform(0.1, 0.9)}*{y} + {y}^{g.draw_uniform(0.2, 0.7)}*{g.add_positive()}"
        ),
        lambda: f"{g.add_positive()} + {g.draw_log_uniform(0.3, 2)}/{y}",
    )


@register_family(HALF_LINES)
def generate_volatility(g: ChainGenerator, y: str) -> str:
    a, b = g.draw_log_uniform(0.05, 2), g.draw_uniform(0.1, 0.9)
    return g.call_one_of(
        lambda: f"{a} + ({b} + {g.draw_log_uniform(0.03, 0.4)}*{g.add_real()}^2)*{y}",
        lambda: f"({a} + {b}*{y})*{g.add_positive()}",
        lambda: f"{g.add_fraction()}*({y} + {g.add_positive()})",
        lambda: f"sqrt({a} + {y})*{g.add_positive()}",
        lambda: f"log(1 + {y}) + {g.add_positive()}",
    )


@register_family(NONNEGATIVE)
def generate_queue(g: ChainGenerator, y: str) -> str:
    gap = g.draw_uniform(1, 4)
    return g.call_one_of(
        lambda: f"max(0, {y} + {g.add_positive()} - {gap}*{g.add_positive()})",
        lambda: f"max(0, {y} + {g.add_positive()} - {gap})",
        lambda: f"max(0, {y} - {gap}) + {g.add_positive()}",
        lambda: (
            f"max(0, {g.draw_uniform(0.3, 1)}*{y} + {g.add_real()} - {g.draw_uniform(0.2, 1.5)})"
        ),
        lambda: f"abs({g.draw_uniform(0.2, 1)}*{y} + {g.add_real()})",
        lambda: f"max({g.draw_uniform(0.2, 1)}*{y}, {g.add_positive()})",
    )


@register_family(CLOSED)
def generate_dam(g: ChainGenerator, y: str) -> str:
    inflow, release = (
        f"{g.draw_log_uniform(0.08, 0.6)}*{g.add_positive()}",
        g.draw_uniform(0.1, 0.7),
    )
    return g.call_one_of(
        lambda: f"min(1, (1 - {release})*{y} + {inflow})",
        lambda: f"max(0, min(1, {y} + {inflow}) - {release})",
        lambda: f"min(1, max(0, {y} + {inflow} - {release}*{g.add_positive()}))",
    )


@register_family(OPEN + CLOSED)
def generate_logistic(g: ChainGenerator, y: str) -> str:
    return g.call_one_of(
        lambda: f"4*{g.add_fraction()}*{y}*(1 - {y})",
        lambda: f"{g.add_uniform(g.draw_uniform(0.8, 2.2), g.draw_uniform(2.3, 4))}*{y}*(1 - {y})",
        lambda: f"2*{g.add_fraction()}*min({y}, 1 - {y})",
        lambda: f"{g.add_fraction()}*sin(pi*{y})",
    )


@register_family(UNIT_INTERVALS)
def generate_mixing(g: ChainGenerator, y: str) -> str:
    w, a = g.add_fraction(), g.draw_uniform(0.1, 0.95)
    return g.call_one_of(
        lambda: f"{a}*{y} + (1 - {a})*{w}",
        lambda: f"{w}*{y} + (1 - {w})*{g.add_fraction()}",
        lambda: f"{a}*{y}^2 + (1 - {a})*{w}",
        lambda: f"{w}/(1 + {g.draw_log_uniform(0.3, 5)}*{y})",
        lambda: f"{a}*tan(pi*{y}/4) + (1 - {a})*{w}",
    )


@register_family(OPEN + CLOSED)
def generate_stick(g: ChainGenerator, y: str) -> str:
    w = g.add_fraction()
    return f"{w}*{y} + (1 - {w})*{g.add_bernoulli()}"


@register_family(UNIT_INTERVALS)
def generate_sigmoid(g: ChainGenerator, y: str) -> str:
    return f"1/(1 + exp({g.draw_uniform(-6, 6)}*({y} - {g.draw_uniform(0, 1)}) + {g.add_real()}))"


@register_family(LINE, EXTENDED_FAMILIES)
def generate_special_link(g: ChainGenerator, y: str) -> str:
    link = g.choice(["expit({})", "erf({})", "Phi({})", "1/cosh({})", "log1p(({})^2)"])
    argument = f"{g.draw_log_uniform(0.4, 2)}*{y} + {g.draw_uniform(-1, 1)}"
    slope, amplitude = g.draw_uniform(-0.7, 0.7), g.draw_uniform(-1.5, 1.5)
    return f"{slope}*{y} + {amplitude}*{link.format(argument)} + {g.add_real()}"


@register_family(LINE, EXTENDED_FAMILIES)
def generate_conditional(g: ChainGenerator, y: str) -> str:
    a, b, c = g.draw_uniform(-1.1, 1.05), g.draw_uniform(-1.1, 1.05), g.draw_uniform(-1, 1)
    return g.call_one_of(
        lambda: f"({a}*({y} - {c}) if {y} > {c} else {b}*({y} - {c})) + {g.add_real()}",
        lambda: f"({a}*{y} if {y} > 0 else {b}*tanh({y})) + {g.add_real()}",
        lambda: f"({a}*{y} if {g.add_normal()} > {c} else {b}*{y} + 1) + {g.add_real()}",
        lambda: f"{a}*{y} + ({(z := g.add_normal())} if {z} > {c} else 2*{z} - 2)",
    )


@register_family(HALF_LINES, EXTENDED_FAMILIES)
def generate_logarithmic(g: ChainGenerator, y: str) -> str:
    return f"{g.draw_log_uniform(0.3, 2)}*log1p({y}*{g.add_positive()}) + {g.add_positive()}"


@register_family(UNIT_INTERVALS, EXTENDED_FAMILIES)
def generate_unit_link(g: ChainGenerator, y: str) -> str:
    a = g.draw_uniform(0.1, 0.8)
    return g.call_one_of(
        lambda: (
            f"{g.choice(['expit', 'Phi'])}({g.draw_uniform(-3, 3)}*({y} - 0.5) + {g.add_real()})"
        ),
        lambda: f"{a}*sinh({y})/1.2 + (1 - {a})*{g.add_fraction()}",
        lambda: f"{a}*cosh({y})/1.6 + (1 - {a})*{g.add_fraction()}",
    )


def _generate_violation(g: ChainGenerator) -> tuple[str, str, str]:
    """Return a violated hypothesis, a domain, and a map that would otherwise contract."""
    a, b, c = g.draw_uniform(0.1, 0.8), g.draw_uniform(-3, 3), g.draw_log_uniform(1e-4, 0.5)
    options = [
        lambda: ("jump", *LINE, f"{a}*y + {c}*sign(y - {b}) + {g.add_real()}"),
        lambda: ("jump", *LINE, f"{a}*y + {c}*sign(y + {g.add_normal()}) + {g.add_normal()}"),
        lambda: ("pole", *LINE, f"{a}*y + {c}/(y - {b}) + {g.add_real()}"),
        lambda: ("pole", *LINE, f"{a}*y + {c}*tan(y) + {g.add_real()}"),
        lambda: ("escape", g.choice(HALF_LINES), f"{a}*y + {g.add_normal(g.draw_uniform(2, 12))}"),
        lambda: (
            "escape",
            g.choice(UNIT_INTERVALS),
            f"{a}*y + (1 + {c} - {a})*{g.add_uniform(0, 1)}",
        ),
        lambda: ("no mean", *LINE, f"{a}*y + {g.add_cauchy(c)}"),
        lambda: ("no mean", *LINE, f"{a}*y + {g.add_normal()} + {g.add_cauchy(c)}"),
    ]
    if g.is_extended:
        options += [
            lambda: ("jump", *LINE, f"({a}*y if y > {b} else {a}*y + {c}) + {g.add_real()}"),
            lambda: (
                "jump",
                *LINE,
                f"({a}*y if y > {g.add_normal()} else {a}*y + {c}) + {g.add_real()}",
            ),
            lambda: (
                "escape",
                *CLOSED,
                f"{a}*y + {c}*{g.add_noise('Poisson(1)', None, ((0, 1.0),))}",
            ),
        ]
    return g.choice(options)()


def _generate_state(g: ChainGenerator, domain: str) -> float:
    if domain[0] == "[" and g.random() < 0.25:
        return 0
    if domain in UNIT_INTERVALS:
        return g.draw_uniform(0.01, 0.99)
    return g.draw_log_uniform(0.05, 20) * (g.choice([-1, 1]) if domain in LINE else 1)


def generate_case(number: int) -> Case:
    g, violation = ChainGenerator(number), None
    kind, families = g.random(), FAMILIES | (EXTENDED_FAMILIES if g.is_extended else {})
    if kind < 0.06:
        violation, domain, *steps = _generate_violation(g)
        names = [violation]
    else:
        names = [g.choice(list(EXTENDED_FAMILIES if g.should_extend() else FAMILIES))]
        domain = g.choice(families[names[0]][1])
        if kind > 0.85:
            names.append(g.choice([n for n, (_, domains) in families.items() if domain in domains]))
        for attempt in range(1000):  # until there are at most three noises, and few atoms
            g.noises.clear()
            if attempt == 20:
                names = names[:1]
            steps = [families[name][0](g, y) for name, y in zip(names, "yu", strict=False)]
            if len(g.noises) <= 3 and math.prod(len(z.atoms) or 1 for z in g.noises) <= 200:
                break
    start, other = _generate_state(g, domain), _generate_state(g, domain)
    against = other if g.random() < 0.15 and other != start and violation != "no mean" else None
    transform = g.choice(AFFINE_TRANSFORMS) if g.random() < 0.3 else (0, 1)
    family = " then ".join(names)
    return Case(
        number, family, domain, tuple(steps), tuple(g.noises), start, against, *transform, violation
    )
