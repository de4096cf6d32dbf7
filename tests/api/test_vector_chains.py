"""Vector chains through the Python interface and the commands."""

import json

import numpy as np
import pytest
import sympy as sp
from sympy.stats import MultivariateNormal, Normal

import symbounds
from symbounds import Chain, InputError, NotProved
from symbounds.certify.vector.gaussian_step import recognize_step
from symbounds.io.chain_file import format_chain_fields, parse_chain, parse_chain_fields
from symbounds.models import catalog

MATRIX = np.array([[0.5, 0.25], [-0.125, 0.75]])
COVARIANCE = np.array([[1, 0.5], [0.5, 2]])
u, v, a = sp.symbols("u v a", real=True)
x, b = sp.MatrixSymbol("x", 2, 1), sp.MatrixSymbol("b", 2, 1)
A = sp.MatrixSymbol("A", 2, 2)
REGRESSION = """state = "x"
dimension = 2
domain = "R"
start = 0
step = "x ~ Normal(x - transpose(X) @ (X @ x - y)/100, 1)"
"""


def get_coefficients(chain):
    step = recognize_step(chain.kernel.numeric())
    return step.matrix.astype(float), np.array(step.covariance.tolist(), float)


def make_noise():
    return MultivariateNormal("Z", [0, 0], COVARIANCE.tolist())


def make_symbolic_matrix():
    return sp.Matrix([[2 * a, a], [-a / 2, 3 * a]])


@pytest.mark.parametrize(
    "make_chain",
    [
        lambda: Chain.from_step(
            "x ~ MultivariateNormal(A @ x, C)",
            "x",
            dimension=2,
            parameters={"A": MATRIX, "C": list(COVARIANCE)},
        ),
        lambda: Chain.from_step(
            [MultivariateNormal("x", A * x + b, sp.Matrix(COVARIANCE))],
            x,
            parameters={A: sp.Matrix(MATRIX), b: np.zeros((2, 1))},
        ),
        lambda: Chain.from_step([MultivariateNormal("x", A.T * x, sp.Matrix(COVARIANCE))], x).subs(
            {A: MATRIX.T}
        ),
        lambda: Chain(A * x + sp.Matrix([make_noise()[0], make_noise()[1]]), x).subs(A=MATRIX),
        lambda: Chain(
            sp.Matrix(MATRIX) * sp.Matrix([u, v]) + sp.Matrix([make_noise()[0], make_noise()[1]]),
            sp.Matrix([u, v]),
        ),
        lambda: Chain.from_step(
            [MultivariateNormal("x", make_symbolic_matrix() * x, sp.Matrix(COVARIANCE))], x
        ).subs(a=0.25),
        lambda: Chain.from_step(
            "z ~ MultivariateNormal([u/2 + v/4, 3*v/4 - u/8], [[1, r], [r, 2]])\n"
            "u = [1, 0] @ z\nv = [0, 1] @ z",
            ["u", "v"],
            parameters={"r": 0.5},
        ),
    ],
)
def test_every_notation_gives_the_same_step(make_chain):
    matrix, covariance = get_coefficients(make_chain())
    assert np.array_equal(matrix, MATRIX)
    assert np.array_equal(covariance, COVARIANCE)


def test_large_constant_matrix_becomes_a_parameter():
    state, matrix = sp.MatrixSymbol("x", 6, 1), np.arange(36).reshape(6, 6) / 128
    chain = Chain.from_step([MultivariateNormal("x", sp.Matrix(matrix) * state, sp.eye(6))], state)
    assert np.array_equal(get_coefficients(chain)[0], matrix)


def test_matrix_products_keep_their_meaning():
    step = [(x, b * b.T * x + 2 * x.applyfunc(lambda t: t / 4) + sp.Matrix([x[1], 0]))]
    chain = Chain.from_step(step, x, parameters={b: [1, 2]})
    assert get_coefficients(chain)[0].tolist() == [[1.5, 3], [2, 4.5]]


@pytest.mark.parametrize(
    ("make_chain", "message"),
    [
        (lambda: Chain([u + Normal("v", 0, 1), v], [u, v]), "both named v"),
        (lambda: Chain([Normal("Z", 0, 1), Normal("Z", 0, 2)], [u, v]), "both named Z"),
        (lambda: Chain([u], [u, v]), "one formula for each of 2"),
        (lambda: Chain(A.inv() * x, x), "is not supported"),
        (lambda: Chain((b * b.T).applyfunc(sp.sin) * x, x), "outer product"),
        (lambda: Chain(A, A), r"shape \(d, 1\)"),
        (lambda: Chain.from_step("x = x", "x", dimension=1001), "from 1 to 1000"),
        (lambda: Chain.from_step("u = u\nv = v", [u, v], dimension={u: 600, v: 600}), "1200 coord"),
        (lambda: Chain.from_step("x = x", "x", dimension={"y": 2}), "y is not a state name"),
        (lambda: Chain.from_step("x = [x, 1]", "x", dimension=2), "list entry is a list"),
        (lambda: Chain(A * x, x).subs(A=np.zeros((400, 400))), "more than 100000 entries"),
        (lambda: Chain(A * x, x).subs(A=np.full((2, 2), np.nan)), "not a finite number"),
        (lambda: symbounds.load("ar2").bound([1, 2, 3]), "not a list of length 3"),
        (lambda: symbounds.load("ar2").bound("[1, a]"), "only numbers"),
        (lambda: symbounds.load("ar2").bound("[1, 1e-400]"), "start must be 0 or between"),
        (lambda: symbounds.load("ar2").bound(drift="1"), "the state is a vector"),
        (lambda: symbounds.load("garch2").bound(against=[1, -1]), "against -1 is outside"),
    ],
)
def test_invalid_input(make_chain, message):
    with pytest.raises(InputError, match=message):
        make_chain()


@pytest.mark.parametrize(
    "point", ["[0.5, 0.5]", "[1/2, 5e-1]", 0.5, np.full(2, 0.5), np.full((2, 1), 0.5), (0.5, "1/2")]
)
def test_point_notations(point):
    assert symbounds.load("ar2").kernel.parse_point(point) == (sp.S.Half, sp.S.Half)


def test_state_with_numbers_and_lists():
    chain = parse_chain(
        'state = ["s", "x"]\ndimension = { x = 2 }\ndomain = ["(0, oo)", "R"]\nstart = [1, -3]\n'
        'step = "s = 1 + s/2\\nx ~ Normal(x/2, s)"'
    )
    assert chain.start == (1, -3, -3)
    assert [domain.start for domain in chain.domains] == [0, -sp.oo, -sp.oo]
    assert parse_chain_fields(format_chain_fields(chain)) == chain


def test_map_with_dimension_is_read_as_a_step():
    text = 'state = "x"\ndimension = 2\ndomain = "R"\nmap = "x/2 + Z"\n'
    text += 'noise.Z = "Normal(0, 1, size=2)"'
    assert recognize_step(parse_chain(text)).covariance.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("path", sorted(catalog.VECTORS.glob("*.toml")), ids=lambda p: p.stem)
def test_gallery_round_trip(path):
    chain = catalog.load(path.stem)
    assert parse_chain_fields(format_chain_fields(chain)) == chain


@pytest.mark.parametrize(
    ("parameters", "data"),
    [
        ("", "X2,y,X1\n2,1,1\n5,0,3\n4,1,-1\n"),
        ("", "age,y,dose\n1,1,2\n3,0,5\n-1,1,4\n"),
        ("parameters = { y = [0], X = [[0, 0]] }", "y,age,dose\n1,1,2\n0,3,5\n1,-1,4\n"),
        ("parameters = { y = [], X = [] }", "y,id,X_1,X_2\n1,7,1,2\n0,8,3,5\n1,9,-1,4\n"),
    ],
)
def test_matrix_takes_columns(tmp_path, parameters, data):
    (tmp_path / "chain.toml").write_text(REGRESSION + parameters)
    (tmp_path / "data.csv").write_text(data)
    chain = symbounds.load(tmp_path / "chain.toml").with_data(tmp_path / "data.csv")
    arrays = {symbol.name: array.convert_to_list(int) for symbol, array in chain.kernel.arrays}
    assert arrays == {"y": [1, 0, 1], "X": [[1, 2], [3, 5], [-1, 4]]}
    assert "a 3 × 2 matrix" in chain.notes[1]


def test_matrix_from_a_file_without_header(tmp_path):
    matrix = np.eye(8) / 2 + np.eye(8, k=1) / 8
    np.savetxt(tmp_path / "matrix.txt", matrix)
    chain = Chain.from_step("x ~ Normal(A @ x, 1)", "x", dimension=8)
    assert np.array_equal(get_coefficients(chain.with_data(tmp_path / "matrix.txt"))[0], matrix)


def test_reports():
    bound = symbounds.load("momentum").bound([1, 2, 3, 4])
    data = json.loads(symbounds.to_json(bound))
    assert data["start"] == ["1", "2", "3", "4"]
    assert data["stationary_mean"] == {"lower": [0] * 4, "upper": [0] * 4}
    assert "from (x, v) = (1, 2, 3, 4) to stationarity" in symbounds.text(bound)


def test_certificate_round_trip_and_false_claims():
    chain = Chain.from_step("x ~ Normal(A @ x + 1, 1)", x, parameters={A: MATRIX})
    bound = chain.bound(["sqrt(2)", 30])
    assert np.allclose(np.transpose(bound.mean), np.linalg.solve(np.eye(2) - MATRIX, [1, 1]))
    text = json.dumps(symbounds.make_certificate(bound))
    assert symbounds.verify(json.loads(text)).proved == bound.proved
    for path, value in [
        (("claims", "coordinate_means", 1, 1), "0"),
        (("claims", "total_variation", "steps"), bound.total_variation.steps - 1),
        (("chain", "parameters", "A", 0, 0), "0.9"),
        (("start", 1), "300"),
    ]:
        entry = certificate = json.loads(text)
        for key in path[:-1]:
            entry = entry[key]
        entry[path[-1]] = value
        with pytest.raises(NotProved, match="does not follow"):
            symbounds.verify(certificate)


def test_sweep():
    sweep = symbounds.load("ar2").sweep({"b": [-0.64, -1.1]}, against=0, jobs=1)
    assert sweep.columns["W_rate"] == [pytest.approx(0.8), None]
