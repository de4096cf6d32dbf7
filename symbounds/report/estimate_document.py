"""The document for simulated estimates."""

from symbounds.certify.result import DISTANCES
from symbounds.derive.names import make_step_symbol
from symbounds.report.bound_document import sample_steps
from symbounds.report.chain_document import describe_comparison
from symbounds.report.document import (
    Block,
    Items,
    Line,
    Math,
    Piece,
    Table,
    make_decimal,
    make_paragraph,
)
from symbounds.report.step_document import build_kernel_document, get_kernel_symbols
lazy from symbounds.simulation.curve import Curve
lazy from symbounds.simulation.distances import Estimate
lazy from symbounds.simulation.upper_bounds import STANDARD_ERRORS, CouplingEstimate


def build_estimate_document(estimate: Estimate) -> list[Block]:
    comparison = describe_comparison(estimate.chain, estimate.start, estimate.against)
    curves = {name: getattr(estimate, key) for key, name in DISTANCES.items()}
    coupling, blocks = estimate.coupling, build_kernel_document(estimate.chain)
    if coupling and estimate.is_upper_bound:
        opening = "Estimated upper bounds, not proved, ", *comparison
        blocks.append(make_paragraph(*opening, _describe_pairs(coupling, estimate.seed)))
        blocks += _build_table(estimate, estimate.at, curves)
    else:
        method = f" ({estimate.copies:,} copies, seed {estimate.seed}, ± one standard error):"
        blocks.append(make_paragraph("Estimated, not proved, ", *comparison, method))
        blocks += _build_table(estimate, estimate.at, curves)
        if coupling and coupling.total_variation.by_step:
            opening = ("Estimated upper bound from couplings, not proved",)
            blocks.append(make_paragraph(*opening, _describe_pairs(coupling, estimate.seed)))
            blocks += _build_table(
                estimate, coupling.at, {"total variation": coupling.total_variation}
            )
            curves["total variation, by couplings"] = coupling.total_variation
    lines = [_describe_steps(name, curve, estimate) for name, curve in curves.items()]
    if coupling and coupling.total_variation.by_step:
        lines.append([f"The pairs use {coupling.method}."])
    return [*blocks, Items([*lines, *([note] for note in estimate.notes)])]


def _describe_pairs(coupling: CouplingEstimate, seed: int) -> str:
    lag = f"lag {coupling.lag:,}, " if coupling.lag else ""
    errors = f"± {STANDARD_ERRORS} standard errors"
    return f" ({coupling.pairs:,} coupled pairs, {lag}seed {seed}, {errors}):"


def _build_table(estimate: Estimate, at: tuple[int, ...], curves: dict[str, Curve]) -> list[Block]:
    if not (curves := {name: curve for name, curve in curves.items() if curve.by_step}):
        return []
    crossings = {at.index(curve.steps) + 1 for curve in curves.values() if curve.steps}
    rows = [
        [make_decimal(at[row - 1]), *(_make_cell(curve, row - 1) for curve in curves.values())]
        for row in sample_steps(len(at), crossings)
    ]
    return [Table([make_step_symbol(get_kernel_symbols(estimate.chain)), *curves], rows)]


def _make_cell(curve: Curve, index: int) -> Piece:
    numbers = f"{curve.by_step[index]:.3g}", f"{curve.error[index]:.2g}"
    return Math("# ± #", r"# \pm #", tuple(map(make_decimal, numbers)))


def _describe_steps(name: str, curve: Curve, estimate: Estimate) -> Line:
    steps = "no estimate of the steps"
    if curve.steps:
        steps = f"about {curve.steps} step{'s' * (curve.steps > 1)}"
    return [f"{name.capitalize()}: {steps} to ", make_decimal(f"{estimate.tolerance:g}"), "."]
