"""Derivations: sequences of steps a = b or a ≤ b, with every hypothesis that they use."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from symbounds.derive import definedness, rules
from symbounds.derive.context import Context, DoesNotApply, remove_implied_conditions
from symbounds.derive.expectation import Expectation, ScopedExpression, convert_integrals
from symbounds.derive.hypotheses import (
    Condition,
    Conditional,
    Defined,
    Hypothesis,
    Premise,
    assign_result_type,
    get_relations,
    list_symbol_conditions,
)
from symbounds.derive.rewriting import (
    NON_REAL_VALUES,
    Location,
    Relation,
    Step,
    find_positions,
    make_step,
)
from symbounds.derive.rules import Rule
from symbounds.derive.sympy_import import import_expression
from symbounds.display import Displayed
from symbounds.errors import InputError, NotProved
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import parse_number
from symbounds.interval.ball import decide_condition
from symbounds.timeout import enforce_timeout

STEP_TIMEOUT_SECONDS = 10  # of processor time
MAX_REPETITIONS = 100  # of one rule, with `everywhere`

_RELATIONS: Mapping[str, Relation] = {"=": "=", "==": "=", "≤": "≤", "<=": "≤"}
_UNSUPPORTED_BINDERS = (sp.Sum, sp.Product, sp.Limit, sp.Subs, sp.Derivative, sp.Integral)
_NUMBER_CLASSES = ("even", "odd", "prime", "composite", "integer", "rational", "algebraic")


@dataclass(frozen=True, repr=False)
class Derivation(Displayed):
    """A proof that `start` `relation` `result`, under `hypotheses`.

    Create one with `Derivation.of`. It is immutable: each method returns a new derivation.

    Attributes
    ----------
    start : sympy.Expr
        The left side.
    steps : tuple of Step
        The lines, in order.
    ranges : tuple of (sympy.Symbol, Domain)
        The interval of each variable.
    given : tuple of sympy.Basic
        The assumptions that are not side conditions of a step.

    Examples
    --------
    >>> a, b = sp.symbols("a b", real=True)
    >>> d = Derivation.of(2 * abs(a + b)).apply("triangle")
    >>> d.relation, d.result
    ('≤', 2*Abs(a) + 2*Abs(b))
    """

    start: sp.Expr
    steps: tuple[Step, ...] = ()
    ranges: tuple[tuple[sp.Symbol, Domain], ...] = ()
    given: tuple[sp.Basic, ...] = ()
    _inherited: tuple[Defined, ...] = ()  # of the lines before `subs` simplified them

    def __post_init__(self) -> None:
        assign_result_type(self, self._list_premises())

    @staticmethod
    def of(
        expr: sp.Expr,
        ranges: Mapping[sp.Symbol, Any] | None = None,
        given: Iterable[sp.Basic] = (),
    ) -> Derivation:
        """Start a derivation at `expr`.

        Parameters
        ----------
        expr : sympy.Expr
            A real expression. A float in it means its shortest decimal, and the operators of
            `sympy.stats` become unevaluated expectations.
        ranges : mapping, optional
            A `sympy.Interval`, or a pair of open endpoints, for each variable.
        given : iterable of relations, optional
            Assumptions on the parameters.

        Returns
        -------
        Derivation
            A derivation with no steps.

        Raises
        ------
        InputError
            If an argument has the wrong type, or `expr` has an unsupported node.
        """
        start = _import_line(expr)
        domains = tuple((x, _import_range(x, interval)) for x, interval in (ranges or {}).items())
        facts = (*_import_relations(given), *_list_distribution_conditions(start))
        return Derivation(start, (), domains, remove_implied_conditions(facts))

    @property
    def result(self) -> sp.Expr:
        """The right side of the last step."""
        return self.steps[-1].right if self.steps else self.start

    @property
    def relation(self) -> Relation:
        """The relation between `start` and `result`: "=" or "≤"."""
        return "≤" if any(step.relation == "≤" for step in self.steps) else "="

    @cached_property
    def conditions(self) -> tuple[sp.Basic, ...]:
        """The relations that were given, that steps need, or that make the lines defined.

        Those that the others or the symbols' assumptions imply are left out.
        """
        return remove_implied_conditions((*self.facts, *get_relations(self._domain_hypotheses)))

    @cached_property
    def hypotheses(self) -> tuple[Hypothesis, ...]:
        """Everything that the derivation assumes.

        These are the symbols' assumptions, the ranges, the `conditions`, the subexpressions
        that are not proved to be defined, and the steps that are not proved.
        """
        context, symbols = self._make_context(), self._collect_free_symbols()
        ranges = (c for x, domain in self.ranges if x in symbols for c in domain.list_conditions(x))
        hypotheses: list[Hypothesis] = [
            *list_symbol_conditions(symbols),
            *definedness.list_function_assumptions(sp.Tuple(*self._lines, *self.facts)),
            *(Condition(c, "range") for c in ranges),
            *(Condition(c, "given" if c in self.given else "rule") for c in self.conditions),
            *self._inherited,
            *(h for h in self._domain_hypotheses if isinstance(h, Defined)),
            *definedness.list_unknown_domains(self.start, context),
            *(h for e in self._lines for h in definedness.list_existence_hypotheses(e, context)),
            *self._list_premises(),
        ]
        return tuple(dict.fromkeys(hypotheses))

    @property
    def facts(self) -> tuple[sp.Basic, ...]:
        """The relations that the next step may use."""
        return (*self.given, *(c for step in self.steps for c in step.conditions))

    @property
    def _lines(self) -> tuple[sp.Expr, ...]:
        return (self.start, *(step.right for step in self.steps))

    @cached_property
    def _domain_hypotheses(self) -> tuple[Hypothesis, ...]:
        context = self._make_context()
        return tuple(h for e in self._lines for h in definedness.list_domain_hypotheses(e, context))

    @cached_property
    def _used_symbols(self) -> frozenset[sp.Symbol]:
        symbols = sp.Tuple(self.start, self.result, *self.facts).atoms(sp.Symbol)
        return frozenset(symbols | dict(self.ranges).keys())

    def _make_context(self) -> Context:
        return Context(dict(self.ranges), self.facts)

    def _collect_free_symbols(self) -> set[sp.Symbol]:
        """Return the free symbols of the lines and facts, and of the ranges of those symbols."""
        symbols: set[sp.Symbol] = sp.Tuple(*self._lines, *self.facts).free_symbols
        for _ in self.ranges:
            symbols = symbols.union(*(d.free_symbols for x, d in self.ranges if x in symbols))
        return symbols

    def _list_premises(self) -> Iterator[Premise]:
        for left, step in zip(self._lines, self.steps, strict=False):
            if not step.is_proved:
                reason = str(step.reason).replace("{", "{{").replace("}", "}}")
                template = f"{{left}} {step.relation} {{right}} ({reason})"
                yield Premise.of(template, left=left, right=step.right)

    def _append_step(self, step: Step) -> Derivation:
        return replace(self, steps=(*self.steps, step))

    def apply(self, rule: Rule | str, at: Location = None, everywhere: bool = False) -> Derivation:
        """Append the step that a rule makes.

        Parameters
        ----------
        rule : Rule or str
            A member of `symbounds.rules`, or its name.
        at : sympy.Expr, str or callable, optional
            A subexpression of `result`, its text, or a predicate on subexpressions. The rule acts
            on the first, outermost match to which it applies.
        everywhere : bool, optional
            Apply the rule repeatedly, in one step, until it no longer applies.

        Returns
        -------
        Derivation

        Raises
        ------
        DoesNotApply
            If the rule applies to no match. The message gives the reason.
        """
        rule = rules.get_rule(rule) if isinstance(rule, str) else rule
        timeout = DoesNotApply(t"{rule.name} exceeded the timeout of {STEP_TIMEOUT_SECONDS} s")
        with enforce_timeout(STEP_TIMEOUT_SECONDS, timeout):
            derivation = self._apply_once(rule, at)
            with suppress(DoesNotApply):
                for _ in range(MAX_REPETITIONS if everywhere else 0):
                    derivation = derivation._apply_once(rule, at)
        appended = Derivation(self.result, derivation.steps[len(self.steps) :])
        step = replace(appended.steps[-1], relation=appended.relation, conditions=appended.facts)
        return self._append_step(step)

    def _apply_once(self, rule: Rule, at: Location) -> Derivation:
        failures = []
        for node, path in find_positions(self.result, at):
            if isinstance(node, rule.acts_on):
                context = self._make_context()
                context.reserved_symbols = self._used_symbols
                try:
                    return self._append_step(make_step(rule, node, path, context))
                except NotProved as error:  # also for a function that Arb does not have
                    failures.append((node, error))
                except ValueError as error:  # SymPy's Max and Min refuse a value that is not real
                    if "not comparable" not in str(error):
                        raise
                    failures.append((node, DoesNotApply("it is undefined at some values")))
        if not failures:
            raise DoesNotApply(t"{rule.name} does not apply: it needs {rule.needs}")
        node, cause = failures[0]
        raise DoesNotApply(t"{rule.name} does not apply to {node}: {cause}")

    def attempt(
        self, rule: Rule | str, at: Location = None, everywhere: bool = False
    ) -> Derivation:
        """As `apply`, but return this derivation if the rule does not apply."""
        try:
            return self.apply(rule, at, everywhere)
        except DoesNotApply:
            return self

    def applicable(self, at: Location = None) -> tuple[str, ...]:
        """Return the names of the rules without arguments that apply at `at`, or anywhere."""
        find_positions(self.result, at)  # raises if `at` selects nothing
        return tuple(rule.name for rule in rules.ALL if self.attempt(rule, at) is not self)

    def back(self, steps: int = 1) -> Derivation:
        """Remove the last `steps` steps, with their conditions and premises."""
        if not 0 <= steps <= len(self.steps):
            raise InputError(f"cannot go back {steps} steps: there are {len(self.steps)}")
        return replace(self, steps=self.steps[: len(self.steps) - steps])

    def assume(self, *relations: sp.Basic) -> Derivation:
        """Add assumptions on the parameters, as `given` in `of` does."""
        return replace(self, given=(*self.given, *_import_relations(relations)))

    def cite(
        self, relation: str, right: sp.Expr, reason: str, conditions: Iterable[sp.Basic] = ()
    ) -> Derivation:
        """Append a step that nothing checks.

        Parameters
        ----------
        relation : {"=", "≤", "<="}
        right : sympy.Expr
            The new right side.
        reason : str
            The theorem that gives the step.
        conditions : iterable of relations, optional
            The hypotheses of that theorem.

        Returns
        -------
        ConditionalDerivation
            The step is a `Premise` in its `hypotheses`.
        """
        if relation not in _RELATIONS:
            raise InputError(f'relation must be "=" or "≤", not {relation!r}')
        facts = _import_relations(conditions)
        step = Step(_RELATIONS[relation], _import_line(right), reason, facts, is_proved=False)
        return self._append_step(step)

    def apply_theorem(
        self, relation: Relation, right: sp.Expr, reason: str, conditions: Iterable[sp.Basic] = ()
    ) -> Derivation:
        """Append a step by a theorem whose proof is in the docs. For use within the package."""
        right = convert_integrals(sp.sympify(right, strict=True))
        return self._append_step(Step(relation, right, reason, tuple(conditions)))

    def subs(self, values: Mapping[sp.Symbol | str, Any]) -> Derivation:
        """Substitute for free symbols in every line and hypothesis.

        Parameters
        ----------
        values : mapping
            A number or an expression for each symbol, or for its name.

        Returns
        -------
        Derivation
            Its hypotheses are those that the values do not prove.

        Raises
        ------
        DoesNotApply
            If the values refute a hypothesis, or make a line undefined.
        InputError
            If a key is not a free symbol of the derivation.
        """
        symbols = self._collect_free_symbols()
        mapping = _import_substitution(values, symbols)
        value_hypotheses = _list_value_hypotheses(mapping.values())
        assumed = (
            *get_relations(self._domain_hypotheses),
            *(c for c in get_relations(list_symbol_conditions(mapping)) if c.is_Relational),
            *(c for x, domain in self.ranges if x in mapping for c in domain.list_conditions(x)),
        )
        given = remove_implied_conditions(
            _substitute_conditions((*assumed, *self.given), mapping)
            + _substitute_conditions(get_relations(value_hypotheses), {})
        )
        conditions = [_substitute_conditions(step.conditions, mapping) for step in self.steps]
        steps = tuple(
            replace(step, right=substitute_defined(step.right, mapping), conditions=remaining)
            for step, remaining in zip(self.steps, conditions, strict=True)
        )
        ranges = tuple(
            (
                x,
                replace(
                    d, lo=substitute_defined(d.lo, mapping), hi=substitute_defined(d.hi, mapping)
                ),
            )
            for x, d in self.ranges
            if x not in mapping
        )
        start = substitute_defined(self.start, mapping)
        undecided = (h for h in (*self._inherited, *self._domain_hypotheses) if type(h) is Defined)
        expressions = [substitute_defined(h.expression, mapping) for h in undecided]
        inherited = tuple(Defined(e) for e in expressions if not Context().is_defined(e))
        inherited += tuple(h for h in value_hypotheses if isinstance(h, Defined))
        result = Derivation(start, steps, ranges, given, inherited)
        # A step may have used that a range is not empty, although its variable has now cancelled.
        cancelled = symbols - result._collect_free_symbols()
        memberships = [
            c
            for x, domain in ranges
            if x in cancelled and (domain.free_symbols or dict(self.ranges)[x] != domain)
            for c in domain.list_conditions(x)
        ]
        if any(Context().can_prove(c.negated) for c in memberships):
            raise DoesNotApply("these values leave the range of a variable empty")
        return replace(result, given=(*given, *memberships))


class ConditionalDerivation(Conditional, Derivation):
    """A derivation with a step that nothing checks. It holds only if its premises do."""


def _import_line(expr: Any) -> sp.Expr:
    """Convert a user's expression to exact numbers and capture-free binders."""
    try:
        line = import_expression(sp.sympify(expr, strict=True))
    except sp.SympifyError:
        line = None
    if not isinstance(line, sp.Expr) or line.has(*NON_REAL_VALUES):
        raise InputError(f"expected a real SymPy expression, not {expr!r}")
    for node in line.atoms(*_UNSUPPORTED_BINDERS):
        if not isinstance(node, ScopedExpression):
            raise InputError(f"{node} is not supported in a derivation")
    for step in line.atoms(sp.Heaviside):  # the rules use the range [0, 1]
        if step.args[1] not in (0, sp.S.Half, 1):
            raise InputError(f"the value of {step} at 0 must be 0, 1/2 or 1")
    return line


def _import_range(x: sp.Symbol, interval: Any) -> Domain:
    if isinstance(interval, tuple | list) and len(interval) == 2:
        interval = Domain(*map(_import_line, interval))
    if not (isinstance(x, sp.Symbol) and isinstance(interval, sp.Interval | Domain)):
        raise InputError(f"the range of {x} must map a Symbol to an Interval or a pair (low, high)")
    domain = Domain.of(interval)
    return Domain(_import_line(domain.lo), _import_line(domain.hi), domain.closed)


def _import_relations(relations: Iterable[Any]) -> tuple[sp.Basic, ...]:
    conjuncts: list[sp.Basic] = []
    for relation in relations:
        if not isinstance(relation, Boolean | bool) or isinstance(relation, sp.Symbol):
            raise InputError(f"a condition must be a SymPy relation, not {relation!r}")
        exact = import_expression(sp.sympify(relation, strict=True))
        conjuncts += exact.args if isinstance(exact, sp.And) else [exact]
    return tuple(conjuncts)


def _import_substitution(
    values: Mapping[sp.Symbol | str, Any], symbols: set[sp.Symbol]
) -> dict[sp.Symbol, sp.Expr]:
    mapping = {}
    for key, value in values.items():
        matches = [s for s in symbols if s == key] or [s for s in symbols if str(s) == str(key)]
        if not matches:
            names = ", ".join(sorted(map(str, symbols)))
            raise InputError(f"{key} is none of the parameters {names}")
        exact = _import_line(value) if isinstance(value, sp.Expr) else parse_number(value)
        if exact.has(sp.oo, -sp.oo) and not exact.has(ScopedExpression):
            raise InputError(f"the value of {key} must be finite, not {exact}")
        for symbol in matches:
            for name in _NUMBER_CLASSES:
                declared = symbol.assumptions0.get(name)
                if declared is not None and getattr(exact, f"is_{name}") is not declared:
                    declaration = name if declared else f"not {name}"
                    raise DoesNotApply(t"{symbol} is declared {declaration}, but is given {exact}")
            mapping[symbol] = exact
    return mapping


def _list_value_hypotheses(values: Iterable[sp.Expr]) -> list[Hypothesis]:
    """Return what makes `values` real. SymPy may cancel it in the lines: (√x)² becomes x."""
    listings = (definedness.list_domain_hypotheses, definedness.list_unknown_domains)
    return [h for value in values for listing in listings for h in listing(value, Context())]


def _list_distribution_conditions(expr: sp.Basic) -> Iterator[sp.Rel]:
    """Yield the conditions on the distributions in `expr` that contain no bound variable."""
    if isinstance(expr, Expectation):
        yield from (
            c for distribution in expr.distributions.values() for c in distribution.conditions
        )
    bound = expr.bound_symbols if isinstance(expr, ScopedExpression) else ()
    for argument in expr.args:
        conditions = _list_distribution_conditions(argument)
        yield from (c for c in conditions if c.free_symbols.isdisjoint(bound))


def substitute_defined(expr: sp.Expr, mapping: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Return `expr.xreplace(mapping)`, or raise `DoesNotApply` if that is not real."""
    with suppress(TypeError, ValueError):  # SymPy refuses to compare values that are not real
        result = expr.xreplace(mapping)
        if not result.has(*NON_REAL_VALUES):
            return result
    raise DoesNotApply(t"{expr} is undefined at these values")


def _substitute_conditions(
    conditions: Iterable[sp.Basic], mapping: Mapping[sp.Symbol, sp.Expr]
) -> tuple[sp.Basic, ...]:
    """Return the conditions that remain undecided; raise DoesNotApply if one is refuted."""
    undecided = []
    for condition in conditions:
        if isinstance(condition, sp.Rel):
            sides = (substitute_defined(side, mapping) for side in condition.args)
            substituted = condition.func(*sides, evaluate=False)
        else:
            substituted = substitute_defined(condition, mapping)
        if (truth := decide_condition(substituted)) is False:
            raise DoesNotApply(t"these values break the condition {condition}")
        if not truth:
            undecided.append(substituted)
    return tuple(undecided)
