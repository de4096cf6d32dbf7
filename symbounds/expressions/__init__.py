"""The expression language: its functions, parser, printer and derivatives."""

from sympy.ntheory import factor_cache

from symbounds.expressions.decisions import install_hooks

install_hooks()
# SymPy 1.14 raises ValueError for sqrt(4·10⁹² + 1), when it caches a factor that is not prime.
factor_cache.add = lambda n, factors: None
