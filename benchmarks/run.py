"""Run warpcli beside each peer that is installed, check that the results agree, and print the ratios.

python benchmarks/run.py [GROUP]... [-k TEXT] [--runs N] [--device cuda]
"""

import argparse
from importlib import import_module

from contest import HEADER

GROUPS = ("commands", "arrays", "scaling", "batches", "points", "large", "cuda")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("-k", default="", help="only the jobs whose name holds this")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    if unknown := set(given.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    print(HEADER)
    for group in given.groups or [name for name in GROUPS if name != "cuda" or given.device != "cpu"]:
        for name, make in import_module(group).JOBS.items():
            if given.k in name:
                print(make(given.device).hold(name, given.runs), flush=True)


if __name__ == "__main__":
    main()
