"""Prints the figures of `race.py --json` as a Markdown table, and draws them."""

import argparse
import json
import statistics
from collections.abc import Callable
from pathlib import Path

from result import PEERS, Result

HEADER = (
    "| Microseconds | tegula | tileiras | library | same bytecode | best / tileiras | best / best peer |\n"
    "|---|--:|--:|--:|--:|--:|--:|"
)
ROW, LABELS, UNIT = 22, 200, 200


def row(workload: str, result: Result) -> str:
    times = [f"{result.times[name]:.1f}" if (name := result.best(side)) else "" for side in ("tegula", *PEERS)]
    if library := result.best("library"):
        times[2] += f" ({library.split()[1]})"
    same = result.same_bytecode()
    ratios = ["".join(f"{ratio:.2f}" for ratio in result.against(*sides)) for sides in (["tileiras"], PEERS)]
    cells = [workload, *times, f"{min(same):.2f} to {max(same):.2f}" if same else "", *ratios]
    tuned = [f"\n    {name}: {time:.1f}" for name, time in result.times.items() if name.startswith("tuned")]
    failed = [f"\n    FAILED {name}: {why}" for name, why in result.failures.items()]
    return "".join([f"| {' | '.join(cells)} |", *tuned, *failed])


def summary(results: dict[str, Result]) -> str:
    measures: dict[str, Callable[[Result], list[float]]] = {
        "same bytecode against tileiras": Result.same_bytecode,
        "best against tileiras's best": lambda result: result.against("tileiras"),
        "best against the library": lambda result: result.against("library"),
        "best against the best peer": lambda result: result.against(*PEERS),
    }
    lines = ["", card(results)]
    for title, ratios in measures.items():
        if found := [(ratio, workload) for workload, result in results.items() for ratio in ratios(result)]:
            mean, (lowest, where) = statistics.geometric_mean(ratio for ratio, _ in found), min(found)
            lines.append(f"{title}: geometric mean {mean:.2f} of {len(found)}, lowest {lowest:.2f} ({where})")
    return "\n".join(lines)


def card(results: dict[str, Result]) -> str:
    return ", ".join({result.device for result in results.values()} - {""})


def chart(results: dict[str, Result]) -> str:
    ratios = {name: ratio for name, result in results.items() for ratio in result.against(*PEERS)}
    width, height = LABELS + round(UNIT * max(*ratios.values(), 1.5)) + 50, ROW * (len(ratios) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font: 13px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="17">Speed of tegula over the best peer, best tiling of each, on an {card(results)}</text>',
    ]
    for at, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, colour = ROW * at + 32, "#3b7dbf" if round(ratio, 2) >= 1 else "#d9822b"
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
    results = {name: Result(**fields) for name, fields in json.loads(options.figures.read_text()).items()}
    print(HEADER, *(row(name, result) for name, result in results.items()), summary(results), sep="\n")
    if options.svg:
        options.svg.write_text(chart(results))


if __name__ == "__main__":
    main()
