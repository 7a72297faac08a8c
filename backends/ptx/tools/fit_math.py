#!/usr/bin/env python3
"""Fits the polynomials of the elementary functions and writes src/scalar/math/coefficients.rs.

Each fit is by weighted least squares at Chebyshev nodes, which comes close to the minimax polynomial.
Coefficients are rounded one at a time, lowest first, and the rest are fitted again to absorb the rounding.
The f32 polynomials that match_math.py has found are taken from its file. Needs mpmath; run `cargo fmt` afterwards.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import mpmath as mp

mp.mp.prec = 400
Function: TypeAlias = Callable[[mp.mpf], mp.mpf]


@dataclass
class Fit:
    """`target` on `low..high`; `weight` turns its error into the relative error of the whole function."""

    name: str
    target: Function
    weight: Function
    low: float
    high: float
    terms: tuple[int, int]


def odd_tail(name: str, f: Function, reach: float, terms: tuple[int, int]) -> Fit:
    """P in f(x) = x + x^3 P(x^2)."""
    return Fit(
        name,
        lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)),
        0,
        reach**2,
        terms,
    )


def atanh_tail(z: mp.mpf) -> mp.mpf:
    s = mp.sqrt(z)
    return (2 * mp.atanh(s) / s - 2 - 2 * z / 3) / z**2


TANH_REACH = 0.6
FITS = [
    Fit("exp", lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r), -0.3467, 0.3467, (5, 10)),
    Fit("atanh", atanh_tail, lambda z: z**2 / 2, 0, 0.1716**2, (3, 8)),
    odd_tail("sin", mp.sin, 0.79, (0, 6)),
    Fit("cos", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)), 0, 0.79**2, (0, 7)),
    odd_tail("sinh", mp.sinh, 1, (4, 7)),
    odd_tail("tanh", mp.tanh, TANH_REACH, (0, 12)),
    odd_tail("atan", mp.atan, 1, (9, 20)),
]


def rounded(value: mp.mpf, bits: int) -> float:
    with mp.workprec(bits):
        return float(+value)


def fit(spec: Fit, terms: int, bits: int) -> tuple[list[float], float]:
    """The coefficients, lowest first, and log2 of the largest relative error at the nodes."""
    count = 8 * terms + 8
    middle, radius = (spec.low + spec.high) / 2, (spec.high - spec.low) / 2
    nodes = [middle + radius * mp.cos(mp.pi * (i + 0.5) / count) for i in range(count)]
    weights = [spec.weight(x) for x in nodes]
    residuals = [w * spec.target(x) for w, x in zip(weights, nodes, strict=True)]
    coefficients = []
    for power in range(terms):
        rows = mp.matrix([[w * x**k for k in range(power, terms)] for w, x in zip(weights, nodes, strict=True)])
        coefficient = rounded(mp.lu_solve(rows.T * rows, rows.T * mp.matrix(residuals))[0], bits)
        coefficients.append(coefficient)
        residuals = [r - coefficient * rows[i, 0] for i, r in enumerate(residuals)]
    return coefficients, float(mp.log(max(abs(r) for r in residuals), 2))


def parts(value: mp.mpf, widths: list[int], rounding: str = "n") -> list[float]:
    """Floats of these many bits that add up to `value`."""
    result: list[float] = []
    for bits in widths:
        result.append(float(mp.fsub(value, mp.fsum(result), prec=bits, rounding=rounding)))
    return result


def table(name: str, column: int, bits: int) -> str:
    lines = [f"pub(super) const {name}: Coefficients = Coefficients {{"]
    fitted = [spec for spec in FITS if spec.terms[column]]
    for spec in fitted:
        coefficients, error = fit(spec, spec.terms[column], bits)
        lines += [f"    // Relative error 2^{error:.1f}.", f"    {spec.name}: &{coefficients},"]
    for key, coefficients in json.loads(Path(__file__).with_name("matched.json").read_text()).items():
        if all(spec.name != key for spec in fitted):
            lines.append(f"    {key}: &{coefficients if bits == 24 else []},")
    constants = {
        "ln2": parts(mp.log(2), [bits - 12, bits]),
        "log2e": parts(1 / mp.log(2), [bits] * 2),
        # Parts that are rounded down reduce f32 arguments as PyTorch does.
        "half_pi": parts(mp.pi / 2, [bits] * 3, "d" if bits == 24 else "n"),
        "two_thirds": parts(mp.mpf(2) / 3, [bits] * 2),
    }
    return "\n".join(lines + [f"    {key}: {value}," for key, value in constants.items()] + ["};\n"])


def two_over_pi(words: int) -> str:
    with mp.workprec(64 * words + 64):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, 64 * (words - 1))))
    listed = ", ".join(f"{bits >> 64 * i & (1 << 64) - 1:#018x}" for i in reversed(range(words)))
    return (
        f"/// The whole part of 2/π, then its fraction.\npub(super) const TWO_OVER_PI: [u64; {words}] = [{listed}];\n"
    )


def main() -> None:
    sections = [
        "//! Written by `tools/fit_math.py`.\n",
        '#![allow(clippy::approx_constant, reason = "each is one part of a longer constant")]\n',
        "use super::Coefficients;\n",
        f"pub(super) const TANH_REACH: f64 = {TANH_REACH};\n",
        table("SINGLE", 0, 24),
        table("DOUBLE", 1, 53),
        two_over_pi(21),
    ]
    (Path(__file__).parent.parent / "src/scalar/math/coefficients.rs").write_text("\n".join(sections))


if __name__ == "__main__":
    main()
