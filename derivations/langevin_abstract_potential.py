# %% [markdown]
# # The unadjusted Langevin algorithm, for any strongly convex potential
#
# Let $g = U'$ for a potential with $m \le U'' \le L$. One step of size $h$ is
# $x \mapsto x - h\,g(x) + \sqrt{2h}\,Z$. The theorems below hold for every such $U$.

# %%
import sympy as sp
from sympy.stats import Normal

import symbounds as sb

x = sp.Symbol("x", real=True)
h, m, L = sp.symbols("h m L", positive=True)
g, Z = sb.declare_function("g", derivative=(m, L)), Normal("Z", 0, 1)
langevin = sb.Chain(x - h * g(x) + sp.sqrt(2 * h) * Z, state=x, name="Unadjusted Langevin")
langevin

# %% [markdown]
# The slope $|1 - h\,g'(x)|$ is convex in $g'$, so it is largest at $m$ or at $L$.

# %%
langevin.drift(1)

# %% [markdown]
# `derive` gives both distances, and solves the condition for convergence for the step size.

# %%
formulas = langevin.derive(solve_for=h)
rate = formulas["rate"].expression
assert rate.subs({h: sp.Rational(2, 5), m: 1, L: 4}) == sp.Rational(3, 5)
formulas

# %% [markdown]
# The distance to the limit depends on $g$ at the start. That between two starts does not, so it
# has a proved number of steps for all these potentials at once.

# %%
between = langevin.subs(h=0.2, m=1, L=4).bound(2, against=-2)
assert between.wasserstein.steps == 27
between

# %% [markdown]
# For a potential with a formula, the rules find the range of $U''$ themselves. The pseudo-Huber
# potential has $L = m + 1$.

# %%
gradient = m * x + x / sp.sqrt(1 + x**2)
huber = sb.Chain(x - h * gradient + sp.sqrt(2 * h) * Z, state=x).drift(1)
assert sp.expand(huber.result) == sp.expand(rate.subs(L, m + 1))
huber

# %% [markdown]
# The file compiles with `pdflatex langevin.tex`.

# %%
with open("langevin.tex", "w", encoding="utf-8") as file:
    file.write(sb.latex(formulas))
