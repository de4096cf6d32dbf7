"""The parameters at which a rate is below 1, as plain inequalities. See docs/regions.md."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sympy as sp

from symbounds.derive.hypotheses import (
    Conditional,
    StatedHypothesis,
    assign_result_type,
    get_relations,
    list_symbol_conditions,
)
from symbounds.derive.inequalities import (
    Facts,
    factor_if_small,
    find_sign,
    get_coefficients,
    is_algebraic_relation,
    is_defined,
    is_strict,
    list_affine_forms,
    make_inequality,
    prove_relation,
    select_facts,
    simplify_conditions,
    split_inequality,
)
from symbounds.derive.simplification import simplify_formula
from symbounds.display import Displayed
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign.symbolic import get_relation_difference


@dataclass(frozen=True, repr=False)
class Region(Displayed):
    """The statement that `inequalities` imply `rate` < 1 and `conditions`.

    Attributes
    ----------
    rate : sympy.Expr
    inequalities : tuple of sympy.Basic
        Relations between the parameters, which hold together.
    hypotheses : tuple
        The rate's hypotheses that are not relations.
    parameter : sympy.Symbol or None
        The parameter that the inequalities were solved for.
    is_equivalent : bool
        Whether the converse is proved too.
    conditions : tuple of sympy.Basic
        The relations under which the rate was derived.
    """

    rate: sp.Expr
    inequalities: tuple[sp.Basic, ...]
    hypotheses: tuple[StatedHypothesis, ...] = ()
    parameter: sp.Symbol | None = None
    is_equivalent: bool = True
    conditions: tuple[sp.Basic, ...] = ()

    def __post_init__(self) -> None:
        assign_result_type(self, self.hypotheses)

    @property
    def bounds(self) -> tuple[sp.Basic, ...]:
        """The inequalities that have `parameter` alone on the left, and not on the right."""
        return tuple(c for c in self.inequalities if _is_bound(c, self.parameter))

    @property
    def unsolved(self) -> tuple[sp.Basic, ...]:
        """The other inequalities that contain `parameter`."""
        involved = (c for c in self.inequalities if self.parameter in c.free_symbols)
        return tuple(c for c in involved if c not in self.bounds)


class ConditionalRegion(Conditional, Region):
    """A region for a rate that depends on an unproved premise."""


def _is_bound(condition: sp.Basic, x: sp.Symbol | None) -> bool:
    return isinstance(condition, sp.Rel) and condition.lhs == x and not condition.rhs.has(x)


def _split_contraction_condition(rate: sp.Expr, conditions: Facts) -> Facts:
    """Return relations equivalent to `conditions` and `rate` < 1. The former define the rate."""
    below_one = sp.Lt(rate, 1, evaluate=False)
    if not is_algebraic_relation(below_one):
        return (*conditions, below_one)
    parts = split_inequality(1 - rate, True, select_facts(conditions))
    return simplify_conditions((*conditions, *parts))


def derive_region(
    rate: sp.Expr,
    hypotheses: Iterable[StatedHypothesis],
    parameter: sp.Symbol | None = None,
    values: Mapping[sp.Symbol, sp.Expr] | None = None,
) -> Region:
    """Split `rate` < 1 into plain inequalities, and solve them for `parameter`.

    If solving needs the sign of a coefficient, the region assumes its sign at `values`, and is
    then not known to be equivalent.

    >>> h, m, L = sp.symbols("h m L", real=True)
    >>> rate = sp.Max(abs(1 - h * m), abs(1 - h * L))
    >>> derive_region(rate, [h > 0, m <= L], h).bounds
    (h > 0, h < 2/L)
    """
    relations, sentences = sp.sift(hypotheses, lambda h: isinstance(h, sp.Basic), binary=True)
    assumptions = get_relations(list_symbol_conditions(rate.free_symbols))
    below_one = sp.Lt(rate, 1, evaluate=False)
    relations = tuple(c for c in dict.fromkeys((*assumptions, *relations)) if c != below_one)
    current = list(_split_contraction_condition(rate, relations))
    is_equivalent = True
    for condition in list(current) if parameter is not None else ():
        facts = select_facts(c for c in current if c != condition)
        is_solvable = is_algebraic_relation(condition) and not isinstance(condition, sp.Ne)
        if not (is_solvable and condition.has(parameter)) or _is_bound(condition, parameter):
            continue
        if is_defined(condition, facts):
            solver = _Solver(parameter, is_strict(condition), facts, values or {})
            if parts := solver.solve(get_relation_difference(condition)):
                index = current.index(condition)
                current[index : index + 1] = [*solver.assumed, *parts]
                is_equivalent &= not solver.assumed
    if parameter is not None:
        involved, others = sp.sift(current, lambda c: c.has(parameter), binary=True)
        current = [*simplify_conditions(tuple(others)), *involved]
    inequalities = tuple(dict.fromkeys(current))
    return Region(rate, inequalities, tuple(sentences), parameter, is_equivalent, relations)


class _Solver:
    """Isolates `x` in one inequality, by equivalences under `facts` and `assumed`."""

    def __init__(
        self, x: sp.Symbol, strict: bool, facts: Facts, values: Mapping[sp.Symbol, sp.Expr]
    ) -> None:
        self.x, self.strict, self.facts, self.values = x, strict, facts, values
        self.assumed: list[sp.Basic] = []

    def solve(self, difference: sp.Expr) -> list[sp.Basic] | None:
        """Return bounds on x and conditions without x, for `difference` > 0 or ≥ 0."""
        x = self.x
        match get_coefficients(difference, x, 2):
            case [a, b]:
                sign = self._choose_sign(b)
                return [self._make_bound(sign, -a / b)]
            case [c, b, a]:  # a·((x − center)² − center² + c/a)
                center = -b / (2 * a)
                return self._solve_square(x - center, self._choose_sign(a), center**2 - c / a)
        for a, b, node in list_affine_forms(difference):
            if not (a.has(x) or b.has(x)) and (b != 1 or a != 0):
                return self._solve_function(node, self._choose_sign(b), -a / b)
        factors = sp.Mul.make_args(factor_if_small(difference))
        signs = [find_sign(factor, self.facts) for factor in factors]
        if len(factors) > 1 and signs.count(None) == 1:
            return self.solve(sp.Mul(*filter(None, signs)) * factors[signs.index(None)])
        return None

    def _choose_sign(self, coefficient: sp.Expr) -> int:
        """Return the proved sign of `coefficient`, or else assume one."""
        if sign := find_sign(coefficient, self.facts):
            return sign
        is_negative = decide_condition(sp.Lt(coefficient, 0, evaluate=False), self.values)
        if is_negative is None:
            is_negative = coefficient.could_extract_minus_sign()
        sign = -1 if is_negative else 1
        self.assumed.append(make_inequality(sign * coefficient, True))
        self.facts += (self.assumed[-1],)
        return sign

    def _make_bound(self, sign: int, limit: sp.Expr) -> sp.Rel:
        relations = (sp.Gt, sp.Lt) if self.strict else (sp.Ge, sp.Le)
        return relations[sign < 0](self.x, simplify_formula(limit, self.facts), evaluate=False)

    def _require_positive(self, limit: sp.Expr, strict: bool) -> list[sp.Basic]:
        """Return `limit` > 0 or ≥ 0 as plain inequalities, which the later steps may use."""
        conditions = split_inequality(limit, strict, self.facts)
        self.facts += tuple(conditions)
        return conditions

    def _solve_square(self, u: sp.Expr, sign: int, limit: sp.Expr) -> list[sp.Basic] | None:
        """Solve u² < limit if `sign` is −1, and u² > limit for a u of known sign if it is 1."""
        limit = simplify_formula(limit, self.facts)
        root, side = sp.sqrt(limit), find_sign(u, self.facts, False)
        if sign > 0:
            has_root = find_sign(limit, self.facts, False) == 1
            return self.solve(side * u - root) if side and has_root else None
        conditions = self._require_positive(limit, self.strict)
        for difference in root + u, root - u:
            if not prove_relation(make_inequality(difference, self.strict), self.facts):
                if (bounds := self.solve(difference)) is None:
                    return None
                conditions += bounds
        return conditions

    def _solve_function(self, node: sp.Expr, sign: int, limit: sp.Expr) -> list[sp.Basic] | None:
        """Solve sign·(node − limit) > 0 for an increasing function: exp, log or a power."""
        if isinstance(node, sp.log):
            return self.solve(sign * (node.args[0] - sp.exp(limit)))
        if isinstance(node, sp.exp):
            inner, inverse = node.args[0], sp.log(limit)
        elif node.is_Pow and not node.exp.has(self.x) and find_sign(node.exp, self.facts) == 1:
            if find_sign(node.base, self.facts) != 1:
                return None
            inner, inverse = node.base, limit ** (1 / node.exp)
        else:
            return None
        # The node is positive: below a limit, that is positive too.
        if sign > 0 and find_sign(limit, self.facts) != 1:
            return None
        conditions = self._require_positive(limit, True)
        bounds = self.solve(sign * (inner - inverse))
        return bounds and [*conditions, *bounds]
