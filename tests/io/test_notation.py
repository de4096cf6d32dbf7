"""Steps, lists and tables as people type and save them: the clean result, or the cause."""

import re

import numpy as np
import pytest
import sympy as sp

from symbounds import Chain, InputError
from symbounds.chain.values import parse_value
from symbounds.io.chain_file import parse_chain

HEADER = 'state = "x"\ndomain = "R"\n'
PARAMETERS = {"y": [1, 2], "A": [[1, 0], [2, 1]]}
CLEAN_STEP = "z ~ Normal(x^2, 1)\nx = z/2 - sum(A @ y)"
REGRESSION = "b ~ Normal(b - transpose(X) @ (X @ b - y)/50, 1)"


def list_operations(step):
    statements = Chain.from_step(step, "x", parameters=PARAMETERS).kernel.statements
    return [(statement.target, statement.operation) for statement in statements]


@pytest.fixture
def read_regression(tmp_path):
    def read_arrays(text):
        (tmp_path / "data.csv").write_bytes(text.encode())
        chain = Chain.from_step(REGRESSION, "b", dimension=2).with_data(tmp_path / "data.csv")
        return {symbol.name: array.convert_to_list(float) for symbol, array in chain.kernel.arrays}

    return read_arrays


@pytest.mark.parametrize(
    "step",
    [
        "z ~ normal(x**2, 1); x = z/2 - sum(A @ y);",
        "// draw\nz ~ Normal(x^2, 1); // first; x = 0\nx = z/2 - sum(A @ y) # (second",
        "z ∼ Normal(x², 1,)\r\n\tx\t<- z/2 − Sum(A %*% y)\r\n",
        "z ~\n  Normal(x^2,\n  # scale\n  1)\nx ← z/2 -\n\n  sum(A @ y)",
        "z ~ Normal(x^2, 1)\nx := z/2\n  - sum(A @ y)",
        "z ~ Normal(x^2, 1) # draw\u2028x = z/2 \\\n - sum(A @ y)",
    ],
)
def test_step_notation_gives_the_clean_statements(step):
    assert list_operations(step) == list_operations(CLEAN_STEP)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("x = x // 2", "a comment starts with #"),
        ("z = 1; z = 2\nx = (z\nx = 2", "line 2: a bracket is never closed"),
        ("x = x -", "at the end of 'x -'"),
        ("x, z = z, x", "assign one name at a time"),
        ("x = y[1]", "a list has no index"),
        ("for (i in 1:2) {\nx = 1\n}", "line 1: expected 'name ~"),
        ("x = sum(t(A) @ y)", "write transpose(A)"),
        ("x = sum(A.T @ y)", "write transpose(A)"),
        ("x = x/length(y)", "write len(v)"),
        ("x = x/2 + Normal(0, 1)", "a draw is a statement of its own"),
        ("x ~ dnorm(x/2, 4)", "not a precision"),
        ("x = sum([1 -2])", "a comma is missing in '1 -2'"),
        ("z ~ Normal(y, 1, size=1)\nx = sum(z)", "size is 1, but an argument is a list"),
        ("x = x;" * 201, "more than 200 draws and assignments"),
        (f"x = x{' ' * 100_000}+ 1", "more than 100000 characters"),
        ("x = " + "+".join(f"a{i}" for i in range(501)), "more than 500 parameters"),
        (f"x = sum([{','.join(f'x+{i}' for i in range(317))}])", "317 distinct formulas"),
    ],
    ids=lambda value: value[:30],
)
def test_unsupported_step_notation_names_the_cause(step, message):
    with pytest.raises(InputError, match=re.escape(message)):
        list_operations(step)


@pytest.mark.parametrize(
    "value",
    [
        *("[0.1,-2]", "[.1, −2.,]", "(1/10, -2)", "c(1e-1, -2)", "array([ 0.1, -2. ])"),
        *(np.array([0.1, -2], np.float32), [np.array(0.1), np.int8(-2)], ("+0.10", "1 - 3")),
    ],
    ids=str,
)
def test_list_notation_gives_the_exact_entries(value):
    assert parse_value(value).entries == (sp.Rational(1, 10), -2)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("[ 1.5 -2.  ]", "a comma is missing in '1.5 -2.'"),
        ("[1, 2\n -3, 4]", "a comma is missing in '2 -3'"),
        ("[0,5, 1,5]", "may be part of a number"),
        ("[[1,000, 20], [3, 4, 5]]", "may be part of a number"),
        ("1,2", "write a list as [1, 2]"),
        ("[1, NA]", "entry 2 is not a number"),
        (np.ma.array([1.0, 2.0], mask=[False, True]), "entry 2: expected a number"),
        ([f"{i} + 1" for i in range(1001)], "more than 1000 distinct formulas"),
        (range(10**12), "more than 100000 entries"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_ambiguous_list_names_the_cause(value, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_value(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('step = "x = sum(y)"\nparameters.y = [0,5, 1,5]', "line 4: a comma in"),
        ('step = "x = sum(y)"\nparameters.y = [\n  1, .5,\n]', "a digit on each side"),
        ('step = "x = sum(y)"\nparameters.y = [1, −2]', "write the minus sign as -"),
        ('step = "x = sum(y)"\nparameters.y = c(1, 2)', "write a list as [1, 2]"),
        ('step = "z = 1\nx = z"', 'between """ and """'),
        ('step = """\nx = x/2 # \\sigma\n"""', "text with a backslash"),
        ('map = """sum(y) # total\n + x"""\nparameters.y = [1]', "unexpected '#'"),
        ('[parameters]\nstep = "x = x/2"', "'map' or 'step' is missing"),
    ],
)
def test_chain_file_error_names_the_cause(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_chain(HEADER + text)


@pytest.mark.parametrize(
    "text",
    [
        '"","y","a","b"\n"1",1.5,1,0.5\n"2",0.25,3,-1\n',  # write.csv
        '"y" "a" "b"\n"1" 1.5 1 0.5\n"2" 0.25 3 -1\n',  # write.table
        "Unnamed: 0,y,a,b\n0,1.5,1,0.5\n1,0.25,3,-1\n",  # pandas, saved twice
        "y,0,1\n1.5,1,0.5\n0.25,3,-1\n",  # pandas, with default names
        "      y  a    b\n0  1.50  1  0.5\n1  0.25  3 -1.0\n",  # a printed DataFrame
        "# y,a,b\n1.5e+00,1,0.5\n2.5e-01,3,-1\n",  # numpy.savetxt
        "\ufeffsep=;\r\nID;y;a;b;\r\n1;1,5;1;0,5;\r\n2;0,25;3;−1;\r\n;;;;\r\n",  # Excel
        "Y,A,B\n1.5,1,0.5\n0.25,3,-1\n",
        "y,x,z\n1.5,1,0.5\n0.25,3,-1\n",
        "“y”\t“X.2”\t“X.1”\n1.5\t0.5\t1\n0.25\t-1\t3\n",
    ],
)
def test_table_gives_the_clean_arrays(read_regression, text):
    assert read_regression(text) == {"y": [1.5, 0.25], "X": [[1, 0.5], [3, -1]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,a,b\n1,2,3\n1,NA,3\n", "column 'a': line 3: 'NA'"),
        ("y,a,b\n1,2,3\n1,2,\n", "line 3: the value in column 'b' is missing"),
        ("y\ta\tb\n1,5\t1.200\t1\n2,5\t3.400\t2\n", "'1.200' may be a decimal or a thousands"),
        ("y,X1,X3\n1,2,3\n", "'X1' and 'X3' do not have consecutive numbers"),
        ("response,a,b\n1,2,3\n", "no column 'y'"),
        ("y,plot,a,b\n1,7,2,3\n", "Read a 1 × 3 matrix from the columns plot, a, b"),
        ("y,a,b\n" + "1,2,3\n" * 50_001, "line 50002: more than the limit of 50000 rows"),
        ("y" + ",a" * 1001 + "\n1" + ",1" * 1001, "1001 columns; the maximum is 1000"),
        ("y,a,b\n" + "1," * 500_001, "line 2 has more than 1000000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_table_names_the_cause(read_regression, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_regression(text)


def test_default_header_of_pandas_is_not_a_row(tmp_path):
    (tmp_path / "data.csv").write_text("0,1,2\n4,5,6\n7,8,9\n")
    with pytest.raises(InputError, match="line 1 may be the header that pandas writes"):
        Chain.from_step("x = sum(A @ [1, 1, x])", "x").with_data(tmp_path / "data.csv")
