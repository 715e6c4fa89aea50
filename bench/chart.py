"""Draws docs/speed.svg from the first table of docs/performance.md. Needs matplotlib."""

import re

import matplotlib.pyplot as plt

from bench.harness.processes import ROOT

COLOURS = {"1": "#1f6feb", "32": "#d9822b"}  # by batch


def main() -> None:
    table = re.search(r"^\| FP16 \|.*\n.*\n((?:\|.*\n)+)", (ROOT / "docs/performance.md").read_text(), re.M)
    assert table, "docs/performance.md has no table of FP16 times"
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table[1].splitlines()]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tare", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
    for shift, (batch, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        own = [row for row in rows if row[1] == batch]
        places = [place + shift for place in range(len(own))]
        bars = axes.barh(places, [float(row[4]) for row in own], 0.38, color=colour, label=f"Batch {batch}")
        axes.bar_label(bars, [f"{row[4]} ({row[2]} ms)" for row in own], padding=4)
        axes.set_yticks(range(len(own)), [row[0] for row in own])
    axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("PyTorch's time over Tare's, FP16 on an H100")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(ROOT / "docs/speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
