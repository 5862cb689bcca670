#!/usr/bin/env python3
"""Measures a `dist` build against its peers, and prints the ratios as a Markdown table."""

from __future__ import annotations

import argparse
import importlib
import math
import subprocess
from pathlib import Path

from harness import Bench, Row

HERE = Path(__file__).resolve().parent
# Every other file here with a function `rows(bench)` is a group of rows.
GROUPS = sorted(file.stem for file in HERE.glob("*.py") if "\ndef rows(" in file.read_text())


def figure(number: float, unit: str) -> str:
    return f"{number:,.0f} {unit}" if number >= 100 else f"{number:.3g} {unit}"


def show(row: Row) -> str:
    verdict = "" if row.ratio <= row.target else ", **missed**"
    cells = [row.work, figure(row.anvil, row.unit), f"{row.peer_name}: {figure(row.peer, row.unit)}"]
    target = f"{row.target:.2g}" if math.isfinite(row.target) else "none"
    return f"| {' | '.join(cells)} | {row.ratio:.2f} | {target}{verdict} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"some of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the size of every job")
    parser.add_argument("--binary", type=Path, help="measure this program instead of building one")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    if options.binary is None:
        subprocess.run(["cargo", "dist"], cwd=HERE.parent, check=True)
    bench = Bench((options.binary or HERE.parent / "target/dist/anvil").resolve(), options.scale)
    print("| Work | Anvil | Peer | Ratio | At most |\n|---|---|---|---|---|")
    for group in options.groups or GROUPS:
        for row in importlib.import_module(group).rows(bench):
            print(show(row), flush=True)


if __name__ == "__main__":
    main()
