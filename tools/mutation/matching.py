"""Locate and replace code by its syntax tree, whatever its identifiers are called."""

import ast
import builtins
import copy

IDENTIFIER_FIELDS = {ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg", ast.arg: "arg"}


class StaleMutant(Exception):
    """The mutant does not identify exactly one change to the source."""


def parse_fragment(text):
    """Return the tree of one expression or statement."""
    (node,) = ast.parse(text).body
    return node.value if isinstance(node, ast.Expr) else node


def _unify(pattern, node, renaming):
    """Return whether the trees are equal up to `renaming`, which this extends."""
    if type(pattern) is not type(node):
        return False
    if isinstance(pattern, list):
        return len(pattern) == len(node) and all(
            _unify(a, b, renaming) for a, b in zip(pattern, node, strict=True)
        )
    if not isinstance(pattern, ast.AST):
        return pattern == node
    for field, value in ast.iter_fields(pattern):
        other = getattr(node, field)
        if field == IDENTIFIER_FIELDS.get(type(pattern)):
            if renaming.setdefault((field, value), other) != other:
                return False
        elif field != "ctx" and not _unify(value, other, renaming):
            return False
    return True


def find_match(pattern, module):
    """Return the node with the shape of `pattern` that shares most of its identifiers."""
    matches = []
    for node in ast.walk(module):
        if _unify(pattern, node, renaming := {}):
            score = sum(old == new for (_, old), new in renaming.items())
            matches.append((score, node, renaming))
    best_score = max((score for score, _, _ in matches), default=0)
    best = [(node, renaming) for score, node, renaming in matches if score == best_score]
    if len(best) != 1:
        raise StaleMutant(f"{len(best)} matches")
    return best[0]


def mutate_source(source, original, replacement):
    """Return `source` with the match of `original` changed to `replacement`."""
    module = ast.parse(source)
    target, renaming = find_match(parse_fragment(original), module)
    substitute = copy.deepcopy(parse_fragment(replacement))
    for node in ast.walk(substitute):
        if field := IDENTIFIER_FIELDS.get(type(node)):
            name = getattr(node, field)
            name = renaming.get((field, name), name)
            # An unknown name would fail the tests for the wrong reason.
            if field == "id" and name not in source and not hasattr(builtins, name):
                raise StaleMutant(f"unknown name {name}")
            setattr(node, field, name)

    class Replacer(ast.NodeTransformer):
        def visit(self, node):
            return substitute if node is target else self.generic_visit(node)

    return ast.unparse(Replacer().visit(module))
