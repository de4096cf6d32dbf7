# %% [markdown]
# # From a CSV file to a proved burn-in
#
# Ten pumps had $y_i$ failures in $t_i$ thousand hours (Gaver and O'Muircheartaigh, 1987). Gelfand
# and Smith (1990) model them as $y_i \sim \mathrm{Poisson}(\lambda_i t_i)$, with
# $\lambda_i \sim \mathrm{Gamma}(\alpha, \beta)$ and $\beta \sim \mathrm{Gamma}(\gamma, \delta)$.

# %%
from pathlib import Path

import sympy as sp
from sympy.stats import Gamma

import symbounds as sb
from symbounds import lists

Path("pumps.csv").write_text("""pump,y,t
1,5,94.32
2,1,15.72
3,5,62.88
4,14,125.76
5,3,5.24
6,19,31.44
7,1,1.048
8,1,1.048
9,4,2.096
10,22,10.48
""")

# %% [markdown]
# ## The sampler
#
# The Gibbs sampler draws the ten rates, then $\beta$. `sympy.stats.Gamma` takes a shape and a
# scale. The symbols `y` and `t` have no value, so they take the columns with their names.

# %%
alpha, beta, gamma, delta, y, t = sp.symbols("alpha beta gamma delta y t", positive=True)
rates = Gamma("lambda", alpha + y, 1 / (t + beta))
step = [rates, Gamma(beta, gamma + lists.len(y) * alpha, 1 / (delta + lists.sum(rates)))]

model = sb.Chain.from_step(step, state=beta, start=1, name="Pump failures")
chain = model.with_data("pumps.csv", {alpha: 1.802, gamma: 0.01, delta: 1})
chain

# %% [markdown]
# ## The burn-in
#
# The density method derives the posterior from the conditionals, and bounds the total variation
# distance to it from above and from below at each step.

# %%
bound = chain.bound()
assert bound.total_variation.steps_floor <= 5 <= bound.total_variation.steps
bound

# %% [markdown]
# A simulation shares no code with the proof, and agrees with it.

# %%
sb.plot(bound, chain.simulate(copies=20_000))

# %% [markdown]
# ## The certificate
#
# It holds the step and the exact data, so it can be checked without the CSV file.

# %%
sb.save_certificate(bound, "pumps.json")
assert sb.verify("pumps.json").total_variation.steps == bound.total_variation.steps
