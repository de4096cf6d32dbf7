"""Run the soundness study of the density method."""

from tools.samplers.run import format_summary, run_case
from tools.study import run_study

run_study("samplers", run_case, format_summary, 500)
