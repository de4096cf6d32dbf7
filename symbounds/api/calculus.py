"""The members of `Chain` that return symbols, expressions and derivations."""

from collections.abc import Iterable

import sympy as sp

from symbounds.chain.lowering import find_lowering_obstacle, lower_program
from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.display import Displayed
from symbounds.errors import InputError
from symbounds.expressions.parser import normalize_name, parse_expression, parse_number
from symbounds.limits import enforce_work_timeout
lazy from symbounds.derive import operator
lazy from symbounds.derive.automatic import bound_above
lazy from symbounds.derive.derivation import Derivation
lazy from symbounds.derive.expectation import Expectation
lazy from symbounds.derive.sympy_import import extract_random_variables

MAX_OPERATOR_POWER = 20


class ChainCalculus(Displayed):
    """The base class of `Chain`: the symbols of its kernel, and the operator 𝓛 of its map."""

    kernel: RandomMap | StepProgram

    @property
    def map(self) -> RandomMap:
        """The chain as a random map. Raises `NotProved` for a step that does not lower to one."""
        if isinstance(self.kernel, StepProgram):
            return lower_program(self.kernel)
        return self.kernel

    @property
    def state(self) -> sp.Symbol | tuple[sp.Symbol, ...]:
        """The symbol of the state, or a tuple if the state has several names."""
        if isinstance(self.kernel, StepProgram) and not self.kernel.is_scalar:
            symbols = self.kernel.state_symbols
            return symbols if len(symbols) > 1 else symbols[0]
        return self._match_symbols([self.kernel.state])[0]

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        """The symbols of the parameters, sorted by name."""
        return self._match_symbols(self.kernel.parameters)

    @property
    def f(self) -> sp.Expr:
        """The map, with the parameters' values substituted."""
        return self.map.substitute_values().f

    @property
    def slope(self) -> sp.Expr:
        """D_x f, the absolute derivative of the map in the state."""
        with enforce_work_timeout():
            return operator.slope(self.map.substitute_values())

    def expr(self, expression: sp.Expr | str | float) -> sp.Expr:
        """Return an expression in the chain's own symbols.

        Parameters
        ----------
        expression : sympy.Expr, str or number
            Its symbols are matched with the chain's by name.

        Returns
        -------
        sympy.Expr

        Examples
        --------
        >>> from symbounds import load
        >>> load("queue").expr("sqrt(w^2)")
        w
        """
        if isinstance(expression, str):
            return parse_expression(expression, self._get_symbols(), free=True)
        if not isinstance(expression, sp.Basic):
            return parse_number(expression)
        symbols = {symbol.name: symbol for symbol in self._get_symbols()}
        body, _ = extract_random_variables(expression)
        return body.xreplace(
            {s: symbols.get(normalize_name(s.name), s) for s in body.atoms(sp.Symbol)}
        )

    def _match_symbols(self, symbols: Iterable[sp.Symbol]) -> tuple[sp.Symbol, ...]:
        by_name = {symbol.name: symbol for symbol in self._get_symbols()}
        return tuple(by_name.get(symbol.name, symbol) for symbol in symbols)

    def _get_symbols(self) -> tuple[sp.Symbol, ...]:
        """Return the symbols of the random map, which have signs, if there is one."""
        kernel = self.kernel
        if isinstance(kernel, StepProgram):
            is_complete = kernel.is_scalar and kernel.has_statements
            if not is_complete or find_lowering_obstacle(kernel):
                return kernel.symbols
        return self.map.symbols

    def _substitute_values(self, expression: sp.Expr | str | float) -> sp.Expr:
        return self.expr(expression).xreplace(dict(self.map.values))

    def E(self, expression: sp.Expr | str) -> sp.Expr:
        """Return the unevaluated expectation over the chain's noise.

        Parameters
        ----------
        expression : sympy.Expr or str

        Returns
        -------
        sympy.Expr

        Examples
        --------
        >>> from symbounds import load
        >>> load("queue").E("S * A")
        E[A*S]
        """
        return Expectation(
            self._substitute_values(expression), self.map.substitute_values().distributions
        )

    def L(self, phi: sp.Expr | str | float, n: int = 1, *, evaluate: bool = True) -> sp.Expr:
        """Return 𝓛ⁿφ(x) = E[φ(Fₙx)·D_x Fₙ].

        Parameters
        ----------
        phi : sympy.Expr, str or number
            A function of the state.
        n : int
            The number of steps, from 0 to 20.
        evaluate : bool
            Whether to replace expectations by closed forms where the rules reach one.

        Returns
        -------
        sympy.Expr
            A Piecewise if the closed form needs a condition on the parameters.

        Examples
        --------
        >>> from symbounds import load
        >>> load("gibbs-b-flat").L("1/s^2")
        1/(5*s**2)
        """
        if not 0 <= n <= MAX_OPERATOR_POWER:
            raise InputError(f"n must be between 0 and {MAX_OPERATOR_POWER}, not {n}")
        with enforce_work_timeout():
            result = operator.L(self.map.substitute_values(), self._substitute_values(phi), n)
            return self._evaluate_moments(result) if evaluate else result

    def growth_ratio(self, phi: sp.Expr | str | float, *, evaluate: bool = True) -> sp.Expr:
        """Return 𝓛φ/φ.

        Parameters
        ----------
        phi, evaluate
            As for `L`.

        Returns
        -------
        sympy.Expr

        Examples
        --------
        >>> from symbounds import load
        >>> load("gibbs-b-flat").growth_ratio("1/s^2")
        1/5
        """
        ratio = self.L(phi, evaluate=False) / self._substitute_values(phi)
        with enforce_work_timeout():
            return self._evaluate_moments(ratio) if evaluate else ratio

    def growth_rate(self, phi: sp.Expr | str | float) -> sp.Expr:
        """Return the unevaluated supremum of 𝓛φ/φ, from which a derivation of a rate starts.

        Parameters
        ----------
        phi : sympy.Expr, str or number
            The drift function.

        Returns
        -------
        sympy.Expr

        Examples
        --------
        >>> from symbounds import load
        >>> load("queue").growth_rate(1)
        sup[E[Heaviside(-A + S + w)] : w in (0, oo)]
        """
        with enforce_work_timeout():
            return operator.growth_rate(self.map.substitute_values(), self._substitute_values(phi))

    def _evaluate_moments(self, expr: sp.Expr) -> sp.Expr:
        derivation = self.derivation(expr).attempt("moments", everywhere=True)
        conditions = [condition for step in derivation.steps for condition in step.conditions]
        if not conditions:
            return derivation.result
        return sp.Piecewise((derivation.result, sp.And(*conditions)), (expr, True))

    def C_x(self, phi: sp.Expr | str | float) -> sp.Expr:
        """Return the unevaluated constant of Theorem 5.

        Parameters
        ----------
        phi : sympy.Expr, str or number
            The drift function.

        Returns
        -------
        sympy.Expr

        Examples
        --------
        >>> from symbounds import load
        >>> load("ar1").C_x(1)
        E[Abs(sqrt(3)*Z/2 - x/2)]
        """
        return operator.C_x(self.map.substitute_values(), self._substitute_values(phi))

    def derivation(self, expression: sp.Expr | str) -> Derivation:
        """Start a derivation that assumes the chain's domain and distributions.

        Parameters
        ----------
        expression : sympy.Expr or str

        Returns
        -------
        Derivation

        Examples
        --------
        >>> from symbounds import load
        >>> chain = load("queue").symbolic()
        >>> chain.derivation(chain.E("A^2")).apply("moments").result
        2/load**2
        """
        expression = self._substitute_values(expression)
        return operator.start_derivation(self.map.substitute_values(), expression)

    def drift(self, phi: sp.Expr | str | float) -> Derivation:
        """Derive a rate r with 𝓛φ ≤ rφ, as far as the rules apply.

        Parameters
        ----------
        phi : sympy.Expr, str or number
            The drift function.

        Returns
        -------
        Derivation

        Examples
        --------
        >>> from symbounds import load
        >>> load("gibbs-a-flat").drift("1/s^2").result
        1/10
        """
        chain = self.map.substitute_values()
        with enforce_work_timeout():
            rate = operator.growth_rate(chain, self._substitute_values(phi))
            return bound_above(chain, rate, general=True)
