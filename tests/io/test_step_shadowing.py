"""A name that shadows a constant has the same meaning in every field of a step program."""

import pytest
import sympy as sp
from sympy.stats import Normal

from symbounds.errors import InputError
from symbounds.io.step_file import format_step_fields, parse_step_fields
from symbounds.io.sympy_step import Metropolis, import_step

STEP = "x ~ Metropolis(log_density=-x, proposal=Normal(x, 1))"


def make_fields(name):
    return {"state": "x", "domain": f"(0, {name})", "step": STEP, "parameters": {name: 2}}


@pytest.mark.parametrize("name", ["pi", "π", "inf"])
def test_parameter_shadows_constant_in_domain(name):
    chain = parse_step_fields(make_fields(name))
    for parsed in (chain, parse_step_fields(format_step_fields(chain))):
        assert parsed.substitute_values().domains == (sp.Interval.open(0, 2),)


def test_parameter_named_oo_is_rejected_in_domain():
    with pytest.raises(InputError, match="oo is both infinity and a name"):
        parse_step_fields(make_fields("oo"))


def test_sympy_pi_in_domain_stays_constant():
    chain = import_step(STEP, "x", sp.Interval(0, sp.pi), {"pi": 2})
    for parsed in (chain, parse_step_fields(format_step_fields(chain))):
        assert parsed.substitute_values().domains == (sp.Interval(0, sp.pi),)


def test_sympy_pi_in_statement_is_rejected_only_if_shadowed():
    x = sp.Symbol("x", real=True)
    update = Metropolis(x, -sp.pi * x**2, Normal("Y", x, 1))
    assert import_step([update], x, None, {}).statements[-1].operation.log_density == -sp.pi * x**2
    with pytest.raises(InputError, match="step line 2: the name pi shadows"):
        import_step(["pi = 2", update], x, None, {})
    with pytest.raises(InputError, match="step line 1: the name pi shadows"):
        import_step([update], x, None, {"pi": 2})
