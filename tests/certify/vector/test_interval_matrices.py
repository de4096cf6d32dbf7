"""The matrix lemmas against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from flint import arb

from symbounds.certify.vector import matrices
from symbounds.errors import NotProved
from symbounds.interval.arrays import Interval

to_exact = np.vectorize(Fraction, otypes=[object])


def assert_contains(interval, exact):
    assert np.all(to_exact(interval.lo) <= exact) and np.all(exact <= to_exact(interval.hi))


@pytest.mark.parametrize("radii", [(0, 0), (0.1, 0), (0, 0.1), (2, 2)])
def test_product_contains_products_of_vertices(radii):
    generator = np.random.default_rng(1)
    a, b = (matrices.make_ball(generator.normal(size=(2, 2)), r) for r in radii)
    if radii == (0, 0):
        a, b = (Interval.of(generator.normal(size=(12, 12))) for _ in radii)
    product = matrices.multiply_matrices(a, b)
    for _ in range(3 if radii == (0, 0) else 200):
        u, v = (np.where(generator.random(m.lo.shape) < 0.5, m.lo, m.hi) for m in (a, b))
        assert_contains(product, to_exact(u) @ to_exact(v))


def test_product_covers_underflow_and_infinity():
    tiny = Interval.of([[1e-200]])
    assert matrices.multiply_matrices(tiny, tiny).hi > 0
    unbounded = matrices.multiply_matrices(Interval.of([[0.0]], [[np.inf]]), tiny)
    assert unbounded.hi == np.inf and unbounded.lo <= 0


def test_conversion_contains_balls():
    matrix = matrices.make_matrix([{0: arb(1) / 3, 2: arb(1, 0.5)}], 3)
    assert_contains(matrix, np.array([[Fraction(1, 3), 0, Fraction(3, 2)]]))


def test_inverse_contains_exact_inverse():
    hilbert = 1 / (1.0 + np.add.outer(range(7), range(7)))
    exact = np.array(sp.Matrix(to_exact(hilbert)).inv(), object)
    assert_contains(matrices.invert_matrix(Interval.of(hilbert)), exact)
    assert_contains(matrices.invert_matrix(Interval.of([[0.6]], [[1.4]])), Fraction(5, 3))
    for singular in (Interval.of(np.ones((2, 2))), Interval.of([[-1.0]], [[3.0]])):
        with pytest.raises(NotProved, match="singular"):
            matrices.invert_matrix(singular)


def test_eigenvalue_bound_is_valid_and_sharp():
    generator = np.random.default_rng(2)
    for _ in range(10):
        a = generator.normal(size=(3, 3))
        bound = matrices.bound_largest_eigenvalue(Interval.of(a + a.T))
        assert sp.Matrix(to_exact(bound * np.eye(3)) - to_exact(a + a.T)).is_positive_definite
        assert bound == pytest.approx(np.linalg.eigvalsh(a + a.T)[-1], abs=1e-12)
        norm = matrices.bound_spectral_norm(Interval.of(a))
        assert norm == pytest.approx(np.linalg.norm(a, 2))
    assert matrices.bound_largest_eigenvalue(matrices.make_ball(np.zeros((3, 3)), 1.0)) >= 3
