"""The output for chains as users type them: short hypotheses, listed reasons, notebook displays."""

import pytest

import symbounds as sb
from symbounds.cli.commands import run

UNSUPPORTED_STEP = "k ~ Poisson(x)\nx ~ Gamma(k, rate=2)"


def format_one_line(result):
    return " ".join(sb.text(result).split())


def test_bound_lists_each_failure_reason():
    bound = sb.Chain.from_step(UNSUPPORTED_STEP, "x", "(0, oo)").bound(1)
    items = sb.text(bound).partition("Not proved:\n")[2].split("\n- ")[1:]
    assert [" ".join(item.split()).rstrip(".") for item in items] == bound.reason.split("; ")
    assert "- `symbounds simulate`" in bound._repr_markdown_()


def test_derive_command_prints_one_failure_reason_per_line(tmp_path, capsys):
    path = tmp_path / "chain.toml"
    path.write_text(f'state = "x"\ndomain = "(0, oo)"\nstep = """{UNSUPPORTED_STEP}"""')
    assert run(["derive", str(path)]) == 1
    heading, *causes = capsys.readouterr().err.splitlines()
    assert (heading, [cause[:2] for cause in causes]) == ("not proved:", ["- "] * 4)


def test_matrix_product_prints_as_it_is_typed():
    step = "x ~ Normal(x - h*(transpose(X) @ (X @ x)), 1)"
    chain = sb.Chain.from_step(step, "x", dimension=2, parameters={"X": [[1, 2], [3, 4]]})
    assert "x - h*(transpose(X) @ (X @ x))" in sb.text(chain)
    assert r"\left({X}^{\top}\,\left(X\,x\right)\right)" in sb.latex(chain, "fragment")


def test_generated_greek_letters_agree_between_bound_and_formulas():
    bound = sb.load("ar1").bound(method="closed-form", formulas=True)
    assert r"\mathtt" not in sb.latex(bound)
    drift = sb.theorems.growth_condition(sb.load("ar1").map, 1)
    assert r"\mathtt" not in drift._repr_markdown_()


def test_distance_and_paper_tables_display_in_notebooks():
    distance = sb.load("ar1").bound(0, against=1, method="closed-form").wasserstein
    assert f"{distance.steps}." in distance._repr_markdown_()
    assert "0.5^n" in repr(distance)
    tables = sb.paper()
    assert all(table.title in tables._repr_markdown_() for table in tables[:2])


def test_with_data_refuses_columns_and_names_subs():
    with pytest.raises(sb.InputError, match=r"not a dict.*subs"):
        sb.load("pumps").with_data({"y": [1, 2]})


def test_vector_theorem_has_no_implied_hypothesis():
    step = "p ~ Normal((1 - gamma*h)*p - h*k*q, sqrt(2*gamma*h))\nq = q + h*p"
    formulas = sb.Chain.from_step(step, ["q", "p"]).derive()
    assert r"\allowbreak" not in formulas._repr_markdown_()
    text = format_one_line(formulas)
    assert "Assume that gamma*h > 0, k > 0, 2*gamma*h + h^2*k < 4 and" in text
    assert "assume also that r > 0, and put v = least_eigenvalue(Sigma)" in text


def test_vector_theorem_names_start_after_its_own_symbol():
    step = "z ~ Exponential(1)\nold = u\nu = 1 + z*(a*u + c*v)\nv = 1 + z*(c*old + a*v)"
    text = format_one_line(sb.Chain.from_step(step, ["u", "v"], "(0, oo)").derive())
    assert "Let p_0 = (u_0, v_0)" in text
    assert "r = a + c " in text


def test_rate_is_stated_under_sign_hypotheses():
    step = "z ~ Normal(0, 1)\nw ~ Normal(0, 1)\nh = omega + beta*h + gamma*tanh(h)*z + sigma*w"
    statements = format_one_line(sb.Chain.from_step(step, "h").derive()).partition("Proofs")[0]
    assert "gamma > 0" in statements
    assert "abs(gamma)" not in statements
