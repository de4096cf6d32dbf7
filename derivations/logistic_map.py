# %% [markdown]
# # The random logistic map
#
# Write $Q(x) = 4x(1 - x)$. The chain moves from $x$ to $B\,Q(x)$, and a larger $a$ makes $B$ less
# variable. Theorem 1 of Madras and Sezer (2009) bounds its total variation by a power of its
# Wasserstein distance. Here we derive that with explicit constants.

# %%
import sympy as sp

import symbounds as sb
from symbounds import logistic

chain = sb.load("logistic")
chain

# %% [markdown]
# ## One step from two starts (Lemma 19)
#
# The two distributions are those of $B$ and $tB$, up to scale, with $t = Q(x)/Q(y) \le 1$. For $a
# \ge 3/2$ the density of $B$ is bounded, and the distance is linear in $1 - t$.

# %%
logistic.lemma_19(True)

# %% [markdown]
# For a smaller $a$ the density has a pole at 1. The distance is then only Hölder in $t$, which the
# paper misses.

# %%
logistic.lemma_19(False)

# %% [markdown]
# $1 - t$ is large where $Q$ is small, so we need the stationary mass of that region.

# %%
logistic.derive_small_value_mass()

# %% [markdown]
# ## Theorem 1
#
# There is one statement for each range of $a$. $W$ is the Wasserstein distance one step earlier.

# %%
bounded, above_one, at_one, below_one = logistic.theorem_1()
bounded.derivation

# %%
above_one.derivation

# %%
at_one.derivation

# %%
below_one.derivation

# %% [markdown]
# ## Does the Wasserstein distance decrease?
#
# $\mathcal{L}$ has an explicit left eigenvector, and no drift function has a rate below its
# eigenvalue.

# %%
floor = logistic.derive_rate_floor()
floor

# %% [markdown]
# It equals 1 at $a = 3/2$, so no drift function exists up to there. The chain may still converge.

# %%
assert floor.subs({"a": sp.Rational(3, 2)}).result == 1
chain.subs(a=1.4).bound(method="closed-form")

# %% [markdown]
# For a large $a$, a power of $Q$ is a drift function, and both distances get a bound.

# %%
logistic.derive_drift_rate()

# %%
bound = chain.subs(a=8).bound(method="closed-form")
assert bound.total_variation
bound

# %% [markdown]
# In between, the numerical search finds one: see `automatic_search.py`.
