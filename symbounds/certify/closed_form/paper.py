"""The checker for the closed forms of the two models of Madras and Sezer (2009)."""

from symbounds.certify.closed_form.witness import PaperWitness
from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem
from symbounds.derive.paper.chains import NORMAL_GIBBS
from symbounds.derive.paper.recognition import match_model
from symbounds.errors import NotProved
from symbounds.reasons import InvalidWitness
lazy from symbounds.certify.closed_form.paper_gibbs import check_gibbs
lazy from symbounds.certify.closed_form.paper_logistic import check_logistic


def check(problem: Problem, witness: PaperWitness) -> ProvedResult:
    """Prove the bounds that `witness` selects, after recognising the chain as its model."""
    match = match_model(problem.chain)
    if match is None or match.model != witness.model:
        raise NotProved(InvalidWitness("the chain is not the model that the witness names"))
    check_model = check_gibbs if match.model == NORMAL_GIBBS else check_logistic
    return check_model(problem, match.chain, witness)
