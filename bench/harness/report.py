"""The flags and the table that the benchmark commands share."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bench.harness.processes import ROOT, Item, attempt

Row = dict[str, Any]


def common_parser(
    description: str | None, models: list[str], batches: list[int] | None = None
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--models", nargs="+", choices=models, default=models, help="models to run")
    if batches:
        parser.add_argument("--batches", nargs="+", type=int, default=batches, help="batch sizes")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/models", help="where exports are kept")
    parser.add_argument("--tare", type=Path, default=ROOT / "build/bin/tare", help="the command under test")
    parser.add_argument("--timeout", type=float, default=300, help="seconds allowed for each call of tare")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    return parser


def say(line: str) -> None:
    print(line, flush=True)


def finish(rows: list[Row], json_file: Path | None) -> int:
    """Prints the summary, saves the rows and returns the exit status."""
    failed = [row for row in rows if "failure" in row]
    report: Row = {"cases": rows}
    ratios = [row["speedup"] for row in rows if "speedup" in row and "failure" not in row]
    if ratios:
        report["geometric_mean"] = statistics.geometric_mean(ratios)
        say(f"Peer time / Tare time, geometric mean of {len(ratios)}: {report['geometric_mean']:.3f}")
    say(f"{len(rows) - len(failed)} passed, {len(failed)} failed")
    if json_file:
        json_file.write_text(json.dumps(report, indent=2) + "\n")
    return 1 if failed else 0


def add_profile(file: Path, name: str, steps: list[Row]) -> None:
    """Appends the steps of `tare bench --profile`."""
    lines = [f"{name}: {len(steps)} steps, {1000 * sum(step['ms'] for step in steps):.1f} us in all"]
    lines += [
        f"{1000 * step['ms']:9.1f} us {step['gflops_per_s']:9.0f} GFLOP/s {step['gb_per_s']:7.0f} GB/s  "
        f"{step['kernel']}  {' '.join(step['nodes'][:2])}"
        for step in steps
    ]
    with file.open("a") as stream:
        stream.write("\n".join(lines) + "\n\n")


def judge(row: Row, error: float, tolerance: float) -> Row:
    """Records a relative error in `row`, as a failure if it is too large."""
    if error < float("inf"):
        row["relative_error"] = error
    if not tolerance < float("inf"):
        row["failure"] = "the reference that sets the tolerance is not finite, so any error would pass"
    elif not error <= tolerance:
        row["failure"] = f"relative error {error:.2e} is above {tolerance:.1e}"
    return row


def record(rows: list[Row], name: str, outcome: Row | Exception, columns: dict[str, str]) -> None:
    """Adds a row and prints it. `columns` maps each key to its format."""
    row = {"case": name, **({"failure": str(outcome)} if isinstance(outcome, Exception) else outcome)}
    if not rows:
        say("  ".join([f"{'case':<30}", *columns]))
    rows.append(row)
    cells = [(format(row[key], form) if key in row else "-").rjust(len(key)) for key, form in columns.items()]
    say("  ".join([f"{name:<30}", *cells, f"FAILED: {row['failure']}" if "failure" in row else "ok"]))


def measure_each(cases: Iterable[Item], measure: Callable[[Item], Row], columns: dict[str, str]) -> list[Row]:
    """Records a row for each case, one at a time."""
    rows: list[Row] = []
    for case in cases:
        record(rows, str(case), attempt(measure, case), columns)
    return rows
