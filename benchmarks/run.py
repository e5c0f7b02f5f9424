"""Run warpcli beside each peer that is installed, check that the results agree, and print the ratios.

python benchmarks/run.py [GROUP]... [-k TEXT] [--runs N] [--device cuda]
"""

import argparse
import compileall
import time
from importlib import import_module
from importlib.util import find_spec

from contest import HEADER, Call

GROUPS = ("commands", "arrays", "epi", "tensors", "scaling", "batches", "points", "large", "gpu")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all but large")
    parser.add_argument("-k", default="", help="only the jobs whose name holds this")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument(
        "--cpu-time", action="store_true", help="time Python calls by CPU time, if the machine is busy"
    )
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    if given.cpu_time:
        Call.clock = time.process_time
    if unknown := set(given.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    # As pip does on installing; a checkout may not have been.
    compileall.compile_dir(find_spec("warpcli").submodule_search_locations[0], quiet=1)
    print(HEADER)
    # The large group writes 13 GB.
    left_out = {"large", "gpu"} if given.device == "cpu" else {"large"}
    for group in given.groups or [name for name in GROUPS if name not in left_out]:
        for name, make in import_module(group).JOBS.items():
            if given.k in name:
                print(make(given.device).hold(name, given.runs), flush=True)


if __name__ == "__main__":
    main()
