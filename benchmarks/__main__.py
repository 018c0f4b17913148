"""Runs benchmarks by name: `python -m benchmarks [NAME [PART ...]]`. The default is `sums`."""

import argparse
import runpy
import sys

NAMES = [
    "ratios",
    "limits",
    "sums",
    "contract",
    "direction_rules",
    "distances",
    "sliced",
    "losses",
    "flows",
    "two_sample",
    "compare",
    "estimators",
    "distributed",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("name", nargs="?", default="sums", choices=NAMES)
parser.add_argument("parts", nargs=argparse.REMAINDER, help="by default, all of its parts")
arguments = parser.parse_args()
sys.argv[1:] = arguments.parts
runpy.run_module(f"benchmarks.{arguments.name}", run_name="__main__", alter_sys=True)
