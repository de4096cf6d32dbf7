"""The `Chain` class, the entry point of the Python interface."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import sympy as sp

from symbounds.api.calculus import ChainCalculus
from symbounds.chain.lowering import find_lowering_obstacle
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import InputError, NotProved
from symbounds.expressions.parser import normalize_name, parse_number
from symbounds.messages import error_context
from symbounds.models import catalog
from symbounds.reasons import (
    FailureReason,
    LatentVariables,
    UnprovedStep,
)
lazy from symbounds import solve
lazy from symbounds.api.formulas import derive_formulas, derive_without_map
lazy from symbounds.certify.bound import Bound
lazy from symbounds.certify.method import ProgressCallback
lazy from symbounds.derive.derivation import Derivation
lazy from symbounds.derive.formulas import Formulas
lazy from symbounds.derive.paper.recognition import match_model
lazy from symbounds.derive.theorems.drift import SubEigenfunction
lazy from symbounds.derive.vector import derive_vector_formulas
lazy from symbounds.io.data_file import read_data
lazy from symbounds.io.list_columns import assign_columns
lazy from symbounds.io.sympy_chain import import_chain
lazy from symbounds.io.sympy_step import import_step, import_vector_map
lazy from symbounds.models.observations import summarize_observations
lazy from symbounds.report.sweep import Sweep
lazy from symbounds.simulation.distances import Estimate, simulate
lazy from symbounds.sweep.axis import parse_axes
lazy from symbounds.sweep.run import run_sweep

type State = sp.Symbol | sp.MatrixSymbol | sp.MatrixBase | str | Sequence[sp.Basic | str]
type Domains = sp.Interval | str | Sequence[sp.Interval | str] | None


class Chain(ChainCalculus):
    """The Markov chain X' = f(X), with `sympy.stats` variables as the noise in f.

    A chain is immutable. Wherever a method takes an expression or a number, it also takes text.

    Parameters
    ----------
    f : sympy.Expr, or a SymPy matrix or list for a vector state
        The random map. Its random variables are drawn independently at each step.
    state : sympy.Symbol, list or matrix of symbols, or sympy.MatrixSymbol of shape (d, 1)
    domain : sympy.Interval or str, or a list with one for each coordinate, optional
        For example "(0, 1]". By default it follows from the sign assumed of `state`.
    start : number, list or array, optional
        The default initial state.
    name : str, optional
        The title of reports.

    Examples
    --------
    >>> from sympy.stats import Normal
    >>> x, c = sp.symbols("x c", real=True)
    >>> chain = Chain(c * x + Normal("Z", 0, 1), state=x)
    >>> chain.slope
    Abs(c)
    """

    model: str | None = None  # normal-gibbs or logistic, if loaded by that name
    notes: tuple[str, ...] = ()

    def __init__(
        self,
        f: sp.Expr | sp.MatrixBase | Sequence[sp.Expr],
        state: State,
        domain: Domains = None,
        *,
        start: object = None,
        name: str = "",
    ) -> None:
        is_vector = isinstance(state, list | tuple | sp.MatrixBase | sp.MatrixSymbol)
        chain = (import_vector_map if is_vector else import_chain)(f, state, domain)
        self.kernel = replace(
            chain, name=name, start=None if start is None else chain.parse_point(start)
        )

    @classmethod
    def from_step(
        cls,
        step: str | Iterable[object],
        state: State,
        domain: Domains = None,
        *,
        dimension: int | Mapping[Any, int] | None = None,
        parameters: Mapping[Any, object] | None = None,
        start: object = None,
        name: str = "",
    ) -> Chain:
        """Return the chain that runs a sequence of draws and assignments at each step.

        Parameters
        ----------
        step : str or list
            Text in the `step` language, or statements: a `sympy.stats` variable draws the symbol
            with its name, a pair (symbol, expression) assigns, and a `Metropolis` updates the
            state. A statement may also be a line of text. `symbounds.lists` has sum and len.
        state, domain, start, name
            As for `Chain`.
        dimension : int or mapping, optional
            The length of a state that is a vector, or the lengths of several by name.
        parameters : mapping, optional
            Numbers, lists, arrays or matrices, by symbol or by name.

        Returns
        -------
        Chain

        Examples
        --------
        >>> from sympy.stats import Gamma, Poisson
        >>> theta, k = sp.symbols("theta k", positive=True)
        >>> step = [Poisson(k, theta), Gamma(theta, 1 + k, sp.Rational(1, 3))]
        >>> Chain.from_step(step, state=theta).derive()["rate"].expression
        1/3
        """
        program = import_step(step, state, domain, parameters or {}, dimension)
        point = None if start is None else program.parse_point(start)
        return cls.__new__(cls)._replace_fields(kernel=replace(program, name=name, start=point))

    def _replace_fields(self, **fields: object) -> Chain:
        chain = copy.copy(self)
        vars(chain).update(fields)
        return chain

    def subs(self, values: Mapping[Any, object] | None = None, /, **named: object) -> Chain:
        """Return the chain with exact values for parameters.

        Parameters
        ----------
        values : mapping, optional
            Numbers by symbol or by name. A float means its shortest decimal.
        **named
            Numbers by name.

        Returns
        -------
        Chain

        Examples
        --------
        >>> load("ar1").subs(c=0.9).slope
        9/10
        """
        if not isinstance(values, Mapping | None):
            raise InputError("give the values as subs({c: 0.5}) or subs(c=0.5)")
        return self._replace_fields(kernel=self.kernel.subs({**(values or {}), **named}))

    def symbolic(self) -> Chain:
        """Return the chain without the values of its parameters.

        Examples
        --------
        >>> load("ar1").symbolic().slope
        Abs(c)
        """
        return self._replace_fields(kernel=replace(self.kernel, values=()), notes=())

    def with_data(
        self,
        path: str | Path,
        priors: Mapping[str, object] | None = None,
        *,
        column: str | int | None = None,
        decimal: str | None = None,
    ) -> Chain:
        """Return the chain with values from a data file.

        Each list parameter, and each parameter without a value, takes the column with its name.
        normal-gibbs computes its parameters from one column.

        Parameters
        ----------
        path : str or Path
            A data file, or "cavendish".
        priors : mapping, optional
            Values of the parameters that take no column. For normal-gibbs: alpha, beta, K and xi.
        column : str or int, optional
            The column's header, or its position from 1, if only one column is read.
        decimal : {".", ","}, optional
            The decimal separator. By default it is detected.

        Returns
        -------
        Chain

        Examples
        --------
        >>> chain = load("normal-gibbs").with_data("cavendish", {"alpha": 1, "beta": 1, "K": 0})
        >>> print(*chain.notes)  # doctest: +NORMALIZE_WHITESPACE
        Read 29 observations from column 'density': lines 2 to 30, first value 5.5, last value 5.85.
        """
        if not isinstance(path, str | PathLike):
            raise InputError(
                f"with_data takes the path of a file, not a {type(path).__name__}; pass arrays or "
                'the columns of a data frame to subs, as in subs(y=frame["y"])'
            )
        priors, path = priors or {}, catalog.resolve_data_path(path)
        selector = None if column is None else str(column)
        if self.model != "normal-gibbs":
            kernel, notes = assign_columns(self.kernel, path, priors, selector, decimal)
            return self._replace_fields(kernel=kernel, notes=notes)
        prior_values = {}
        for name, value in priors.items():
            with error_context(str(name)):
                prior_values[normalize_name(str(name))] = parse_number(value)
        data = read_data(path, selector, decimal)
        values = summarize_observations(data.count, data.total, data.total_of_squares, prior_values)
        return self.subs(values)._replace_fields(notes=(data.description,))

    def derive(
        self,
        start: object = None,
        *,
        against: object = None,
        drift: object = None,
        epsilon: object = None,
        derivation: Derivation | None = None,
        cost: Derivation | None = None,
        solve_for: str | sp.Symbol | None = None,
    ) -> Formulas:
        """Derive rates and constants as formulas. The parameters need no values.

        Parameters
        ----------
        start : number, optional
            The initial state. By default the constants are formulas in it.
        against, epsilon
            As for `bound`.
        drift : sympy.Expr, str or SubEigenfunction, optional
            A drift function, or a drift inequality from `symbounds.theorems`. One free symbol in
            it is optimized.
        derivation, cost : Derivation, optional
            Your own steps from `growth_rate(drift)` and from `C_x(drift)`. The rules complete them.
        solve_for : str or sympy.Symbol, optional
            A parameter for which to solve the condition that the rate is below 1. The result is
            in `Formulas.region`.

        Returns
        -------
        Formulas

        Examples
        --------
        >>> load("ar1").derive()["rate"].expression
        Abs(c)
        """
        kernel = self.kernel
        x = None if start is None and kernel.start is None else kernel.parse_point(start)
        y = None if against is None else kernel.parse_point(against, "against")
        formulas: Formulas
        if isinstance(kernel, StepProgram) and not kernel.is_scalar:
            reason = UnprovedStep("the state is a vector")
            _refuse_options(reason, drift=drift, epsilon=epsilon, derivation=derivation, cost=cost)
            formulas = derive_vector_formulas(kernel, x, y, start is not None)
        elif isinstance(kernel, StepProgram) and (obstacle := find_lowering_obstacle(kernel)):
            _refuse_options(
                obstacle, drift=drift, epsilon=epsilon, derivation=derivation, cost=cost
            )
            formulas = derive_without_map(kernel, x, y, obstacle)
        else:
            if not isinstance(drift, SubEigenfunction | None):
                with error_context("drift"):
                    drift = self.expr(drift)
            formulas = derive_formulas(
                self.map,
                x,
                drift,
                Problem.parse_epsilon(epsilon),
                use_paper=self.model is not None and y is derivation is cost is None,
                fixed_start=None if start is None else x,
                against=y,
                cost=cost,
                derivation=derivation,
            )
        formulas = replace(formulas, notes=(*self.notes, *formulas.notes))
        return formulas if solve_for is None else formulas.solve_for(solve_for)

    def bound(
        self,
        start: object = None,
        *,
        against: object = None,
        tolerance: object = "0.01",
        method: str | None = None,
        effort: str = "normal",
        drift: object = None,
        epsilon: object = None,
        formulas: bool = False,
        parallel: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Bound:
        """Prove bounds on the Wasserstein and total-variation distances.

        Parameters
        ----------
        start : number, list or array, optional
            The initial state. By default, the chain's own. One number sets every coordinate.
        against : number, list or array, optional
            Bound the distance to the chain started here, not to the limit distribution.
        tolerance : number
            The distance to count the steps to.
        method : {"closed-form", "search", "density", "vector"}, optional
            By default every applicable method runs, and the results are merged.
        effort : {"low", "normal", "high"}
            The budget of the numerical search.
        drift : sympy.Expr or str, optional
            Use this drift function, and search for no other.
        epsilon : number, optional
            The truncation level of Lemma 8, for the closed form.
        formulas : bool
            Whether to attach the derivations of the closed form, for `latex`.
        parallel : bool
            Whether to derive the closed form in a forked process, beside the other methods. The
            result is the same. This needs Linux, two cores, and no other thread that is using
            symbounds. The command line sets it.
        progress : callable, optional
            Called with the name of a stage and the fraction done.

        Returns
        -------
        Bound
            A failed proof is reported in its `status` and `reason`.

        Raises
        ------
        InputError
            If an argument is invalid.
        InternalError
            If two proved results contradict each other.

        Examples
        --------
        >>> load("ar1").bound(0, against=1, method="closed-form").wasserstein.steps
        7
        """
        solve.validate_options(method, effort)
        if epsilon is not None and method not in (None, "closed-form"):
            raise InputError(f"epsilon applies to the method closed-form, not to {method}")
        if isinstance(self.kernel, StepProgram) and not self.kernel.is_scalar:
            _refuse_options(UnprovedStep("the state is a vector"), drift=drift, epsilon=epsilon)
        problem = Problem.of(self.kernel, start, against, tolerance, drift, epsilon)
        if isinstance(self.kernel, StepProgram) and (drift, epsilon) != (None, None):
            _refuse_options(find_lowering_obstacle(self.kernel), drift=drift, epsilon=epsilon)
        bound = solve.solve_problem(problem, method, effort, progress, parallel)
        derived = None
        if formulas and "closed-form" in bound.witnesses:
            with suppress(NotProved):
                hints = Problem.parse_drift(self.map, problem.drift), problem.epsilon
                derived = derive_formulas(self.map, problem.start, *hints, use_paper=True)
        notes = list(self.notes)
        if (
            bound.total_variation
            and not problem.is_vector
            and (names := self._list_latent_variables())
        ):
            notes.append(str(LatentVariables(self.kernel.state.name, names)))
        return bound.annotate(notes, derived)

    def _list_latent_variables(self) -> tuple[str, ...]:
        """Return the named values, such as a Gibbs sampler's other block, that a step draws."""
        chain = self.kernel
        if isinstance(chain, StepProgram):
            draws = (s for s in chain.statements if s.is_random)
            return tuple(
                dict.fromkeys(s.name for s in draws if s.name and s.name not in chain.state_names)
            )
        if (match := match_model(chain)) and match.model == "normal-gibbs":
            return ("θ",)
        return tuple(
            str(name)
            for name, value in chain.lets
            if value.has(chain.state) and value.has(*chain.distributions)
        )

    def simulate(
        self,
        start: object = None,
        *,
        against: object = None,
        tolerance: object = "0.01",
        steps: int | None = None,
        copies: int | None = None,
        seed: int = 0,
    ) -> Estimate:
        """Estimate both distances by step, with error bars. This proves nothing.

        For a step, coupled pairs also estimate an upper bound on total variation. For a vector
        state, both estimates are such upper bounds.

        Parameters
        ----------
        start, against, tolerance
            As for `bound`.
        steps : int, optional
            The number of steps. By default the simulation runs until it has converged.
        copies : int, optional
            The number of simulated chains and of coupled pairs. The default is 100,000 for a
            random map; for a step it depends on the cost and on `tolerance`.
        seed : int

        Returns
        -------
        Estimate

        Examples
        --------
        >>> load("ar1").simulate(copies=10_000).wasserstein.steps
        7
        """
        problem = Problem.of(self.kernel, start, against, tolerance)
        return simulate(
            self.kernel,
            problem.start,
            against=problem.against,
            tolerance=problem.tolerance,
            steps=steps,
            copies=copies,
            seed=seed,
        )

    def sweep(
        self,
        axes: Mapping[Any, str | Iterable[object]],
        start: object = None,
        *,
        against: object = None,
        tolerance: object = "0.01",
        method: str | None = "auto",
        effort: str = "low",
        jobs: int = -1,
        progress: ProgressCallback | None = None,
    ) -> Sweep:
        """Bound the chain over a grid of one or two parameters.

        Parameters
        ----------
        axes : mapping
            For each parameter: numbers, "1,2,5", "LOW:HIGH:COUNT" or "LOW:HIGH:COUNT:log".
        start, against, tolerance, effort, progress
            As for `bound`.
        method : str or None
            As for `bound`. "auto" is closed-form for a map, and every method for a step.
        jobs : int
            The number of joblib workers; -1 uses every core.

        Returns
        -------
        Sweep

        Examples
        --------
        >>> load("ar1").sweep({"c": [0.25, 0.5]}, jobs=1).columns["W_rate"]
        [0.25, 0.5]
        """
        if method == "auto":
            method = None if isinstance(self.kernel, StepProgram) else "closed-form"
        solve.validate_options(method, effort)
        result = run_sweep(
            self.kernel,
            parse_axes(axes),
            start,
            against,
            tolerance,
            method=method,
            effort=effort,
            jobs=jobs,
            progress=progress,
        )
        return Sweep(**vars(result))


def _refuse_options(obstacle: FailureReason | None, **options: object) -> None:
    """Refuse the options of a random map for a step that has none."""
    for name, value in options.items():
        if obstacle and value is not None:
            raise InputError(f"{name} applies to a random map, but {obstacle}")


def load(name_or_path: str | Path) -> Chain:
    """Load a built-in chain, or read a chain file.

    Parameters
    ----------
    name_or_path : str or Path
        A name that `symbounds models` lists, or a path.

    Returns
    -------
    Chain

    Examples
    --------
    >>> load("logistic-3").f
    4*B*x*(1 - x)
    """
    model = name_or_path if name_or_path in catalog.PAPER_MODELS else None
    return Chain.__new__(Chain)._replace_fields(kernel=catalog.load(name_or_path), model=model)
