"""Documents for proved bounds."""

from collections.abc import Collection, Mapping

import sympy as sp

from symbounds.certify.bound import Bound
from symbounds.certify.result import DISTANCES, Distance, Drift
from symbounds.chain.kernel import Kernel
from symbounds.derive.names import make_step_symbol, make_unused_symbol
from symbounds.errors import list_causes
from symbounds.reasons import FailureReason
from symbounds.report.chain_document import describe_comparison, make_point
from symbounds.report.decimals import (
    format_interval_endpoints,
    format_lower_bound,
    format_rate,
    format_upper_bound,
)
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Items,
    Line,
    Math,
    Piece,
    Table,
    Theorem,
    join_lines,
    make_decimal,
    make_paragraph,
    make_sentence,
    make_upper_bound,
    make_value,
)
from symbounds.report.step_document import (
    MAX_SHOWN_ENTRIES,
    build_kernel_document,
    get_kernel_symbols,
)

_SUBSCRIPTS = {"wasserstein": "W", "total_variation": "TV"}
_MAX_SAMPLED_ROWS = 12


def build_bound_summary(bound: Bound) -> list[Block]:
    """Return the chain, a table of the proved bounds, and how they were proved."""
    blocks, n = build_kernel_document(bound.chain), _make_step_symbol(bound.chain)
    if bound.distances:
        header: list[Piece] = [
            "distance",
            Math("bound for all # ≥ 1", r"\text{bound for all } # \ge 1", (n,)),
            Math("steps to #", r"\text{steps to }#", (make_value(bound.tolerance),)),
        ]
        rows = [
            [DISTANCES[key], _make_geometric_bound(distance, n) or "–", _describe_steps(distance)]
            for key, distance in bound.distances.items()
        ]
        comparison = describe_comparison(bound.chain, bound.start, bound.against)
        blocks += [make_paragraph("Proved, ", *comparison, ":"), Table(header, rows)]
    has_lower_bounds = any(any(distance.floor_by_step) for distance in bound.distances.values())
    return [*blocks, *_build_details(bound, "φ"), *(_build_step_table(bound) * has_lower_bounds)]


def build_bound_article(bound: Bound) -> list[Block]:
    """Return the content of `build_bound_summary` with the bounds as a proposition."""
    proposition = build_bound_proposition(bound) if bound.distances else []
    chain = build_kernel_document(bound.chain)
    return [*chain, *proposition, *_build_details(bound), *_build_step_table(bound)]


def build_bound_proposition(bound: Bound) -> list[Block]:
    if not bound.distances:
        return _build_details(bound)
    n = _make_step_symbol(bound.chain)
    P, pi = (_make_symbol(name, bound.chain) for name in ("P", "pi"))

    def make_distribution(start: sp.Expr) -> Math:
        return Math("#^#(#, ·)", r"#^{#}(#, \cdot)", (P, n, make_point(start)))

    distributions = (
        make_distribution(bound.start),
        pi if bound.against is None else make_distribution(bound.against),
    )
    rows, sentences = [], []
    for key, distance in bound.distances.items():
        if geometric := _make_geometric_bound(distance, n):
            name = _SUBSCRIPTS[key]
            left = Math(f"d_{name}(#, #)", rf"d_{{\mathrm{{{name}}}}}(#, #)", distributions)
            rows.append(Equation(left, "≤", geometric))
        sentences += [f"The {DISTANCES[key]} distance is below ", make_value(bound.tolerance)]
        sentences += [" for all ", sp.Ge(n, distance.steps)]
        if (min_steps := distance.steps_floor or 1) > 1:
            sentences += [", and for no ", sp.Lt(n, min_steps)]
        sentences.append(". ")
    limit = [" and ", pi, " its limit law"] if bound.against is None else []
    opening = ["Let ", P, " be the kernel of this chain", *limit, "."]
    if bound.wasserstein and bound.problem.is_vector:
        opening.append(" Lengths are Euclidean.")
    if not rows:
        comparison = describe_comparison(bound.chain, bound.start, bound.against)
        return [Theorem([make_paragraph("Measure distances ", *comparison, ". ", *sentences)])]
    quantifier = make_paragraph(*opening, " For all ", sp.Ge(n, 1), ",")
    return [Theorem([quantifier, Equations(rows), make_paragraph(*sentences)])]


def build_bounds_table(cases: Mapping[str, Bound]) -> list[Block]:
    header: list[Piece] = ["case", "Wasserstein", "steps", "total variation", "steps"]
    n, rows = _make_step_symbol(*(bound.chain for bound in cases.values())), []
    for case, bound in cases.items():
        row: list[Piece] = [case]
        for distance in bound.wasserstein, bound.total_variation:
            if distance:
                row += [_make_geometric_bound(distance, n) or "–", _make_step_range(distance)]
            else:
                row += ["not proved", "–"]
        rows.append(row)
    if len({bound.tolerance for bound in cases.values()}) > 1:
        header.append("tolerance")
        for row, bound in zip(rows, cases.values(), strict=True):
            row.append(make_value(bound.tolerance))
    return [Table(header, rows)]


def list_bound_macros(bound: Bound) -> dict[str, Line]:
    """Return the content of each LaTeX macro, by name."""
    decimals: dict[str, str | int] = {}
    for key, distance in bound.distances.items():
        if distance.rate is not None and distance.constant is not None:
            decimals[f"{key}_rate"] = format_rate(distance.rate)
            decimals[f"{key}_constant"] = format_upper_bound(distance.constant)
        decimals[f"{key}_steps"] = distance.steps
        if distance.steps_floor is not None:
            decimals[f"{key}_steps_floor"] = distance.steps_floor
    if bound.drift:
        decimals["drift_rate"] = format_rate(bound.drift.rate)
    if bound.rate_floor is not None:
        decimals["rate_floor"] = format_lower_bound(bound.rate_floor)
    if bound.proved.mean:
        decimals["mean_lower"], decimals["mean_upper"] = format_interval_endpoints(
            *bound.proved.mean
        )
    macros: dict[str, Line] = {"tolerance": [make_value(bound.tolerance)]}
    return macros | {name: [make_decimal(decimal)] for name, decimal in decimals.items()}


def _make_symbol(name: str, chain: Kernel) -> sp.Symbol:
    return make_unused_symbol(name, get_kernel_symbols(chain))


def _make_step_symbol(*chains: Kernel) -> sp.Symbol:
    return make_step_symbol(s for chain in chains for s in get_kernel_symbols(chain))


def _make_geometric_bound(distance: Distance, n: sp.Symbol) -> Math | None:
    if distance.rate is None or distance.constant is None:
        return None
    constant, rate = format_upper_bound(distance.constant), format_rate(distance.rate)
    base, exponent = "(#)" if "e" in rate else "#", "#" if len(n.name) == 1 else "{#}"
    operands = (make_decimal(constant), make_decimal(rate), n)
    return Math(f"# · {base}^#", rf"# \cdot {base}^{exponent}", operands)


def _describe_steps(distance: Distance) -> str:
    if distance.steps in (1, distance.steps_floor):
        return "1" if distance.steps == 1 else f"exactly {distance.steps}"
    if (distance.steps_floor or 1) > 1:
        return f"at least {distance.steps_floor}, at most {distance.steps}"
    return f"at most {distance.steps}"


def _make_step_range(distance: Distance) -> Piece:
    if distance.steps in (1, distance.steps_floor):
        return str(distance.steps)
    if (distance.steps_floor or 1) > 1:
        return f"{distance.steps_floor}–{distance.steps}"
    return make_upper_bound(str(distance.steps))


def _make_interval(low: str, high: str) -> Math:
    return Math("[#, #]", r"[#,\, #]", (make_decimal(low), make_decimal(high)))


def _explain_failure(status: str, reason: FailureReason | None) -> list[Block]:
    """Return `status` with its cause as a sentence, or with several causes as a list."""
    causes = list_causes(reason) if reason else []
    texts = [str(cause).removeprefix(f"{status.lower()}: ") for cause in causes]
    if len(texts) <= 1:
        return [make_paragraph(*make_sentence(": ".join((status, *texts))))]
    return [make_paragraph(f"{status}:"), Items(list(map(make_sentence, texts)))]


def _build_details(bound: Bound, phi_name: str = "phi") -> list[Block]:
    blocks: list[Block] = []
    if missing := [name for key, name in DISTANCES.items() if key not in bound.distances]:
        status = f"No {missing[0].replace(' ', '-')} bound" if bound.distances else "Not proved"
        blocks += _explain_failure(status, bound.proved.reason)
    lines: list[Line] = [
        make_sentence(f"{DISTANCES[key].capitalize()}: {distance.theorem}")
        for key, distance in bound.distances.items()
    ]
    if bound.drift:
        lines.append(_describe_drift(bound.drift, _make_symbol(phi_name, bound.chain)))
    if bound.rate_floor:
        subject = "exists: none has" if bound.rate_floor >= 1 else "has"
        min_rate = make_decimal(format_lower_bound(bound.rate_floor))
        lines.append([f"No drift function {subject} a rate below ", min_rate, "."])
    if bound.proved.mean:
        interval = _make_interval(*format_interval_endpoints(*bound.proved.mean))
        lines.append(["The stationary mean lies in ", interval, "."])
    if bound.proved.coordinate_means:
        lines.append(_describe_coordinate_means(bound))
    if bound.wasserstein and bound.problem.is_vector:
        lines.append(["The Wasserstein distance is that of the Euclidean norm."])
    lines += map(make_sentence, bound.notes)
    if lines and blocks and isinstance(blocks[-1], Items):
        blocks.append(make_paragraph("Notes:"))
    return [*blocks, Items(lines)] if lines else blocks


def _describe_coordinate_means(bound: Bound) -> Line:
    means = bound.proved.coordinate_means
    intervals = [_make_interval(*format_interval_endpoints(*mean)) for mean in means]
    if all(interval == intervals[0] for interval in intervals):
        return ["Each coordinate of the stationary mean lies in ", intervals[0], "."]
    del intervals[MAX_SHOWN_ENTRIES:]
    listed = join_lines(([interval] for interval in intervals), ", ")
    subject = (
        "coordinates" if len(means) == len(intervals) else f"first {len(intervals)} coordinates"
    )
    return [f"The {subject} of the stationary mean lie in ", *listed, "."]


def _describe_drift(drift: Drift, phi: sp.Symbol) -> Line:
    rate = make_decimal(format_rate(drift.rate))
    inequality = Math("𝓛# ≤ #·#", r"\mathcal{L}# \le #\,#", (phi, rate, phi))
    definition: Line = [drift.formula]
    if drift.cells:
        factors = join_lines(_list_weight_factors(drift.formula))
        definition = [
            f"a step function on {drift.cells:,} cells",
            ", times " * bool(factors),
            *factors,
        ]
    return ["Drift function: ", inequality, ", where ", phi, " is ", *definition, "."]


def _list_weight_factors(weight: sp.Expr) -> list[Line]:
    """Return each branch of a piecewise weight with its condition, except a default of 1."""
    if not isinstance(weight, sp.Piecewise):
        return [] if weight == 1 else [[weight]]
    *tails, (default, condition) = weight.args
    if condition != sp.true or not (default == 1 or isinstance(default, sp.Piecewise)):
        return [[weight]]
    return [*([factor, " for ", tail] for factor, tail in tails), *_list_weight_factors(default)]


def sample_steps(count: int, required: set[int]) -> list[int]:
    """Return evenly spaced steps from 1 to `count`, and those in `required`."""
    stride = -(-count // _MAX_SAMPLED_ROWS)
    return sorted({1, *range(stride, count + 1, stride), *required} & set(range(1, count + 1)))


def _make_step_cell(distance: Distance, n: int, tolerance: sp.Expr) -> Piece:
    if n > len(distance.by_step):
        return ""
    high = format_upper_bound(distance.by_step[n - 1], 3, below=tolerance)
    if n <= len(distance.floor_by_step) and distance.floor_by_step[n - 1] > 0:
        return _make_interval(format_lower_bound(distance.floor_by_step[n - 1], 3), high)
    return make_upper_bound(high)


def _list_step_rows(distances: Collection[Distance], tolerance: sp.Expr) -> list[Line]:
    last_steps = {len(distance.by_step) for distance in distances}
    return [
        [make_decimal(n), *(_make_step_cell(distance, n, tolerance) for distance in distances)]
        for n in sample_steps(max(last_steps), last_steps)
    ]


def _build_step_table(bound: Bound) -> list[Block]:
    if not (distances := bound.distances):
        return []
    header = [_make_step_symbol(bound.chain), *map(DISTANCES.get, distances)]
    rows = _list_step_rows(distances.values(), bound.tolerance)
    return [make_paragraph("Proved distances by step:"), Table(header, rows)]


def build_distance_document(distance: Distance) -> list[Block]:
    """Return one distance of a bound: its steps, its geometric bound and its table."""
    n = _make_step_symbol()
    lines: list[Line] = [[f"Steps to the tolerance: {_describe_steps(distance)}."]]
    if geometric := _make_geometric_bound(distance, n):
        lines.append(["For all ", sp.Ge(n, 1), ", the distance is at most ", geometric, "."])
    lines.append(make_sentence(f"Proved by: {distance.theorem}"))
    return [Items(lines), Table([n, "distance"], _list_step_rows([distance], sp.S.One))]
