"""The Wasserstein rate of a sequence of stochastically monotone draws.

If the law of w given v is stochastically ordered in v, then W(law(w | v), law(w | v′)) is
|m(v) − m(v′)| for m(v) = E[w | v]. So a draw multiplies the rate of v by sup |m′|, and an affine
combination Σcᵢvᵢ has the rate Σ|cᵢ|·rate(vᵢ). docs/samplers.md has the proof.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy as sp

from symbounds.chain.statements import IndependentDraw, Operand
from symbounds.chain.step_program import StepProgram
from symbounds.derive.formulas import Constant, Formulas, Proposition
from symbounds.derive.names import make_step_symbol, make_unused_symbol
from symbounds.distributions import Distribution
from symbounds.errors import NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.definedness import list_operation_requirements
from symbounds.expressions.domain import REAL_LINE, Domain
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign import find_sign_violation, infer_sign
from symbounds.messages import truncate_for_message

THEOREM = "the quantile coupling of stochastically monotone draws"

# The mean of each family, and its direction in the stochastic order for each parameter that may
# vary: 1 if it increases.
_FAMILIES: dict[str, tuple[Callable[..., sp.Expr], Mapping[str, int]]] = {
    "Bernoulli": (lambda p: p, {"p": 1}),
    "Beta": (lambda a, b: a / (a + b), {"a": 1, "b": -1}),
    "Binomial": (lambda n, p: n * p, {"p": 1}),
    "ChiSquared": (lambda df: df, {"df": 1}),
    "Exponential": (lambda rate: 1 / rate, {"rate": -1}),
    "Gamma": (lambda shape, rate: shape / rate, {"shape": 1, "rate": -1}),
    "InverseGamma": (lambda shape, scale: scale / (shape - 1), {"shape": -1, "scale": 1}),
    "Laplace": (lambda loc, _: loc, {"loc": 1}),
    "Logistic": (lambda loc, _: loc, {"loc": 1}),
    "Normal": (lambda mean, _: mean, {"mean": 1}),
    "Poisson": (lambda rate: rate, {"rate": 1}),
}


@dataclass(frozen=True)
class MonotoneContraction:
    """If `conditions` hold, W(P(x, ·), P(y, ·)) ≤ rate·|x − y| on the domain.

    Attributes
    ----------
    mean
        The stationary mean, if the mean of each draw is affine.
    mean_slope
        With `mean`, the factor by which a step multiplies the difference of two means.
    stationary_distance
        A bound on W(δₓ, π) in terms of the state x, given rate < 1, or None.
    has_closed_stage
        Whether π is proved to be inside the domain, and not only inside its closure.
    """

    rate: sp.Expr
    conditions: tuple[sp.Rel, ...]
    mean: sp.Expr | None
    mean_slope: sp.Expr | None
    stationary_distance: sp.Expr | None
    has_closed_stage: bool


@dataclass(frozen=True, repr=False, kw_only=True)
class MonotoneFormulas(Formulas):
    """The result of `derive` for a sequence of monotone draws."""

    program: StepProgram
    against: sp.Expr | None


@dataclass(frozen=True)
class _Stage:
    """A variable v in `domain`. Coupled steps from x and y have E|v − v′| ≤ rate·|x − y|.

    `affine_mean` is E[v | state], if that is affine. With `is_closed`, v depends on the state only
    through a variable with a closed range.
    """

    domain: Domain
    rate: sp.Expr
    affine_mean: sp.Expr | None
    is_closed: bool = False


def is_scalar_sequence(program: StepProgram) -> bool:
    """Return whether the step has only scalar assignments and scalar draws."""
    return all(
        not s.shape and isinstance(s.operation, Operand | IndependentDraw)
        for s in program.statements
    )


def derive_contraction(program: StepProgram) -> MonotoneContraction:
    """Apply the rule to a scalar sequence, or raise NotProved."""
    prover = _SequenceProver(program)
    definitions: dict[sp.Symbol, sp.Expr] = {}
    for statement in program.statements:
        prover.line = statement.line
        for sign, argument in statement.requirements:
            prover.require_defined(sign, substitute_checked(argument, definitions))
        match statement.operation:
            case Operand(value, ()):
                definitions[statement.target] = substitute_checked(value, definitions)
            case IndependentDraw(distribution) if not statement.shape:
                distribution = distribution.map_arguments(
                    lambda e: substitute_checked(e, definitions)
                )
                prover.add_draw(statement.target, distribution)
            case _:
                raise prover.make_error("it is not a scalar draw or assignment")
    return prover.conclude(program.next_state_symbols[0].xreplace(definitions))


class _SequenceProver:
    """Each expression is rewritten as a function of the one `variable`, which has a stage."""

    def __init__(self, program: StepProgram) -> None:
        self.state, self.state_domain = program.state, Domain.of(program.domains[0])
        self.variable, self.line = self.state, 1
        self.stages = {self.state: _Stage(self.state_domain, sp.S.One, self.state)}
        self.conditions: list[sp.Rel] = []
        if self.domain.is_bounded:
            self.require_sign(self.domain.hi - self.domain.lo, strict=True)

    @property
    def domain(self) -> Domain:
        return self.stages[self.variable].domain

    def make_error(self, cause: str) -> NotProved:
        return NotProved(f"the rule for monotone draws fails at line {self.line}: {cause}")

    def _list_variables(self, *expressions: sp.Expr) -> list[sp.Symbol]:
        return [v for v in self.stages if any(expr.has(v) for expr in expressions)]

    def _select_variable(self, *expressions: sp.Expr) -> tuple[sp.Expr, ...]:
        """Set `variable`, and return `expressions` as rational functions of it alone."""
        variables = self._list_variables(*expressions)
        for expr in expressions:
            if variables and not expr.is_rational_function(*variables):
                text, names = truncate_for_message(expr), ", ".join(map(str, variables))
                raise self.make_error(f"{text} is not a rational function of {names}")
        if len(variables) <= 1:
            self.variable = variables[0] if variables else self.state
            return expressions
        combination = next(expr for expr in expressions if expr.has(*variables))
        slopes = {v: c for v in variables if (c := sp.cancel(combination.diff(v))) != 0}
        if slopes and not self._list_variables(*slopes.values()):
            offset = sp.cancel(combination - sp.Add(*(c * v for v, c in slopes.items())))
            symbol = sp.Symbol(f"({combination})", real=True)  # no identifier has this name
            first, slope = next(iter(slopes.items()))
            others = sp.Add(*(c * v for v, c in slopes.items() if v != first))
            inverse = {first: (symbol - offset - others) / slope}
            rewritten = tuple(sp.cancel(expr.xreplace(inverse)) for expr in expressions)
            if not any(expr.has(*variables) for expr in (offset, *rewritten)):
                self.stages[symbol] = self._combine_stages(offset, slopes)
                self.variable = symbol
                return rewritten
        names = ", ".join(map(str, variables))
        raise self.make_error(f"it reads {names}, and not through one affine combination of them")

    def _combine_stages(self, offset: sp.Expr, slopes: Mapping[sp.Symbol, sp.Expr]) -> _Stage:
        """Return the stage of offset + Σ slopes[v]·v. Each slope must have a strict sign."""
        ends, closed, rate, mean = [offset, offset], [True, True], sp.S.Zero, offset
        for v, slope in slopes.items():
            stage = self.stages[v]
            sign = infer_sign(slope, {}, self.conditions, strict=True)
            if not sign:
                sign = -1 if slope.could_extract_minus_sign() else 1
                self._add_condition(sp.Gt(sign * slope, 0, evaluate=False))
            rate += sign * slope * stage.rate
            has_mean = mean is not None and stage.affine_mean is not None
            mean = mean + slope * stage.affine_mean if has_mean else None
            endpoints = list(
                zip((stage.domain.lo, stage.domain.hi), stage.domain.closed, strict=True)
            )
            for index, (end, is_closed) in enumerate(endpoints[::sign]):
                if not ends[index].is_infinite:
                    ends[index] = sign * end if end.is_infinite else ends[index] + slope * end
                closed[index] &= is_closed
        return _Stage(Domain(ends[0], ends[1], (closed[0], closed[1])), rate, mean)

    def _infer_sign(self, expr: sp.Expr, strict: bool = False) -> int | None:
        domains = {self.variable: self.domain}
        if sign := infer_sign(expr, domains, self.conditions, strict=strict):
            return sign
        if expr.free_symbols | self.domain.free_symbols == {self.variable}:
            for sign in (1, -1):
                if not find_sign_violation(
                    "positive" if strict else "nonnegative", sign * expr, domains
                ):
                    return sign
        return None

    def _add_condition(self, condition: sp.Rel) -> None:
        if condition.free_symbols:
            self.conditions += [condition] * (condition not in self.conditions)
        elif not decide_condition(condition):
            raise self.make_error(f"it needs {truncate_for_message(condition)}")

    def require_sign(self, expr: sp.Expr, strict: bool) -> None:
        """Prove expr > 0, or ≥ 0, on the domain, or reduce that to conditions on parameters."""
        try:
            self._reduce_sign(expr, strict)
        except NotProved:
            relation = f"{truncate_for_message(expr)} {'>' if strict else '≥'} 0"
            scope = f" for every {self.variable} in {self.domain}" * expr.has(self.variable)
            raise self.make_error(f"it needs {relation}{scope}, which is not proved") from None

    def _reduce_sign(self, expr: sp.Expr, strict: bool) -> None:
        v, domain = self.variable, self.domain
        if self._infer_sign(expr, strict) == 1:
            return
        if not expr.has(v):
            return self._add_condition((sp.Gt if strict else sp.Ge)(expr, 0, evaluate=False))
        if (slope := sp.cancel(expr.diff(v))).has(v):
            raise self.make_error(f"{truncate_for_message(expr)} is not affine")
        # An affine function has its sign if it has it at both ends and at one interior point.
        affine = sp.cancel(expr)
        for end, is_closed, side in zip(
            (domain.lo, domain.hi), domain.closed, (-1, 1), strict=True
        ):
            value = side * slope if end.is_infinite else affine.xreplace({v: end})
            self._reduce_sign(sp.factor(value), strict and is_closed)
        if strict:
            interior = domain.parametrize(sp.S.One) or sp.S.Zero
            self._reduce_sign(sp.factor(affine.xreplace({v: interior})), True)

    def require_defined(self, sign: str, argument: sp.Expr) -> None:
        if sign == "power":
            for requirement in list_operation_requirements(sp.Pow, argument.args):
                is_symbolic = requirement[0] == "power"
                self.require_defined(*(("positive", argument[0]) if is_symbolic else requirement))
            return
        (argument,) = self._select_variable(argument)
        if sign != "nonzero":
            self.require_sign(argument, sign == "positive")
        elif not self._infer_sign(argument, strict=True):
            if argument.has(self.variable):
                self.require_sign(argument, True)
            else:
                self._add_condition(sp.Ne(argument, 0, evaluate=False))

    def add_draw(self, target: sp.Symbol, distribution: Distribution) -> None:
        if distribution.name not in _FAMILIES:
            raise self.make_error(
                f"it has no stochastic order for the {distribution.name} distribution"
            )
        compute_mean, directions = _FAMILIES[distribution.name]
        arguments = self._select_variable(*distribution.arguments)
        rewritten = dict(zip(distribution.arguments, arguments, strict=True))
        distribution = distribution.map_arguments(rewritten.__getitem__)
        varying = {}
        for parameter, argument in zip(
            distribution.parameters, distribution.arguments, strict=True
        ):
            if argument.has(self.variable):
                if parameter not in directions:
                    raise self.make_error(f"{parameter} depends on {self.variable}")
                varying[parameter] = directions[parameter] * argument.diff(self.variable)
        for condition in distribution.conditions:
            if condition.has(sp.floor):
                self._add_condition(condition)
            else:
                self.require_sign(condition.gts - condition.lts, condition.rel_op in "<>")
        if distribution.name == "InverseGamma":
            self.require_sign(distribution.arguments[0] - 1, strict=True)  # a finite mean
        # If one parameter varies, any two of the laws are ordered.
        if len(varying) > 1 and set(map(self._infer_sign, varying.values())) not in ({1}, {-1}):
            raise self.make_error(f"the draw is not shown to be monotone in {self.variable}")
        support = distribution.support
        domain = Domain(support.lo, support.hi, support.closed)
        self.stages[target] = self._derive_stage(compute_mean(*arguments), domain)

    def _derive_stage(self, mean: sp.Expr, support: Domain) -> _Stage:
        """Multiply the rate by sup |mean′|, which must be attained or approached at an endpoint."""
        v, domain, parent = self.variable, self.domain, self.stages[self.variable]
        ends = zip((domain.lo, domain.hi), domain.closed, strict=True)
        is_closed = parent.is_closed or all(closed or end.is_infinite for end, closed in ends)
        mean = sp.cancel(mean)
        slope = sp.factor(mean.diff(v))
        sign = self._infer_sign(slope)
        if not slope.has(v):
            factor = sign * slope if sign else sp.Abs(slope, evaluate=False)
            is_affine = parent.affine_mean is not None
            affine_mean = mean.xreplace({v: parent.affine_mean}) if is_affine else None
            return _Stage(support, parent.rate * factor, affine_mean, is_closed)
        monotonicity = sign and self._infer_sign(sp.factor(sign * slope.diff(v)))
        end = domain.hi if monotonicity == 1 else domain.lo
        numerator, denominator = (e.xreplace({v: end}) for e in sp.fraction(sp.cancel(slope)))
        if not (sign and monotonicity) or end.is_infinite or denominator == 0:
            text = truncate_for_message(slope)
            raise self.make_error(f"the derivative {text} of the mean has no proved bound")
        self.require_defined("nonzero", sp.factor(denominator))
        return _Stage(support, parent.rate * sign * numerator / denominator, None, is_closed)

    def _has_closure_in_state_domain(self) -> bool:
        """Return whether each finite endpoint of `variable` is proved to be a state."""
        ends = (end for end in (self.domain.lo, self.domain.hi) if not end.is_infinite)
        conditions = (c for end in ends for c in self.state_domain.list_conditions(end))
        return all(self._infer_sign(c.gts - c.lts, c.rel_op in "<>") == 1 for c in conditions)

    def conclude(self, next_state: sp.Expr) -> MonotoneContraction:
        (next_state,) = self._select_variable(next_state)
        x, domain = self.state, self.state_domain
        for condition in domain.list_conditions(next_state):
            self.require_sign(condition.gts - condition.lts, condition.rel_op in "<>")
        stage = self._derive_stage(next_state, domain)
        is_inside = stage.is_closed or (
            next_state == self.variable and self._has_closure_in_state_domain()
        )
        mean = slope = distance = None
        if stage.affine_mean is not None:
            slope = sp.cancel(stage.affine_mean.diff(x))
            if slope != 1:
                mean = sp.factor(stage.affine_mean.xreplace({x: sp.S.Zero}) / (1 - slope))
        if mean is not None and domain != REAL_LINE:
            # For an endpoint e and Y ∼ π, E|Y − x| ≤ |x − e| + |E Y − e|.
            ends = (domain.lo, 1), (domain.hi, -1)
            bounds = [side * (x + mean - 2 * e) for e, side in ends if not e.is_infinite]
            distance = sp.Min(*bounds, evaluate=False) if len(bounds) > 1 else bounds[0]
        elif domain.is_bounded:
            distance = sp.Max(x - domain.lo, domain.hi - x, evaluate=False)
        conditions = tuple(self.conditions)
        rate = sp.factor(stage.rate)
        return MonotoneContraction(rate, conditions, mean, slope, distance, is_inside)


def derive_monotone_formulas(
    program: StepProgram, start: sp.Expr | None, against: sp.Expr | None
) -> MonotoneFormulas:
    """Return the rate and the Wasserstein bound as formulas in the parameters."""
    result, x = derive_contraction(program), program.state
    r, C, y, P, pi = (make_unused_symbol(name, program.symbols) for name in (*"rCyP", "pi"))
    n = make_step_symbol(program.symbols)
    conditions, values = result.conditions, program.values
    meaning = "the largest slopes of the conditional means, composed over the draws"
    constants = [Constant("rate", r, result.rate, conditions=conditions, meaning=meaning)]
    W, power = sp.Function("d_W"), sp.Function(f"{P}^{n}")
    conclusion = sp.Le(W(power(x), power(y)), r**n * sp.Abs(x - y), evaluate=False)
    propositions = [Proposition("Stochastically monotone draws", conditions, (conclusion,))]
    notes = ["No total-variation formula: the rule for monotone draws gives none"]
    distance, limit, title = result.stationary_distance, pi, "Convergence to stationarity"
    if against is not None:
        distance, limit = sp.Abs(x - against, evaluate=False), power(against)
        title = "Distance between two starts"
    if distance is None:
        notes.append("No bound to stationarity: the distance at step 0 has no formula")
    else:
        is_contraction = sp.Lt(result.rate, 1, evaluate=False)
        if is_contraction.free_symbols or not decide_condition(is_contraction):
            conditions += (is_contraction,)
        conclusion = sp.Le(W(power(x), limit), C * r**n, evaluate=False)
        constants += [
            Constant("W_rate", r, result.rate, None, conditions, "the Wasserstein rate"),
            Constant("W_constant", C, distance, None, conditions, "the Wasserstein constant"),
        ]
        propositions.append(Proposition(title, conditions, (conclusion,)))
        values += () if start is None else ((x, start),)
    name = program.name or "The chain"
    return MonotoneFormulas(
        name,
        tuple(constants),
        values,
        tuple(propositions),
        tuple(notes),
        program=program,
        against=against,
    )
