"""The symbols of a document about one chain, and the paragraphs that define them."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.names import make_step_symbol, make_unused_symbol
from symbounds.expressions.abstract import list_abstract_functions
from symbounds.report.chain_document import get_chain_symbols, list_map_equations
from symbounds.report.document import Block, Equations, Formula, Heading, Math, join_lines
from symbounds.report.printer import order_terms
from symbounds.report.prose import make_line, make_prose

_MAX_ORDERED_OPERATIONS = 16  # a longer map may need line breaks
REFERENCE: list[Block] = [
    Heading("Reference"),
    make_prose(
        t"Neal Madras and Deniz Sezer (2009). Quantitative bounds for Markov chain convergence:",
        t"Wasserstein and total variation distances. Preprint of 1 September 2009.",
    ),
]


class Notation:
    """Gives each generated object one symbol, which no other object of the document has."""

    def __init__(self, chain: RandomMap, used: Iterable[sp.Basic] = ()) -> None:
        self.chain = chain
        functions = map(sp.Symbol, list_abstract_functions(chain.f))
        self._used = [*get_chain_symbols(chain), *functions, *used]
        self._symbols: dict[Hashable, sp.Symbol] = {}
        self.assign_symbol("n", make_step_symbol(self._used).name)
        if sp.Tuple(chain.f, *self._used).has(sp.pi):  # the limit law cannot be π
            self.assign_symbol("pi", "nu")

    def __contains__(self, key: Hashable) -> bool:
        return key in self._symbols

    def __getitem__(self, name: str) -> sp.Symbol:
        return self.assign_symbol(name, name)

    def reserve_symbol(self, key: Hashable, symbol: sp.Symbol) -> None:
        self._used.append(symbol)
        self._symbols.setdefault(key, symbol)

    def assign_symbol(self, key: Hashable, *names: str) -> sp.Symbol:
        """Return the symbol of `key`. A new one has the first unused name, or else an index."""
        if key not in self._symbols:
            symbols = [make_unused_symbol(name, self._used, real=True) for name in names]
            self.reserve_symbol(key, next((s for s in symbols if s.name in names), symbols[0]))
        return self._symbols[key]

    @property
    def psi(self) -> sp.Symbol:
        """An arbitrary function of the state."""
        return self.assign_symbol("psi", "psi", "chi")

    @property
    def y(self) -> sp.Symbol:
        """An arbitrary second state."""
        return self.assign_symbol("y", "y", "z", "u")


def build_opening(notation: Notation) -> list[Block]:
    """Define the chain, its kernel, the two distances and the operator 𝓛."""
    chain, x, psi = notation.chain, notation.chain.state, notation.psi
    X, n, f, P, pi = (notation[name] for name in ("X", "n", "f", "P", "pi"))
    assumptions = [t"The noise is independent, and is drawn anew at each step."] * bool(chain.noise)
    for name, (low, high) in list_abstract_functions(chain.f).items():
        g = sp.Symbol(name)
        assumptions.append(t"The function {g} is differentiable, with ${low} ≤ {g}' ≤ {high}$.")
    if parameters := [[p] for p in chain.parameters]:
        names = join_lines(parameters)
        is_plural = len(parameters) > 1
        subject = t"The parameters {names} are" if is_plural else t"The parameter {names} is"
        assumptions.append(subject + t" real.")
    definition, *rows = list_map_equations(chain, f)
    recursion = make_line(t"${X}_({n}+1) = {f}({X}_{n})$")
    return [
        make_prose(t"Let {recursion} be the Markov chain on {chain.domain} with the random map"),
        Equations([replace(definition, right=_order_map(chain, definition.right)), *rows]),
        *([make_prose(*assumptions)] if assumptions else []),
        make_prose(
            t"Write ${P}^{n}({x}, ·)$ for the law of ${X}_{n}$ from the start {x}, and {pi} for",
            t"its limit law. The Wasserstein distance $d_W$ of two laws is the least mean distance",
            t"under a coupling. Their total variation distance $d_TV$ is the largest difference",
            t"of the probabilities of a set. For a function {psi} of the state, put",
            t"$𝓛{psi}({x}) = E[{psi}({f}({x}))*|{f}'({x})|]$.",
            t"Results are cited by their numbers in Madras and Sezer (2009).",
        ),
    ]


def _order_map(chain: RandomMap, f: sp.Expr) -> Formula:
    """Write a short sum as x − h·g(x) + Z: the state first, and the noise last."""
    if not f.is_Add or sp.count_ops(f) > _MAX_ORDERED_OPERATIONS:
        return f
    noises = chain.distributions.keys()
    first, *rest = sorted(
        order_terms(f), key=lambda t: (not noises.isdisjoint(t.free_symbols), t != chain.state)
    )
    terms = [first, *(-t if t.as_coeff_Mul()[0] < 0 else t for t in rest)]
    if any(term.is_Add for term in terms):
        return f
    template = "#" + "".join(" - #" if t.as_coeff_Mul()[0] < 0 else " + #" for t in rest)
    return Math(template, template, tuple(terms))


def build_abbreviations(notation: Notation, start: sp.Symbol) -> list[Block]:
    """Define the notation of the paper's models."""
    n, P, pi = (notation[name] for name in ("n", "P", "pi"))
    return [
        make_prose(
            t"Below, {start} is the start, and $d_W({n})$ and $d_TV({n})$ are the distances of",
            t"${P}^{n}({start}, ·)$ from {pi}.",
        )
    ]
