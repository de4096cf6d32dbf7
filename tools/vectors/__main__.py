"""Run the soundness study of vector chains."""

from tools.study import run_study
from tools.vectors.run import format_summary, run_case

run_study("vectors", run_case, format_summary, 500)
