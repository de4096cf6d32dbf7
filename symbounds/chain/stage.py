"""The standard form of a numeric random map, and its factorizations into stages.

The state is `X` and the noise variables are w0, w1, … in declaration order, so nothing that is
computed from a stage depends on the user's names.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.distributions import ContinuousDistribution, FiniteDistribution, StandardDistribution
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.domain import Domain
from symbounds.expressions.subexpressions import replace_subexpression

X = sp.Symbol("x", real=True)
MAX_BRANCHES = 8
MAX_MOVED_TERMS = 4  # terms without the state that a factorization may move into the inner map


@dataclass(frozen=True)
class Stage:
    """The map X ↦ f(X, noise) from `source` to `target`, with standard noise variables."""

    f: sp.Expr
    source: Domain
    target: Domain
    noise: tuple[tuple[sp.Symbol, StandardDistribution], ...]
    centre: sp.Expr = sp.S.Zero  # the chain's state is X + centre

    @property
    def slope(self) -> sp.Expr:
        return differentiate(self.f, X)

    @property
    def continuous(self) -> dict[sp.Symbol, ContinuousDistribution]:
        return {w: d for w, d in self.noise if isinstance(d, ContinuousDistribution)}

    @property
    def ranges(self) -> dict[sp.Symbol, Domain]:
        """The domain of each variable. Continuous noise is almost surely not 0."""
        return {X: self.source} | {
            w: replace(d.support, punctured=w in self.continuous and d.support.lo == -sp.oo)
            for w, d in self.noise
        }

    @cached_property
    def branches(self) -> tuple[tuple[sp.Expr, Stage], ...]:
        """(probability, stage) for each value of the finite noise, if there are few values."""
        finite = {w: d.atoms for w, d in self.noise if isinstance(d, FiniteDistribution)}
        if math.prod(map(len, finite.values())) > MAX_BRANCHES:
            return ((sp.S.One, self),)
        remaining = tuple((w, d) for w, d in self.noise if w not in finite)
        branches = []
        for atoms in product(*finite.values()):
            f = self.f.xreplace({w: value for w, (value, _) in zip(finite, atoms, strict=True)})
            branches.append((sp.Mul(*(p for _, p in atoms)), replace(self, f=f, noise=remaining)))
        return tuple(branches)

    def recentre(self, c: sp.Rational) -> Stage:
        """Return a whole step in the coordinate X − c, which changes neither distance."""
        domain = replace(self.source, lo=self.source.lo - c, hi=self.source.hi - c)
        return Stage(self.f.xreplace({X: X + c}) - c, domain, domain, self.noise, c)

    def replace_map(self, f: sp.Expr) -> Stage:
        """Return the stage with the map `f`, and only the noise variables that occur in it."""
        return replace(self, f=f, noise=tuple((w, d) for w, d in self.noise if w in f.free_symbols))


def to_standard_form(chain: RandomMap) -> tuple[Stage, dict[sp.Symbol, sp.Expr]]:
    """Return a numeric chain as a stage, and the chain's variables in terms of the stage's."""
    substitution, noise = {chain.state: X}, []
    for index, (w, distribution) in enumerate(chain.noise):
        standard = distribution.standard
        is_finite = isinstance(standard, FiniteDistribution)
        t = sp.Symbol(f"w{index}", **({"real": True} if is_finite else standard.sign_assumptions))
        substitution[w] = distribution.apply_transform(t)
        noise.append((t, standard))
    f, domain = normalize_conditionals(chain.f).xreplace(substitution), Domain.of(chain.domain)
    return Stage(f, domain, domain, tuple(noise)), substitution


def list_factorizations(f: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield (inner, outer) with f(X) = outer(inner(X)) and no shared noise, largest inner first."""
    y = sp.Symbol("y", real=True)
    for node in dict.fromkeys(sp.preorder_traversal(f)):
        if X not in node.free_symbols or node == X:
            continue
        candidates = [node]
        if node.is_Add or node.is_Mul:
            with_state = [a for a in node.args if X in a.free_symbols]
            noise_only = [a for a in node.args if a.free_symbols and a not in with_state]
            noise_only = noise_only[:MAX_MOVED_TERMS]
            for count in reversed(range(len(noise_only) + 1)):
                candidates += [node.func(*with_state, *c) for c in combinations(noise_only, count)]
        for inner in dict.fromkeys(candidates):
            outer = replace_subexpression(f, inner, y)
            if not inner.free_symbols & outer.free_symbols:
                yield inner, outer.xreplace({y: X})
