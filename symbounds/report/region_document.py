"""The region of convergence as a sentence."""

import sympy as sp

from symbounds.derive.inequalities import simplify_conditions
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.region import Region
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Heading,
    Items,
    Piece,
    make_paragraph,
)
from symbounds.report.hypotheses import (
    build_proviso,
    describe_conditions,
    format_title,
    join_conditions,
)


def build_region_document(region: Region, r: sp.Expr | None = None) -> list[Block]:
    """State the region. `r` is the symbol of the rate in the enclosing document."""
    if r is None:
        r = make_unused_symbol("r", (region.rate, *region.inequalities))
    connective = "if and only if" if region.is_equivalent else "if"
    claim: list[Piece] = ["Then ", sp.Lt(r, 1, evaluate=False)]
    if conditions := join_conditions(simplify_conditions(region.conditions)):
        claim = ["provided ", *conditions, ". These conditions and ", claim[1], " hold together"]
    # The parameter that was solved for comes first.
    ordered = dict.fromkeys((*region.bounds, *region.unsolved, *region.inequalities))
    blocks: list[Block] = [
        Heading(format_title("Region of convergence", region)),
        make_paragraph("The rate is"),
        Equations([Equation(r, "=", region.rate)]),
    ]
    if lines := describe_conditions(ordered):
        blocks += [make_paragraph(*claim, f" {connective}:"), Items(lines)]
    else:
        blocks.append(make_paragraph(*claim, " for all values of the parameters."))
    blocks += build_proviso(region.hypotheses, "This is a rate of the chain ")
    if not region.is_equivalent:
        blocks.append(make_paragraph("These inequalities are not proved to be necessary."))
    if region.parameter is not None and region.unsolved:
        blocks.append(make_paragraph("Not every condition was solved for ", region.parameter, "."))
    return blocks
