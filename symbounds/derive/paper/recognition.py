"""Recognition of the paper's models, up to a renaming of their symbols."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations, product

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.paper.chains import LOGISTIC, NORMAL_GIBBS, make_logistic_map, make_sampler
from symbounds.errors import InputError
from symbounds.expressions.definedness import follows_from_assumptions

type _Renaming = Mapping[sp.Symbol, sp.Symbol]


@dataclass(frozen=True)
class ModelMatch:
    """A proof that a chain is one of the paper's models.

    Attributes
    ----------
    model
        The built-in name of the model.
    symbols
        The paper's symbol for the state, each noise variable and each parameter of the chain.
    chain
        The paper's chain with the values of the matched chain.
    """

    model: str
    symbols: _Renaming
    chain: RandomMap


@lru_cache(maxsize=64)
def match_model(chain: RandomMap) -> ModelMatch | None:
    """Return the model that equals `chain` after a renaming and allows its values, or None."""
    for model, template in ((NORMAL_GIBBS, make_sampler()), (LOGISTIC, make_logistic_map())):
        for renaming in _list_renamings(chain, template):
            if _is_equal_after_renaming(chain, template, renaming):
                values = {renaming[p]: value for p, value in chain.values if p in renaming}
                # The renaming applied the template's assumptions, so the values must satisfy them.
                with suppress(InputError):
                    return ModelMatch(model, renaming, template.subs(values))
    return None


def _group_symbols(chain: RandomMap) -> dict[tuple[str, int, int], list[sp.Symbol]]:
    """Group the symbols by role and by their occurrences in the map and in the distributions."""
    roles = {chain.state: "state"} | {w: d.name for w, d in chain.noise}
    roles |= dict.fromkeys(chain.parameters, "parameter")
    arguments = sp.Tuple(*(argument for _, d in chain.noise for argument in d.arguments))
    groups = defaultdict(list)
    for symbol, role in roles.items():
        groups[role, chain.f.count(symbol), arguments.count(symbol)].append(symbol)
    return groups


def _list_renamings(chain: RandomMap, template: RandomMap) -> Iterator[_Renaming]:
    """Yield the bijections between the symbols of two chains that preserve `_group_symbols`."""
    if chain.domain != template.domain or len(chain.parameters) != len(template.parameters):
        return
    sources, targets = _group_symbols(chain), _group_symbols(template)
    if {key: len(g) for key, g in sources.items()} != {key: len(g) for key, g in targets.items()}:
        return
    symbols = [symbol for group in sources.values() for symbol in group]
    for images in product(*(permutations(targets[key]) for key in sources)):
        yield dict(zip(symbols, (image for group in images for image in group), strict=True))


def _is_equal_after_renaming(chain: RandomMap, template: RandomMap, renaming: _Renaming) -> bool:
    """Return whether the distributions and the map are the template's, and are defined as typed."""
    f = chain.f.xreplace(renaming)
    noise = {renaming[w]: d.map_arguments(lambda e: e.xreplace(renaming)) for w, d in chain.noise}
    return (
        noise == template.distributions
        and (f == template.f or sp.signsimp(f) == sp.signsimp(template.f))  # (u − v)² = (v − u)²
        and all(
            follows_from_assumptions((sign, e.xreplace(renaming))) for sign, e in chain.requirements
        )
    )
