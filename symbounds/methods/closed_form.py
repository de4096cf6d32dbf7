"""Derived formulas: the paper's for its two models, and the general rules for any random map."""

from symbounds.certify.closed_form.witness import PaperWitness, Witness
from symbounds.certify.method import ProgressCallback
from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.limits import TIMEOUT_SECONDS
lazy from symbounds.certify.closed_form import generic as generic_checker
lazy from symbounds.certify.closed_form import paper as paper_checker
lazy from symbounds.certify.closed_form.schema import decode_witness as decode_witness
lazy from symbounds.certify.closed_form.schema import encode_witness as encode_witness
lazy from symbounds.search.closed_form import generic as generic_search
lazy from symbounds.search.closed_form import paper as paper_search

name = "closed-form"


def is_applicable(problem: Problem) -> bool:
    return isinstance(problem.chain, RandomMap)


def get_timeout(effort: str) -> float:
    return TIMEOUT_SECONDS["symbolic"]


def propose(problem: Problem, effort: str, progress: ProgressCallback) -> Witness:
    progress("Deriving closed forms", 0)
    if problem.drift is None and (witness := paper_search.propose(problem)):
        return witness
    return generic_search.propose(problem)


def check(problem: Problem, witness: Witness) -> ProvedResult:
    if isinstance(witness, PaperWitness):
        return paper_checker.check(problem, witness)
    return generic_checker.check(problem, witness)
