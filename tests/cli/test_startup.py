import subprocess
import sys

PROGRAM = """
import sys
from symbounds.cli.startup import configure_process

configure_process()
import symbounds

assert symbounds.load("ar1").bound().status == "proved"
unused = {"unittest", "numpy.f2py.rules", "sympy.plotting", "sympy.combinatorics", "scipy.stats"}
assert not unused & sys.modules.keys(), unused & sys.modules.keys()

import numpy as np
import sympy as sp
from sympy.stats import E, Normal

np.testing.assert_allclose(np.polynomial.legendre.leggauss(2)[1], 1)
assert 0 <= np.random.default_rng(0).random() < 1
assert sp.solve(sp.Symbol("x") - 2) == [2]
assert sp.Point(3, 4).distance(sp.Point(0, 0)) == 5
assert E(Normal("Z", 0, 2) ** 2) == 4
"""


def test_deferred_modules_load_only_on_use():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
