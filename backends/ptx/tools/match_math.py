#!/usr/bin/env python3
"""Fits f32 polynomials to the results that PyTorch gives on a GPU, and writes matched.json for fit_math.py.

Least squares on random arguments comes within a few roundings of the coefficients. A random walk from there,
shaped by the fit's covariance, then looks for those with which the fewest results differ in any bit.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A function's results, given the polynomial as a function of its variable.
Form: TypeAlias = Callable[[Callable[[Array], Array]], Array]
LN2, LOG2E = np.float32(np.log(2)), np.float32(1 / np.log(2))


def sample(path: Path) -> None:
    import torch

    rng = np.random.default_rng(1)
    x = np.concatenate([rng.uniform(-0.8, 0.8, 60000), rng.uniform(-10, 10, 60000)]).astype(np.float32)
    on_gpu = torch.from_numpy(x).cuda()
    results = {name: getattr(torch, name)(on_gpu) for name in ("sin", "cos", "tan", "tanh")}
    results |= {name: getattr(torch, name)(on_gpu.abs()) for name in ("log", "log2")}
    np.savez(path, x=x, **{name: result.cpu().numpy() for name, result in results.items()})


def fma(a: Array, b: Any, c: Any) -> Array:
    result: Array = (a.astype(np.float64) * b + c).astype(np.float32)
    return result


def horner(x: Array, coefficients: Array) -> Array:
    total = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(x, total, coefficient)
    return total


def fit(form: Form, wanted: Array, base: Array, basis: list[Array], steps: int) -> tuple[list[float], int]:
    """The coefficients, and how many results still differ. Unrounded, `form` is `base` plus a sum over `basis`."""
    weights = 1 / np.spacing(np.abs(wanted)).astype(np.float64)
    rows = np.stack(basis, axis=1) * weights[:, None]
    triangle, rng = np.linalg.qr(rows, mode="r"), np.random.default_rng(0)

    def rounded(exact: Array) -> Array:
        """Lowest first, with the rest moved to absorb each rounding."""
        for at in range(len(exact)):
            error = float(np.float32(exact[at])) - exact[at]
            exact[at] += error
            exact[at + 1 :] -= np.linalg.lstsq(triangle[:, at + 1 :], triangle[:, at] * error)[0]
        return exact

    def misses(coefficients: Array) -> int:
        return int(np.sum(form(lambda x: horner(x, coefficients)) != wanted))

    best = rounded(np.linalg.lstsq(rows, (wanted - base) * weights)[0])
    fewest = misses(best)
    for _ in range(steps):
        if fewest == 0:
            break
        trial = rounded(best + np.linalg.solve(triangle, rng.normal(size=len(best))) * 10 ** rng.uniform(-2.5, 0.3))
        if (count := misses(trial)) <= fewest:
            best, fewest = trial, count
    return best.tolist(), fewest


def near_zero(name: str, x: Array, y: Array, reach: float, terms: int) -> tuple[Form, Array, Array, list[Array]]:
    x, y = x[np.abs(x) < reach], y[np.abs(x) < reach]
    square = x * x
    base = np.ones(len(x)) if name == "cos" else x.astype(np.float64)
    basis = [base * square.astype(np.float64) ** (power + 1) for power in range(terms)]
    if name == "cos":
        return lambda p: fma(square, p(square), 1), y, base, basis
    if name == "tanh":
        return lambda p: fma(square * p(square), x, x), y, base, basis
    return lambda p: fma(square * x, p(square), x), y, base, basis


def near_one(name: str, x: Array, y: Array, lowest: float, terms: int) -> tuple[Form, Array, Array, list[Array]]:
    near = (np.abs(x) > 0.3) & (np.abs(x) < 2.6)
    bits, y = np.abs(x[near]).view(np.int32), y[near]
    exponent = (bits - np.float32(lowest).view(np.int32)) >> 23
    f, e = (bits - (exponent << 23)).view(np.float32) - np.float32(1), exponent.astype(np.float32)
    wide = f.astype(np.float64)
    basis = [wide ** (power + 2) for power in range(terms)]
    if name == "log":
        return lambda p: fma(e, LN2, fma(f * p(f), f, f)), y, wide + exponent * float(LN2), basis
    return lambda p: fma(f, LOG2E, f * (f * p(f))) + e, y, wide * LOG2E + e, basis


# The ranges are those of the code in src/scalar/math.
PROBLEMS = {
    "sin": (near_zero, 0.785, 3),
    "cos": (near_zero, 0.785, 4),
    "tan": (near_zero, 0.785, 6),
    "tanh": (near_zero, 0.6, 4),
    "log": (near_one, 2 / 3, 9),
    "log2": (near_one, 0.5**0.5, 10),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="an .npz file; if it is missing, PyTorch and a GPU make it")
    parser.add_argument("--steps", type=int, default=5000)
    options = parser.parse_args()
    if not options.samples.exists():
        sample(options.samples)
    samples, matched = np.load(options.samples), {}
    for name, (pose, bound, terms) in PROBLEMS.items():
        problem = pose(name, samples["x"], samples[name], bound, terms)
        matched[name], misses = fit(*problem, options.steps)
        print(f"{name}: {misses} of {len(problem[1])} results differ")
    Path(__file__).with_name("matched.json").write_text(json.dumps(matched, indent=2) + "\n")


if __name__ == "__main__":
    main()
