# %% [markdown]
# # Your own chain, from its definition to LaTeX
#
# A population of size $x \in (0, 1)$ breeds up to $1 - 1/(2 + kx)$, and a uniform fraction $U$
# survives the winter. How fast does it converge?

# %%
import sympy as sp
from sympy.stats import Uniform

import symbounds as sb
from symbounds import theorems

x, k = sp.symbols("x k", positive=True)
U = Uniform("U", 0, 1)
chain = sb.Chain(U * (1 - 1 / (2 + k * x)), state=x, domain="(0, 1)", name="A population")
chain

# %% [markdown]
# ## Is it a contraction on average?
#
# Two copies that share their noise move apart by the slope of the map. We want a function
# $\phi > 0$ and a rate $r < 1$ with $\mathcal{L}\phi = \mathrm{E}[\phi(f)\,|f'|] \le r\phi$.
# Try $\phi = 1$ first, by hand. A derivation can list the rules that apply to it.

# %%
manual = chain.derivation(chain.L(1, evaluate=False))
manual.applicable()

# %%
manual = manual.apply("moments")
manual

# %% [markdown]
# A rule that does not apply says why, and `back` undoes a step.

# %%
try:
    manual.apply("triangle")
except sb.NotProved as error:
    print(error)

manual.back()

# %% [markdown]
# `drift` picks the rules itself, and takes the supremum over $x$ too.

# %%
constant_drift = chain.drift(1)
assert constant_drift.result == k / 8
constant_drift

# %% [markdown]
# ## Theorem 6, on two sets
#
# That settles $k < 8$. At $k = 10$ a small population expands, but it is unlikely to stay small,
# and Theorem 6 can use this. It needs the kernel of $\mathcal{L}$, the $K$ in
# $\mathcal{L}g(x) = \int K(x, z)\, g(z)\, dz$.

# %%
steep = chain.subs(k=10)
z = sp.Symbol("z", positive=True)
sp.simplify(theorems.transition_density(steep.map, z, weight=steep.slope).subs(k, 10))

# %% [markdown]
# So $K(x, z) \le 10z/(1 + 10x)^2$. That is at most $11z$ for $x \le 1/4$, and at most $0.9z$
# beyond. The theorem takes these two densities, written in the state, and proves both claims. It
# integrates them over the two sets to get a matrix $Q$, and finds a positive $p$ with $Qp \le rp$.

# %%
cut = sp.Rational(1, 4)
sets = [sp.Interval.Lopen(0, cut), sp.Interval.open(cut, 1)]
densities = [11 * x, 9 * x / 10]
two_sets = theorems.theorem_6(steep.map, 1, sets, densities)
assert two_sets.rate < 0.8
assert "Conditional" not in type(two_sets).__name__
two_sets

# %% [markdown]
# A wrong density is refused, with the point where it fails.

# %%
try:
    theorems.theorem_6(steep.map, 1, sets, [densities[0], x / 2])
except sb.NotProved as error:
    print(error)

# %% [markdown]
# Theorem 5 turns the drift function into a bound on the Wasserstein distance, from any start $x$.

# %%
wasserstein = theorems.theorem_5(steep.map, two_sets)
wasserstein

# %% [markdown]
# ## Check and export
#
# `check` proves or refutes a claim over a whole range of a parameter. Here: for $k \le 7$, the mean
# slope is below 0.9 everywhere.

# %%
verdict = sb.check(manual.result < sp.Rational(9, 10), over={k: (1, 7), x: chain.map.domain})
assert verdict.status == "proved"
verdict

# %% [markdown]
# A simulation shows how sharp the bound is. It proves nothing.

# %%
steep.simulate(start=0.01)

# %% [markdown]
# One derivation for a paper of your own, and then everything as a document for pdflatex.

# %%
print(sb.latex(constant_drift, "derivation"))

# %%
with open("population.tex", "w", encoding="utf-8") as file:
    file.write(sb.latex([steep, constant_drift, two_sets, wasserstein]))
