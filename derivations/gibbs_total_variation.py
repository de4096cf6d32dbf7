# %% [markdown]
# # The Normal Gibbs sampler: total variation
#
# Two copies that are close after $n - 1$ steps can be coupled at step $n$, except with probability
# $\delta(x, y)$, the total-variation distance between one step from $x$ and one from $y$.
# Theorem 12 of Madras and Sezer (2009) turns a bound on $\delta$ into one on the whole chain.
#
# The state enters a step only through the normal distribution of $\theta$. By Lemma 3 it is enough
# to compare two normal distributions. Lemma 15(a) changes the variance, and 15(b) the mean.

# %%
import sympy as sp

import symbounds as sb
from symbounds import normal_gibbs, theorems

a, b, t = sp.symbols("a b t", positive=True)
theorems.lemma_15a(a, b)

# %%
theorems.lemma_15b(t)

# %% [markdown]
# ## A proper prior, $K > 0$
#
# Lemma 16 adds the two parts, and bounds $\delta(x, y)/|x - y|$ over all pairs.

# %%
proper = normal_gibbs.make_sampler()
normal_gibbs.lemma_16(proper)

# %% [markdown]
# Changing the mean and the variance together is sharper. The derivative of the total variation in
# the state is half the mean absolute score, which has a closed form.

# %%
sharp = normal_gibbs.lemma_16_sharp(proper)
sharp

# %% [markdown]
# Theorem 12(a) requires a bound on the $L^1$ distance, which is $2\delta$. With
# $\delta(x, y) \le M|x - y|$ it keeps the rate.

# %%
theorems.theorem_12a(2 * sp.Symbol("M", positive=True))

# %% [markdown]
# ## The flat prior, $K = 0$
#
# Now $\delta(x, y)/|x - y|$ is unbounded near 0 (Lemma 17) ...

# %%
flat = normal_gibbs.make_sampler(flat=True)
normal_gibbs.lemma_17(flat)

# %% [markdown]
# ... but the stationary distribution has little mass there (Lemma 18).

# %%
normal_gibbs.lemma_18(flat, True)

# %% [markdown]
# Together they bound total variation by a power $w < 1$ of the Wasserstein distance, so the rate
# increases from $r$ to $r^w$.

# %%
conversion, _ = normal_gibbs.proposition_14(flat)
conversion

# %% [markdown]
# ## Numbers
#
# The paper's total-variation counts are 31 steps for case B with $K = 1$, and 10 with $K = 0$.

# %%
case_b = sb.load("normal-gibbs").subs(J=5, alpha=1, Ybar=0.5, Sigma0=5)
bounds = {f"K = {K}": case_b.subs(K=K).bound(method="closed-form") for K in (1, 0)}
assert bounds["K = 1"].total_variation.steps <= 31
assert bounds["K = 0"].total_variation.steps <= 10
print(sb.text(bounds))

# %% [markdown]
# The chain is much faster than these formulas show. `automatic_search.py` closes most of that gap.

# %%
sb.plot(bounds["K = 0"])
