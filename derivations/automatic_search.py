# %% [markdown]
# # A drift function found by search, with upper and lower bounds on the burn-in
#
# Here the data and the prior of a Normal Gibbs sampler disagree. All three rates of Madras and
# Sezer (2009) exceed 1, so the closed forms give nothing.

# %%
import symbounds as sb

chain = sb.load("gibbs-conflict")
chain.bound(method="closed-form")

# %% [markdown]
# ## The search
#
# The search partitions the state and the noise into cells, and solves for a drift function in
# floating point. A separate checker then proves $\mathcal{L}\phi \le r\phi$ on every cell, the
# unbounded ones included. Only what it proves is reported. A higher `effort` gives finer cells.

# %%
bound = chain.bound(method="search", effort="low")
assert bound.status == "proved"
bound

# %% [markdown]
# No drift function has a rate below `rate_floor`, so the gap between the two bounds what a longer
# search could gain.

# %%
bound.rate_floor, bound.wasserstein.rate

# %% [markdown]
# ## Upper and lower bounds
#
# The same cells propagate the distribution with a proved error. That bounds the distance at
# each step from below as well as from above. The simulated estimate shares no code with the proof,
# and falls between the two.

# %%
estimate = chain.simulate()
assert (bound.wasserstein.steps_floor or 1) <= estimate.wasserstein.steps <= bound.wasserstein.steps
sb.plot(bound, estimate)

# %% [markdown]
# ## The certificate
#
# A certificate holds the chain, the cells and the drift function. `verify` repeats the check from
# those alone.

# %%
sb.save_certificate(bound, "conflict.json")
assert sb.verify("conflict.json").wasserstein.steps == bound.wasserstein.steps

# %%
print(sb.latex(bound, "proposition"))
