"""Prints the figures of `race.py --json` as a Markdown table, and draws them."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

SIDES = ("tegula", "tileiras", "triton", "library")
ROW, LABELS, UNIT = 22, 200, 340


def best(result: dict[str, Any], side: str) -> float:
    return float(max(result["rates"].get(side, {}).values(), default=0))


def table(workloads: dict[str, Any]) -> str:
    sides = [side for side in SIDES if any(side in result["rates"] for result in workloads.values())]
    lines = [
        f"| Workload | Unit | {' | '.join(sides)} | best / best | same bytecode |",
        "|---|---|" + "--:|" * (len(sides) + 2),
    ]
    bests, same = [], []
    for name, result in workloads.items():
        rates, digits = result["rates"], 2 if result["unit"] == "TB/s" else 0
        ratios = [rate / rates["tileiras"][tiling] for tiling, rate in rates["tegula"].items()]
        same += ratios
        bests.append(best(result, "tegula") / best(result, "tileiras"))
        cells = [f"{best(result, side):.{digits}f}" if side in rates else "" for side in sides]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        lines.append(f"| {name} | {result['unit']} | {' | '.join(cells)} | {bests[-1]:.2f} | {spread} |")
    means = [f"**{statistics.geometric_mean(ratios):.2f}**" for ratios in (bests, same)]
    return "\n".join([*lines, f"| geometric mean |{' |' * (len(sides) + 1)} {' | '.join(means)} |"])


def chart(card: str, workloads: dict[str, Any]) -> str:
    ratios = {name: best(result, "tegula") / best(result, "tileiras") for name, result in workloads.items()}
    width, height = LABELS + round(UNIT * max(*ratios.values(), 1.2)) + 50, ROW * (len(ratios) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font: 13px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="17">Speed of tegula over tileiras, best tiling of each, on an {card}</text>',
    ]
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, colour = ROW * row + 32, "#3b7dbf" if round(ratio, 2) >= 1 else "#d9822b"
        parts.append(f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{LABELS}" y="{y}" width="{UNIT * ratio:.0f}" height="{ROW - 5}" fill="{colour}"/>')
        parts.append(f'<text x="{LABELS + UNIT * max(ratio, 1) + 6:.0f}" y="{y + 13}">{ratio:.2f}</text>')
    parts.append(f'<path d="M{LABELS + UNIT} 26V{height - 12}" stroke="black" stroke-dasharray="4 3"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("--svg", type=Path)
    options = parser.parse_args()
    figures = json.loads(options.figures.read_text())
    print(table(figures["workloads"]))
    if options.svg:
        options.svg.write_text(chart(figures["card"], figures["workloads"]))


if __name__ == "__main__":
    main()
