"""NumPy arrays whose entries are `fmpq` numbers while that is exact and cheap, or else balls."""

from typing import Any

import numpy as np
from flint import arb, arb_mat, fmpq, fmpq_mat

from symbounds.errors import NotProved
from symbounds.interval.arrays import Array
from symbounds.reasons import LimitExceeded

# A timeout cannot interrupt one FLINT call, so the size of each call is limited.
MAX_RATIONAL_BITS = 4096
MAX_EXACT_EXPONENT = 64
MAX_PRODUCT_TERMS = 200_000_000


def is_rational(a: Array) -> bool:
    return all(isinstance(entry, fmpq | int) for entry in a.flat)


def limit_height(x: Any) -> Any:
    """Replace a rational of more than `MAX_RATIONAL_BITS` bits with a ball."""
    return arb(x) if isinstance(x, fmpq) and x.height_bits() > MAX_RATIONAL_BITS else x


def limit_heights(a: Array) -> Array:
    return np.asarray(np.frompyfunc(limit_height, 1, 1)(a), object)


def convert_to_flint(a: Array) -> Any:
    """Return a matrix as an `fmpq_mat`, or else as an `arb_mat`."""
    return (fmpq_mat if is_rational(a) else arb_mat)(*a.shape, list(a.flat))


def multiply_arrays(left: Array, right: Array) -> Array:
    """Sum over the last axis of `left` and the first of `right`, exactly if both are rational."""
    if (count := left.size * right.size // len(right)) > MAX_PRODUCT_TERMS:
        raise NotProved(LimitExceeded("a matrix product", count, "terms", MAX_PRODUCT_TERMS))
    a = convert_to_flint(left.reshape(-1, len(right)))
    b = convert_to_flint(right.reshape(len(right), -1))
    product = a * b if type(a) is type(b) else arb_mat(a) * arb_mat(b)
    entries = np.array(list(map(limit_height, product.entries())), object)
    return entries.reshape(left.shape[:-1] + right.shape[1:])
