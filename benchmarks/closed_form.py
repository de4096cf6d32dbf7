"""Closed forms from a cold start, derivations included, and 1,000 digits of the Gibbs ones."""

from pathlib import Path

from benchmarks._measure import measure_command, print_cost

STANDARD_CHAINS = sorted((Path(__file__).parents[1] / "tests/data/symbolic").glob("*.toml"))


def main() -> None:
    for path in STANDARD_CHAINS:
        print_cost(f"derive {path.stem}", measure_command("derive", str(path)), "≤ 3 s")
    for prior in (1, 0):
        values = ("J=5", "alpha=1", "Ybar=0.5", "Sigma0=5", f"K={prior}")
        case = ["normal-gibbs", "--start", "1", *(word for v in values for word in ("--set", v))]
        bound = measure_command("bound", *case, "--method", "closed-form")
        print_cost(f"bound normal-gibbs --method closed-form, K={prior}", bound, "≤ 5 s")
        print_cost(f"derive normal-gibbs, K={prior}", measure_command("derive", *case), "≤ 5 s")
        for digits, target in ((1000, "≤ 1 s more"), (10_000, "")):
            cost = measure_command("derive", *case, "--digits", digits)
            print_cost(f"derive normal-gibbs --digits {digits}, K={prior}", cost, target)
