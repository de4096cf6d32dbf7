"""The commands. The mathematics is imported lazily, so that `--help` is instant."""

import os
import sys
from collections.abc import Iterable
from json import dumps
from pathlib import Path
from typing import Any

import click

import symbounds
from symbounds.cli import options
from symbounds.cli.options import make_choice, make_option, parse_assignments
from symbounds.cli.terminal import show_progress_bar, write_error, write_stdout
from symbounds.errors import InputError, InternalError, NotProved, list_causes
from symbounds.io.output import check_output_paths, write_atomically
lazy from symbounds.models import catalog
lazy from symbounds.report.plot import encode_figure
lazy from symbounds.sweep.axis import parse_axes


class _OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_OrderedGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--version", is_flag=True, help="Show the version.")
@click.pass_context
def app(context: click.Context, version: bool) -> None:
    """Prove how fast a Markov chain converges.

    Exit status: 0 if a distance was proved, 1 if none was, 2 for invalid input.
    """
    if version:
        write_stdout(f"symbounds {symbounds.__version__}\n")
        context.exit()
    if context.invoked_subcommand is None:
        write_stdout(context.get_help() + "\n")


@app.command()
@options.name
@options.values
@options.start
@options.against
@options.tolerance
@make_choice("--method", options.METHODS, "By default, every method that applies.")
@options.make_effort("normal")
@options.drift
@options.epsilon
@options.data
@options.column
@options.decimal
@make_option("--certificate", "FILE", "Save the proof, for `verify`.", type=options.FILE)
@options.json
@options.latex
@options.style
@options.plot
def bound(
    name: str,
    values: tuple[str, ...],
    start: str | None,
    against: str | None,
    tolerance: str,
    method: str | None,
    effort: str,
    drift: str | None,
    epsilon: str | None,
    data: str | None,
    column: str | None,
    decimal_separator: str | None,
    certificate: Path | None,
    json: bool,
    latex: Path | None,
    style: str,
    plot: Path | None,
) -> int:
    """Prove Wasserstein and total-variation bounds."""
    _validate_paths([name, data], plot, latex, certificate)
    chain = _load_chain(name, values, data, column, decimal_separator)
    with show_progress_bar() as progress:
        result = chain.bound(
            start,
            against=against,
            tolerance=tolerance,
            method=method,
            effort=effort,
            drift=drift,
            epsilon=epsilon,
            formulas=latex is not None,
            parallel=True,
            progress=progress,
        )
    try:
        _print_result(result, json)
    finally:
        if certificate:
            symbounds.save_certificate(result, certificate)
        _save_result(result, latex, plot, style)
    return int(result.status != "proved")


@app.command()
@options.name
@options.values
@options.start
@options.against
@options.drift
@options.epsilon
@options.digits
@make_option("--solve-for", "NAME", "Solve rate < 1 for this parameter.")
@options.data
@options.column
@options.decimal
@options.json
@options.latex
@options.style
def derive(
    name: str,
    values: tuple[str, ...],
    start: str | None,
    against: str | None,
    drift: str | None,
    epsilon: str | None,
    digits: int | None,
    solve_for: str | None,
    data: str | None,
    column: str | None,
    decimal_separator: str | None,
    json: bool,
    latex: Path | None,
    style: str,
) -> int:
    """Derive rates and constants as formulas in the parameters."""
    _validate_paths([name, data], None, latex)
    chain = _load_chain(name, values, data, column, decimal_separator)
    formulas = chain.derive(
        start, against=against, drift=drift, epsilon=epsilon, solve_for=solve_for
    )
    try:
        _print_result(formulas, json, digits)
    finally:
        _save_result(formulas, latex, None, style, digits)
    return 0


@app.command()
@click.argument("certificate", type=options.FILE, help="A file from `bound --certificate`.")
@options.json
def verify(certificate: Path, json: bool) -> int:
    """Check a saved proof again, with no search."""
    try:
        result = symbounds.verify(certificate)
    except NotProved as error:
        reason = f"certificate rejected: {error}"
        null_fields = dict.fromkeys(("rate_floor", "wasserstein", "total_variation"))
        fields = {"status": "not-proved", "reason": reason, **null_fields}
        write_stdout((dumps(fields) if json else reason) + "\n")
        return 1
    if not json:
        write_stdout("Certificate accepted: all its claims follow from this new check.\n\n")
    _print_result(result, json)
    return int(result.status != "proved")


@app.command()
@options.name
@options.values
@options.start
@options.against
@options.tolerance
@make_option("--steps", "N", "By default, until converged.", type=int)
@make_option("--copies", "N", "Copies of the chain; by default up to 100,000.", type=int)
@make_option("--seed", "N", "Seed of the random numbers.", type=click.IntRange(0), default=0)
@options.data
@options.column
@options.decimal
@options.json
@options.latex
@options.plot
def simulate(
    name: str,
    values: tuple[str, ...],
    start: str | None,
    against: str | None,
    tolerance: str,
    steps: int | None,
    copies: int | None,
    seed: int,
    data: str | None,
    column: str | None,
    decimal_separator: str | None,
    json: bool,
    latex: Path | None,
    plot: Path | None,
) -> int:
    """Estimate both distances by simulation. This proves nothing."""
    _validate_paths([name, data], plot, latex)
    estimate = _load_chain(name, values, data, column, decimal_separator).simulate(
        start, against=against, tolerance=tolerance, steps=steps, copies=copies, seed=seed
    )
    try:
        _print_result(estimate, json)
    finally:
        _save_result(estimate, latex, plot)
    return 0


@app.command()
@options.name
@make_option(
    "--vary",
    "NAME=VALUES",
    "1,2,5 or LOW:HIGH:COUNT[:log]. Once or twice.",
    multiple=True,
    required=True,
)
@options.values
@options.start
@options.against
@options.tolerance
@make_choice("--method", options.METHODS, "By default closed-form for a map, and all for a step.")
@options.make_effort("low")
@make_option("--jobs", "N", "Workers; -1 uses every core.", default=-1)
@options.data
@options.column
@options.decimal
@make_option("--csv", "FILE", "Write the table as CSV.", type=options.FILE)
@options.json
@options.latex
@options.make_style("document", "table")
@options.plot
def sweep(
    name: str,
    vary: tuple[str, ...],
    values: tuple[str, ...],
    start: str | None,
    against: str | None,
    tolerance: str,
    method: str | None,
    effort: str,
    jobs: int,
    data: str | None,
    column: str | None,
    decimal_separator: str | None,
    csv: Path | None,
    json: bool,
    latex: Path | None,
    style: str,
    plot: Path | None,
) -> int:
    """Bound a chain over a grid of one or two parameters."""
    _validate_paths([name, data], plot, latex, csv)
    axes, fixed = parse_assignments(vary, "--vary"), parse_assignments(values, "--set")
    if conflicts := axes.keys() & fixed.keys():
        raise InputError(f"{min(conflicts)} is both set and varied")
    # With --data, a varied parameter needs a value, so that it takes no column.
    first_values = [f"{axis.name}={axis.values[0]}" for axis in parse_axes(axes) if data]
    chain = _load_chain(name, [*values, *first_values], data, column, decimal_separator)
    if data and chain.model:
        raise InputError("a sweep of normal-gibbs takes no --data; give its statistics with --set")
    with show_progress_bar() as progress:
        table = chain.sweep(
            axes,
            start,
            against=against,
            tolerance=tolerance,
            method=method or "auto",
            effort=effort,
            jobs=jobs,
            progress=progress,
        )
    try:
        if json or csv or latex or plot:
            _print_result(table, json)
        else:
            write_stdout(table.csv())
    finally:
        if csv:
            write_atomically(csv, table.csv())
        _save_result(table, latex, plot, style)
    return int(table.status == "not-proved")


@app.command()
@options.latex
def paper(latex: Path | None) -> int:
    """Recompute the tables of Madras and Sezer (2009)."""
    _validate_paths([], None, latex)
    tables = symbounds.paper()
    try:
        _print_result(tables, False)
    finally:
        _save_result(tables, latex, None)
    return 0


@app.command()
@click.argument("name", required=False, help="Print this chain's file instead.")
def models(name: str | None) -> int:
    """List the built-in chains."""
    write_stdout(catalog.format_catalog() if name is None else catalog.read_builtin_source(name))
    return 0


def _load_chain(
    name: str,
    assignments: Iterable[str],
    data: str | None = None,
    column: str | None = None,
    decimal_separator: str | None = None,
) -> symbounds.Chain:
    chain, values = symbounds.load(name), parse_assignments(assignments, "--set")
    if data is not None:
        return chain.with_data(data, values, column=column, decimal=decimal_separator)
    if column or decimal_separator:
        raise InputError("--column and --decimal need --data")
    return chain.subs(values)


def _validate_paths(inputs: list[str | None], plot: Path | None, *outputs: Path | None) -> None:
    check_output_paths([plot, *outputs], inputs)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"cannot write {plot}: the name must end in .png, .pdf or .svg")


def _print_result(result: object, json: bool, digits: int | None = None) -> None:
    write_stdout((symbounds.to_json if json else symbounds.text)(result, digits) + "\n")


def _save_result(
    result: Any,
    latex: Path | None,
    plot: Path | None,
    style: str = "document",
    digits: int | None = None,
) -> None:
    if latex:
        write_atomically(latex, symbounds.latex(result, style, digits))
    if plot:
        write_atomically(plot, encode_figure(symbounds.plot(result), plot.suffix))


def run(arguments: Iterable[str]) -> int:
    """Run one command and return its exit status. An error is one line on stderr."""
    try:
        with app.make_context("symbounds", list(arguments)) as context:
            return int(app.invoke(context) or 0)
    except click.exceptions.Exit as request:
        return request.exit_code
    except KeyboardInterrupt:
        return 130
    except click.ClickException as error:
        status, message = 2, f"error: {error.format_message()}"
    except (InputError, OSError) as error:
        status, message = 2, f"error: {error}"
    except NotProved as error:
        causes = list_causes(error.reason)
        if len(causes) > 1:
            write_error("not proved:", *(f"- {cause}" for cause in causes))
            return 1
        status, message = 1, f"not proved: {error}"
    except InternalError as error:
        status, message = 3, f"internal error: {error}"
    write_error(message)
    return status


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the search runs its own threads
    sys.set_int_max_str_digits(10 * options.MAX_DIGITS)
    if sys.stdout is not None:
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
