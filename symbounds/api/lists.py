"""The list operations of the `step` language, as SymPy functions for `Chain.from_step`.

>>> y = sp.Symbol("y")
>>> sum(y**2) / len(y)
sum(y**2)/len(y)
"""

import sympy as sp

sum = sp.Function("sum")
mean = sp.Function("mean")
len = sp.Function("len")
transpose = sp.Function("transpose")
matmul = sp.Function("matmul")
