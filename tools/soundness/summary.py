"""The study's results as Markdown."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from tools.study import format_table

OUTCOMES = ("proved", "refused", "wrong", "crashed")
GROUPS = {
    "clear": "ρ < 0.9",
    "no mean": "ρ < 0.9, but the limit law may have no mean",
    "fixed end": "ρ < 0.9, but a closed endpoint is a repelling fixed point",
    "slow": "ρ ≥ 0.9",
    "broken": "A hypothesis is violated",
    "unknown": "The estimate failed",
}
MARKERS = "<!-- results -->", "<!-- end of results -->"


def _get_last_search(record: dict) -> dict:
    """Return the last attempt of the search that returned a result."""
    return [a for a in record["attempts"] if a["method"] == "search" and "bound" in a][-1]


def get_outcome(record: dict) -> str:
    if any(attempt.get("wrong") for attempt in record["attempts"]):
        return "wrong"
    if any("crash" in attempt for attempt in record["attempts"]):
        return "crashed"
    return "proved" if _get_last_search(record)["bound"]["status"] == "proved" else "refused"


def get_cause(record: dict) -> str:
    """Return the cause of a failure, without the chain's own numbers and formulas."""
    attempts = record["attempts"]
    match get_outcome(record):
        case "wrong":
            return next(a["wrong"][0] for a in attempts if a.get("wrong")).split(":")[0]
        case "crashed":
            return next(a["crash"] for a in attempts if "crash" in a).splitlines()[-1][:80]
        case "refused":
            return re.split(
                r"[:;,] | near | on [\[(]", _get_last_search(record)["bound"]["reason"]
            )[0]
    return ""


def _format_counts(records: list[dict]) -> str:
    groups = {name: [r for r in records if r["group"] == key] for key, name in GROUPS.items()}
    rows = []
    for name, members in (groups | {"All": records}).items():
        if members:
            counts = Counter(map(get_outcome, members))
            fraction = f"{counts['proved'] / len(members):.1%}"
            rows.append([name, len(members), *(counts[key] for key in OUTCOMES), fraction])
    return format_table(["Chains", "Count", *map(str.capitalize, OUTCOMES), "Share proved"], rows)


def _format_sharpness(records: list[dict]) -> str:
    ratios = defaultdict(list)
    for record in records:
        if get_outcome(record) == "proved" and record["rho"]:
            attempt, rho = _get_last_search(record), record["rho"]["value"]
            if attempt["bound"]["wasserstein"] and rho > 0.01:
                ratios["Rate / ρ"].append(attempt["bound"]["wasserstein"]["rate"] / rho)
            for key, steps in attempt["true_steps"].items():
                if steps:
                    name = f"{key.replace('_', '-').capitalize()} steps / true steps"
                    ratios[name].append(attempt["bound"][key]["steps"] / steps)
    rows = [
        [name, len(values), *(f"{q:.2f}" for q in np.quantile(values, [0.1, 0.5, 0.9, 1]))]
        for name, values in ratios.items()
    ]
    return format_table(["Sharpness", "Chains", "10%", "Median", "90%", "Worst"], rows)


def _format_causes(records: list[dict]) -> str:
    chains = defaultdict(list)
    for record in sorted(records, key=lambda record: record["chain"]):
        result = get_outcome(record)
        if result in ("wrong", "crashed") or (result, record["group"]) == ("refused", "clear"):
            pattern = re.sub(r"(?<!\w)-?(\d[\d.e+-]*|∞)", "…", get_cause(record)).replace(
                "|", r"\|"
            )
            chains[f"{result.capitalize()}: {pattern}"].append(record["chain"])
    rows = [
        [name, len(numbers), ", ".join(map(str, numbers[:8]))]
        for name, numbers in sorted(chains.items(), key=lambda item: -len(item[1]))
    ]
    return format_table(["Faults, and refusals with ρ < 0.9", "Count", "First chains"], rows)


def format_summary(records: list[dict]) -> str:
    results = [a for record in records for a in record["attempts"] if "bound" in a]
    proofs = [a for a in results if a["bound"]["status"] == "proved"]
    closed = [sum(a["method"] == "closed-form" for a in group) for group in (proofs, results)]
    searched = [a for a in proofs if a["method"] == "search"]
    facts = (
        f"- Of the search's {len(searched)} proofs, "
        f"{sum(a['effort'] != 'low' for a in searched)} needed the default effort, and "
        f"{sum(bool(a['bound']['total_variation']) for a in searched)} bound total variation.\n"
        f"- The closed forms proved {closed[0]} of the {closed[1]} chains that they answered.\n"
        f"- Answers that needed the fine estimate: {sum(bool(a['suspect']) for a in results)}."
    )
    return "\n\n".join(
        [_format_counts(records), facts, _format_sharpness(records), _format_causes(records)]
    )


def update_page(page: Path, text: str) -> None:
    """Replace the text between the page's markers."""
    before, rest = page.read_text(encoding="utf-8").split(MARKERS[0])
    after = rest.split(MARKERS[1])[1]
    page.write_text(f"{before}{MARKERS[0]}\n\n{text}\n\n{MARKERS[1]}{after}", encoding="utf-8")
