"""The operator 𝓛g(x) = E[g(f(x))·D_x f] of a chain, and the quantities built from it.

All of them are unevaluated. A function g is given as an expression in the state.
"""

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation, Supremum, make_fresh_symbol
from symbounds.derive.rewriting import NON_REAL_VALUES
from symbounds.distributions import Distribution
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.continuity import list_unproved_jumps


def start_derivation(chain: RandomMap, expr: sp.Expr) -> Derivation:
    """Start a derivation with the domain of the state and the conditions of the distributions."""
    if sp.sympify(expr, strict=True).has(*NON_REAL_VALUES):
        raise DoesNotApply(f"{expr} is not a real number")
    conditions = [
        condition for _, distribution in chain.noise for condition in distribution.conditions
    ]
    return Derivation.of(expr, {chain.state: chain.domain}, conditions)


def slope(chain: RandomMap) -> sp.Expr:
    """Return D_x f = |∂f/∂x|. A map that may jump in x is refused: it is not Lipschitz."""
    x, f = chain.state, chain.f
    for gap in list_unproved_jumps(f, x):
        raise DoesNotApply(f"the map may jump where {gap} = 0, so it is not locally Lipschitz")
    start = start_derivation(chain, f)
    context = Context(dict(start.ranges), start.given).enter_node(
        Expectation(f, chain.distributions)
    )
    return simplify_absolute(differentiate(f, x, for_display=True), context)


def L(chain: RandomMap, g: sp.Expr, n: int = 1) -> sp.Expr:
    """Return 𝓛ⁿg(x) = E[g(Fₙ(x))·D_x Fₙ]. For n > 1, the noises of step i have the index i."""
    body, derivative = sp.sympify(g, strict=True), slope(chain)
    distributions: dict[sp.Symbol, Distribution] = {}
    for index in range(n, 0, -1):
        noises = {
            w: _make_unused_symbol(f"{w.name}_{index}", w, chain, body) if n > 1 else w
            for w in chain.distributions
        }
        body = body.xreplace({chain.state: chain.f.xreplace(noises)}) * derivative.xreplace(noises)
        distributions |= {noises[w]: distribution for w, distribution in chain.noise}
    return Expectation(body, distributions)


def growth_ratio(chain: RandomMap, phi: sp.Expr) -> sp.Expr:
    """Return 𝓛φ(x)/φ(x)."""
    return L(chain, phi) / phi


def make_domain_supremum(chain: RandomMap, expr: sp.Expr) -> sp.Expr:
    """Return the supremum of `expr` over the interior of the domain."""
    return Supremum(expr, chain.state, chain.domain.start, chain.domain.end)


def growth_rate(chain: RandomMap, phi: sp.Expr) -> sp.Expr:
    """Return sup 𝓛φ/φ, the least r with 𝓛φ ≤ rφ."""
    return make_domain_supremum(chain, growth_ratio(chain, phi))


def make_segment_supremum(chain: RandomMap, phi: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return the supremum of φ between the points `a` and `b` of the domain."""
    phi = sp.sympify(phi, strict=True)
    y = _make_unused_symbol("y", chain.state, chain, sp.Tuple(phi, a, b))
    return Supremum(phi.xreplace({chain.state: y}), y, chain.domain.start, chain.domain.end, a, b)


def C_x(chain: RandomMap, phi: sp.Expr) -> sp.Expr:
    """Return C_x = E[|f(x) − x|·sup φ] of Theorem 5, with the supremum between x and f(x)."""
    x, f = chain.state, chain.f
    return Expectation(
        sp.Abs(f - x, evaluate=False) * make_segment_supremum(chain, phi, x, f), chain.distributions
    )


def _make_unused_symbol(name: str, like: sp.Symbol, chain: RandomMap, expr: sp.Basic) -> sp.Symbol:
    return make_fresh_symbol(name, like, (*expr.atoms(sp.Symbol), *chain.symbols))
