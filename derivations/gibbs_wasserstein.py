# %% [markdown]
# # The Normal Gibbs sampler: Wasserstein bounds, one rule at a time
#
# We rebuild Propositions 10 and 11 of Madras and Sezer (2009). We choose each rule and where it
# acts. The rule computes the next line, so no result below is typed in.
#
# There are $J$ normal observations with mean $\bar Y$, and a step draws their mean $\theta$ and
# then their precision $s$. The prior of $\theta$ is $N(\xi, 1/K)$.

# %%
import sympy as sp

import symbounds as sb
from symbounds import normal_gibbs, rules, theorems

model = normal_gibbs.collect_noise_terms(normal_gibbs.make_sampler())
J, K, Ybar, alpha, xi = map(model.get_parameter, ("J", "K", "Ybar", "alpha", "xi"))
s, epsilon = model.state, sp.Symbol("epsilon", positive=True)
sb.load("normal-gibbs").symbolic()

# %% [markdown]
# ## The rate $r_1$
#
# The slope of the map is divided by the square of its denominator, and $\phi(s) = 1/s^2$
# cancels that. The rate is the supremum of the growth ratio $\mathcal{L}\phi/\phi$.

# %%
d = normal_gibbs.start_rate_derivation(model, 1 / s**2)
d

# %%
d.applicable()

# %% [markdown]
# $G$ and $Z$ are independent. What is left in $Z$ is a product of two absolute values, which
# Cauchy–Schwarz turns into second moments.

# %%
d = d.apply("independence").apply("cauchy_schwarz", at=lambda node: node.has(sp.Abs))
d

# %% [markdown]
# The means now have closed forms. One of them, $\mathrm{E}[1/G]$, exists only under a condition,
# which the paper leaves out and the rule records.

# %%
d = d.apply("moments", everywhere=True)
d.conditions

# %% [markdown]
# Split the roots. In terms of $u = Js + K$, every factor is then monotone.

# %%
u = sp.Symbol("u", positive=True)
d = d.apply("split_root", at=lambda node: node.has(Ybar), everywhere=True)
r1 = d.apply(rules.change_variable(u, J * s + K)).apply("balance").apply("supremum")
r1

# %% [markdown]
# ## Truncation
#
# Theorem 5 needs $\phi \ge 1$. By Lemma 8, $\max(1, \phi/\varepsilon)$ has the rate
# $r_1 + \varepsilon A$, where $A$ bounds the mean slope over $\phi$. The same rules give $A$, once
# the square is dropped from the denominator.

# %%
A = normal_gibbs.derive_truncation_constant(model, 1 / s**2)
truncated = theorems.lemma_8(model, theorems.growth_condition(model, 1 / s**2, r1), epsilon, A)
truncated

# %% [markdown]
# ## The constant
#
# $C_s$ weighs the length of the first step by $\phi$. A long step makes $\phi(f)$ small, so the FKG
# inequality separates the two.

# %%
first_step = normal_gibbs.derive_decreasing_first_step(model, truncated.phi)
first_step

# %% [markdown]
# ## The other two drift functions
#
# $\phi = 1$ gives $r_2$. For $r_3$, bound the kernel of $\mathcal{L}$ by a product $b(s)\,\mu(dc)$;
# by Corollary 7, $b$ then has the rate $\int b\,d\mu$.

# %%
normal_gibbs.derive_rate(model, sp.S.One, proper=True)

# %%
normal_gibbs.derive_rank_one_bound(model)

# %%
normal_gibbs.derive_rank_one_rate(model)

# %% [markdown]
# ## Numbers
#
# In the paper's case B, our $r_1$ is the 0.6 of its Table 1.

# %%
assert r1.subs({J: 5, alpha: 1, Ybar: 0.5, K: 1, xi: 0}).result == sp.Rational(3, 5)

# %% [markdown]
# `bound` runs these derivations itself, and chooses the drift function and
# $\varepsilon$. The paper's Wasserstein counts are 36, 27 and 228 steps.

# %%
gibbs = sb.load("normal-gibbs").subs(alpha=1, K=1)
cases = {
    "A": gibbs.subs(J=10, Ybar=1.5, Sigma0=60),
    "B": gibbs.subs(J=5, Ybar=0.5, Sigma0=5),
    "C": gibbs.subs(J=5, Ybar=1, Sigma0=12),
}
bounds = {name: case.bound(method="closed-form") for name, case in cases.items()}
print(sb.text(bounds))

# %% [markdown]
# Each of the three rates is the best one somewhere, and for many data none is below 1.

# %%
sb.plot(gibbs.subs(J=5).sweep({"Ybar": "0:3:100", "Sigma0": "1:100:100:log"}))
