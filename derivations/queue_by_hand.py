# %% [markdown]
# # The M/M/1 queue by hand, from a blank page to a theorem
#
# Customers arrive at rate $\lambda$ and are served at rate $\mu$. Successive waiting times follow
# Lindley's recursion $x \mapsto \max(0, x + S - A)$.

# %%
import sympy as sp
from sympy.stats import Exponential

import symbounds as sb
from symbounds import theorems

x = sp.Symbol("x", nonnegative=True)
lam, mu, theta = sp.symbols("lambda mu theta", positive=True)
S, A = Exponential("S", mu), Exponential("A", lam)
queue = sb.Chain(sp.Max(0, x + S - A), state=x, name="The M/M/1 queue")
queue

# %% [markdown]
# ## The rate
#
# The slope is 1 unless the queue empties, so $\phi = 1$ gives no contraction. Try
# $\phi = e^{\theta x}$, and leave $\theta$ free.

# %%
phi = sp.exp(theta * x)
rate = queue.derivation(queue.growth_rate(phi))
rate.applicable()

# %% [markdown]
# Where the indicator is 1 the maximum is its second argument. Drop the indicator, and what remains
# is a moment generating function.

# %%
rate = rate.apply("drop_indicator").apply("moments")
rate

# %% [markdown]
# Every $\theta$ in $(0, \mu)$ gives a drift inequality. The best is the midpoint of $-\lambda$ and
# $\mu$. `theorems.optimize_drift(family)` would find it too.

# %%
family = theorems.growth_condition(queue.map, phi, rate)
drift = theorems.choose_parameters(family, {theta: (mu - lam) / 2})
assert drift.rate == 4 * lam * mu / (lam + mu) ** 2
drift

# %% [markdown]
# ## The constant
#
# Theorem 5 needs the mean length of the first step, weighted by $\phi$. Clipping at 0 only shortens
# that step, so it can be removed.

# %%
cost = queue.derivation(queue.C_x(phi)).apply("supremum").apply("unclip", everywhere=True)
cost = cost.apply("split_max").apply("triangle").apply("moments")
cost

# %% [markdown]
# ## The theorem
#
# `derive` takes both derivations, and adds total variation by a one-shot coupling.

# %%
formulas = queue.derive(drift=drift, cost=cost)
assert formulas["W_rate"].expression == formulas["TV_rate"].expression == drift.rate
formulas

# %% [markdown]
# At $\lambda = 1$ and $\mu = 2$, the theorem needs more steps than a simulation suggests.

# %%
example = queue.subs({lam: 1, mu: 2})
proved, estimated = example.bound(0, method="closed-form"), example.simulate(0, copies=20_000)
assert proved.wasserstein.steps >= estimated.wasserstein.steps
proved

# %% [markdown]
# The file compiles with `pdflatex queue.tex`.

# %%
with open("queue.tex", "w", encoding="utf-8") as file:
    file.write(sb.latex(formulas))
