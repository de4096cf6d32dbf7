# %% [markdown]
# # Where the paper's statements fail
#
# Several statements of Madras and Sezer (2009) are false as printed. For each we take an example
# and let `check` compare the two sides on enclosures. symbounds uses the corrected forms;
# `docs/errata.md` proves them. Throughout, $\delta(x, y)$ is the total-variation distance between
# one step from $x$ and one from $y$.

# %%
import sympy as sp
from sympy.stats import Normal

import symbounds as sb
from symbounds import logistic, theorems

R = sp.Rational
gibbs = sb.load("normal-gibbs").subs(alpha=1)


def assert_refuted(left, right):
    """Return the verdict on left ≤ right, which must be false."""
    verdict = sb.check(sp.Le(left, right, evaluate=False), digits=8)
    assert verdict.status == "refuted"
    return verdict


# %% [markdown]
# ## (37) loses a factor 2
#
# It claims $d_{TV}(n) \le \tilde C\, d_W(n - 1)$ for $K = 1$. The proof passes a bound on $\delta$
# to a theorem that needs one on $2\delta$. For a large $\alpha$, $\delta(x, y)/|x - y|$ near 0
# approaches $\frac J2\,\mathrm{E}|(1 - Z^2)/2 + \bar Y Z|$, so $\tilde C$ can be no less than that.

# %%
Z = Normal("Z", 0, 1)
constants = gibbs.subs(J=100, Ybar=5, Sigma0=50, K=1).derive()
slope = 50 * sb.E(abs((1 - Z**2) / 2 + 5 * Z))
assert_refuted(slope, constants.value("C_tilde_printed"))

# %% [markdown]
# The sharp constant, which symbounds uses, is that mean in closed form.

# %%
assert sb.enclosure(slope, 20).overlaps(sb.enclosure(constants.value("C_tilde"), 20))

# %% [markdown]
# ## So does (38)
#
# For $K = 0$ the claim is $d_{TV}(n) \le \tilde C\, d_W(n - 1)^w$. Moving the stationary mass near
# 0 down to 0 attains the sharp constant in the limit, and the printed one can lie below it.

# %%
constants = gibbs.subs(J=20, Ybar=0, Sigma0=10, K=0).derive()
assert_refuted(constants.value("C_tilde"), constants.value("C_tilde_printed"))

# %% [markdown]
# ## Theorem 12(b) has the wrong power of $\varepsilon_0$
#
# Take two points 0.02 apart and a chain that never moves, so that the total variation is 1. The
# hypotheses hold with $h = \varepsilon_0 = 0.01$, $B = 1$ and $q = 2$.

# %%
B, q, epsilon0, W = sp.S.One, sp.S(2), R(1, 100), R(2, 100)
w = q / (1 + q)
printed = (2 * q) ** -w * sp.Max((q + 1) * B ** (1 - w), (B**q * epsilon0) ** (w - 1))
assert_refuted(1, printed * W**w)

# %% [markdown]
# With the corrected constant the bound holds.

# %%
corrected = theorems.theorem_12b(B, q, epsilon0)
assert sb.check(sp.Ge(corrected.constant * W**w, 1, evaluate=False))
corrected

# %% [markdown]
# ## Lemma 19 fails for $a < 3/2$
#
# For the logistic map it claims $\delta(x, y) \le 8a|x - y|/\max(Q(x), Q(y))$. At $a = 1$, $\delta$
# is the probability that $B$ exceeds $t = Q(x)/Q(y)$, which is of the order $\sqrt{1 - t}$.

# %%
x, y = R(1, 4), R(2501, 10_000)
Qx, Qy = 4 * x * (1 - x), 4 * y * (1 - y)
delta = sp.betainc_regularized(R(3, 2), R(1, 2), Qx / Qy, 1)
assert_refuted(delta, 8 * (y - x) / Qy)

# %%
logistic.lemma_19(False)

# %% [markdown]
# ## Theorem 5 needs a locally Lipschitz map
#
# On $[0, 1]$, send $x$ to 1 if it exceeds a uniform $U$, and else to 0. The slope is almost surely
# 0, yet 0 and 1 are both fixed. symbounds refuses such a map.

# %%
s, U = sp.Symbol("x", real=True), sp.stats.Uniform("U", 0, 1)
jump = sb.Chain((1 + sp.sign(s - U)) / 2, state=s, domain="[0, 1]").bound(0, method="closed-form")
assert jump.status == "not-proved"
jump

# %% [markdown]
# ## Proposition 10(i) needs $\alpha + J/2 > 1$
#
# Otherwise $\mathrm{E}[1/G]$ is infinite, and the formula for $r_1$ is negative, which would be
# accepted as a rate below 1.

# %%
invalid = gibbs.subs(J=1, alpha=0.25, Ybar=0, Sigma0=1, K=0).bound(method="closed-form")
assert invalid.status == "not-proved"
print(invalid.reason)

# %% [markdown]
# ## The effect on the paper's numbers
#
# In cases A to C the printed bounds hold, and the sharp constants improve on them.

# %%
sb.paper()[-1]
