"""Figures of bounds, estimates and sweeps."""

import io
import textwrap
import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from symbounds.certify.bound import Bound
from symbounds.certify.result import DISTANCES, Distance, Drift
from symbounds.errors import InputError
from symbounds.report.chain_document import describe_comparison
from symbounds.report.decimals import format_lower_bound, format_rate
from symbounds.report.sweep import Axis, Sweep
from symbounds.report.text_output import format_line
from symbounds.simulation.curve import Curve
from symbounds.simulation.distances import Estimate

FORMATS = (".png", ".pdf", ".svg")
PROVED, ESTIMATED, COUPLED, NEUTRAL = "#0072B2", "#D55E00", "#009E73", "#555555"
_LEGEND_STYLE: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "framealpha": 0.85}
_CATEGORIES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
_SERIES_LABELS = {
    "W_rate": "proved rate",
    "rate_floor": "lower bound on any rate",
    "W_steps": "Wasserstein",
    "TV_steps": "total variation",
}
_REPRODUCIBLE_METADATA: dict[str, dict[str, None]] = {
    ".pdf": {"CreationDate": None},
    ".svg": {"Date": None},
}


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return encode_figure(self, ".png", dpi=100)


def encode_figure(figure: Figure, suffix: str, dpi: int = 150) -> bytes:
    """Return the contents of an image file in the format that `suffix` names."""
    suffix = suffix.lower()
    if suffix not in FORMATS:
        raise InputError(
            f"the name of an image file must end in {', '.join(FORMATS)}, not '{suffix}'"
        )
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(
            buffer, format=suffix[1:], dpi=dpi, metadata=_REPRODUCIBLE_METADATA.get(suffix)
        )
    return buffer.getvalue()


def _escape_label(text: str) -> str:
    """Escape the user's text, so that matplotlib does not parse it as mathtext."""
    return textwrap.fill(format_line([text])[:300], 90).replace("$", r"\$")


def _make_figure(title: str, rows: int, columns: int) -> tuple[Figure, Any]:
    figure = NotebookFigure(figsize=(4.8 * columns, 3.3 * rows + 0.4), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def draw_distances(
    problem: Bound | Estimate,
    bound: Bound | None,
    estimate: Estimate | None,
    remark: str = "",
    estimated_profile: Any = None,
) -> Figure:
    """Plot both distances, and the drift function of `bound`.

    `estimated_profile` is the arrays (x, φ, 𝓛φ/φ), for a drift function that has no profile.
    """
    chain = problem.chain
    drift = bound.drift if bound and not bound.problem.is_vector else None
    comparison = format_line(describe_comparison(chain, problem.start, problem.against))
    title = _escape_label(
        f"{chain.name or 'Markov chain'}, {comparison}"
    ) + f"\n{_escape_label(remark)}" * bool(remark)
    figure, panels = _make_figure(title, 2 if drift else 1, 2)
    for panel, (key, name) in zip(panels, DISTANCES.items(), strict=False):
        distance = bound.distances.get(key) if bound else None
        tolerance = float(problem.tolerance)
        _draw_distance(panel, distance, tolerance)
        if estimate and estimate.is_upper_bound:
            _draw_estimated_bound(panel, getattr(estimate, key))
        elif estimate:
            _draw_estimate(panel, estimate.at, getattr(estimate, key), tolerance)
            if estimate.coupling and key == "total_variation":
                _draw_estimated_bound(panel, estimate.coupling.total_variation)
        panel.set_title(name.capitalize() + (": not proved" if bound and not distance else ""))
        panel.set(xlabel="step n", ylabel="distance", yscale="log")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        low, high = panel.get_ylim()
        panel.set_ylim(min(max(low, tolerance / 1000), tolerance / 2), max(high, 2 * tolerance))
        panel.legend(**_LEGEND_STYLE)
    if bound and drift:
        _draw_drift(panels[2], panels[3], bound, drift, estimated_profile)
    return figure


def _draw_distance(panel: Axes, distance: Distance | None, tolerance: float) -> None:
    panel.set_yscale("log")
    panel.update_datalim([(1, tolerance / 2), (1, 2 * tolerance)])  # also for an empty panel
    panel.axhline(tolerance, color=NEUTRAL, linestyle=":", label=f"tolerance {tolerance:g}")
    if distance is None:
        return
    steps = np.arange(1, len(distance.by_step) + 1)
    marker = "o" if len(steps) <= 40 else ""
    label = f"proved: at most {distance.steps} step{'s' * (distance.steps > 1)}"
    panel.plot(steps, distance.by_step, color=PROVED, marker=marker, markersize=4, label=label)
    if lower_bounds := distance.floor_by_step[: len(steps)] if any(distance.floor_by_step) else ():
        n, upper = steps[: len(lower_bounds)], distance.by_step[: len(lower_bounds)]
        lower = np.maximum(lower_bounds, tolerance / 1000)
        label = f"proved range: at least {distance.steps_floor or 1}"
        panel.fill_between(n, lower, upper, color=PROVED, alpha=0.2, linewidth=0, label=label)
        if marker:
            panel.vlines(n, lower, upper, color=PROVED, alpha=0.3, linewidth=4)


def _draw_estimate(panel: Axes, at: tuple[int, ...], curve: Curve, tolerance: float) -> None:
    values, errors = np.array(curve.by_step), 2 * np.array(curve.error)
    is_significant = (values > errors) & (
        values > tolerance / 1000
    )  # the others are within sampling error
    step_count = f": about {curve.steps}" if curve.steps else ""
    panel.errorbar(
        np.array(at)[is_significant],
        values[is_significant],
        errors[is_significant],
        color=ESTIMATED,
        fmt=".",
        linewidth=1,
        label=f"estimated (± 2 s.e.){step_count}",
    )


def _draw_estimated_bound(panel: Axes, curve: Curve) -> None:
    """The band reaches the upper confidence limit, also at steps where no pair contributes."""
    if not curve.by_step:
        panel.plot([], [], " ", label="no estimate from couplings")
        return
    values, errors = np.array(curve.by_step), np.array(curve.error)
    steps = np.arange(1, len(values) + 1)
    label = "estimated upper bound" + (f": about {curve.steps}" if curve.steps else "")
    line = np.where(values > 0, values, np.nan)
    panel.plot(steps, line, ".--" if len(steps) <= 40 else "--", color=COUPLED, label=label)
    lower = np.maximum(values - errors, errors / 100)
    panel.fill_between(steps, lower, values + errors, color=COUPLED, alpha=0.2, linewidth=0)


def _draw_drift(left: Axes, right: Axes, bound: Bound, drift: Drift, estimated: Any) -> None:
    if drift.profile:
        x, phi, ratio = np.array(drift.profile).T
        style: dict[str, Any] = {"color": PROVED, "label": "bound on each cell"}
    else:
        x, phi, ratio = estimated
        style = {"color": ESTIMATED, "label": "estimated"}
    left.plot(x, phi, color=PROVED)
    left.set(
        title=r"Drift function $\phi$", yscale="log" if np.ptp(np.log10(phi)) > 1 else "linear"
    )
    right.plot(x, ratio, linewidth=1, **style)
    right.axhline(drift.rate, color=PROVED, linestyle="--", label=f"rate {format_rate(drift.rate)}")
    if bound.rate_floor:
        label = f"lower bound on any rate {format_lower_bound(bound.rate_floor)}"
        right.axhline(bound.rate_floor, color=NEUTRAL, linestyle=":", label=label)
    right.set(title=r"Growth ratio $\mathcal{L}\phi/\phi$", ylim=(0, 1.15 * drift.rate or 1))
    right.legend(**_LEGEND_STYLE)
    for panel in left, right:
        panel.set_xlabel(_escape_label(bound.chain.state.name))
        if x.min() > 0 and x.max() > max(10 * np.median(x), 100 * x.min()):
            panel.set_xscale("log")
        elif np.abs(x).max() > 100 * (typical := float(np.median(np.abs(x)))) > 0:
            panel.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)))


def draw_sweep(sweep: Sweep) -> Figure:
    """Plot rates and step counts, as curves over one axis or as heatmaps over two."""
    rates = [name for name in sweep.columns if name[0] == "r" and name[1:].isdigit()]
    steps = [name for name in ("W_steps", "TV_steps") if name in sweep.columns]
    title = _escape_label(sweep.title)
    figure, panels = _make_figure(title, 1, 2 if len(sweep.axes) == 1 else 1 + len(steps))
    x = _get_coordinates(sweep.axes[0])
    if len(sweep.axes) == 1:
        marker = "." if len(x) <= 50 else ""
        order = np.argsort(x)
        rate_columns = [name for name in ("W_rate", "rate_floor") if name in sweep.columns]
        for panel, names in zip(panels, (rates or rate_columns, steps), strict=True):
            for name, color in zip(names, _CATEGORIES, strict=False):
                label = _SERIES_LABELS.get(name, name)
                panel.plot(
                    x[order], sweep.grid(name)[order], marker=marker, color=color, label=label
                )
            panel.legend(**_LEGEND_STYLE)
            panel.update_datalim([(x.min(), 1), (x.max(), 1)])  # include points with no bound
            panel.autoscale_view()
        panels[0].axhline(1, color=NEUTRAL, linestyle=":")
        panels[0].set(title="Rate", ylim=(0, min(panels[0].get_ylim()[1], 2)))
        panels[1].set(title="Steps to the tolerance")
        if panels[1].get_ylim()[1] > 100:
            panels[1].set_yscale("log")
            panels[1].autoscale()
    else:
        y = _get_coordinates(sweep.axes[1])
        grid = np.ix_(np.argsort(x), np.argsort(y))
        x, y = np.sort(x), np.sort(y)
        if rates:
            _draw_best_rate(panels[0], x, y, {name: sweep.grid(name)[grid] for name in rates})
        else:
            _draw_heatmap(panels[0], x, y, sweep.grid("W_rate")[grid], "Rate", logarithmic=False)
        for panel, name in zip(panels[1:], steps, strict=True):
            title = f"{_SERIES_LABELS[name].capitalize()} steps"
            _draw_heatmap(panel, x, y, sweep.grid(name)[grid], title, logarithmic=True)
    for panel in panels:
        for axis, letter in zip(sweep.axes, "xy", strict=False):
            panel.set(**{f"{letter}label": _escape_label(axis.name)})
            if axis.logarithmic:
                panel.set(**{f"{letter}scale": "log"})
    return figure


def _get_coordinates(axis: Axis) -> Any:
    return np.array([float(value) for value in axis.values])


def _draw_best_rate(panel: Axes, x: Any, y: Any, rates: dict[str, Any]) -> None:
    stacked = np.nan_to_num(np.stack(list(rates.values())), nan=np.inf)
    best = np.ma.masked_where(stacked.min(0) >= 1, stacked.argmin(0))
    colors = _CATEGORIES[: len(rates)]
    colormap = ListedColormap(colors)
    panel.pcolormesh(x, y, best.T, cmap=colormap, vmin=-0.5, vmax=len(rates) - 0.5, rasterized=True)
    panel.set(title="Best rate below 1", facecolor="0.92")
    keys = zip((*rates, "none"), (*colors, "0.92"), strict=True)
    handles = [Patch(color=color, label=name) for name, color in keys]
    panel.legend(handles=handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_heatmap(panel: Axes, x: Any, y: Any, values: Any, title: str, logarithmic: bool) -> None:
    finite = values[np.isfinite(values)]
    is_logarithmic = logarithmic and finite.size and finite.max() > 30 * finite.min()
    mesh = panel.pcolormesh(
        x, y, values.T, norm=LogNorm() if is_logarithmic else None, rasterized=True
    )
    panel.set(title=title + " (grey: no bound)" * (finite.size < values.size), facecolor="0.92")
    panel.figure.colorbar(mesh, ax=panel)
