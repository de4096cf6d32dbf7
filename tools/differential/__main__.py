"""Run the differential study of the symbolic layer."""

from tools.differential.run import format_summary, run_case
from tools.study import run_study

run_study("differential", run_case, format_summary, 21_000)
