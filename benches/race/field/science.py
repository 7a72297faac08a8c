"""Science: each kernel, and then its workload."""

import cuda.tile as ct
from numpy import empty
from tilings import TWO, WIDE, ZERO, Array, Int, Tilings, tiling, workload

from field.common import f32


@ct.kernel
def trailing_update(a: Array, b: Array, c: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j, acc = ct.bid(0), ct.bid(1), ct.zeros((TM, TN), ct.float64)
    for k in range(ct.cdiv(a.shape[1], TK)):
        acc = ct.mma(
            ct.load(a, (i, k), (TM, TK), padding_mode=ZERO), ct.load(b, (k, j), (TK, TN), padding_mode=ZERO), acc
        )
    ct.store(c, (i, j), ct.load(c, (i, j), (TM, TN)) - acc)


@workload
def matmul_f64(n: int = 4096, k: int = 512) -> Tilings:
    """The update of a blocked LU factorisation."""
    args = dict(a=empty((n, k), "f8"), b=empty((k, n), "f8"), c=empty((n, n), "f8"))
    for tm, tn, hints in (64, 64, {}), (128, 64, TWO), (128, 128, WIDE):
        yield tiling(trailing_update, (n // tm, n // tn), args, hints, TM=tm, TN=tn, TK=16)


@ct.kernel
def gravity(bodies: Array, out: Array, TM: Int, TN: Int) -> None:
    i = ct.bid(0)
    x = ct.load(bodies, (0, i), (1, TM)).reshape((TM, 1))
    y = ct.load(bodies, (1, i), (1, TM)).reshape((TM, 1))
    z = ct.load(bodies, (2, i), (1, TM)).reshape((TM, 1))
    ax, ay, az = ct.zeros((TM,), f32), ct.zeros((TM,), f32), ct.zeros((TM,), f32)
    for j in range(ct.cdiv(bodies.shape[1], TN)):
        dx, dy = ct.load(bodies, (0, j), (1, TN)) - x, ct.load(bodies, (1, j), (1, TN)) - y
        dz = ct.load(bodies, (2, j), (1, TN)) - z
        inverse = ct.rsqrt(dx * dx + dy * dy + dz * dz + 0.01, flush_to_zero=True)
        pull = ct.load(bodies, (3, j), (1, TN)) * inverse * inverse * inverse
        ax, ay, az = ax + ct.sum(pull * dx, 1), ay + ct.sum(pull * dy, 1), az + ct.sum(pull * dz, 1)
    ct.store(out, (0, i), ax[None, :])
    ct.store(out, (1, i), ay[None, :])
    ct.store(out, (2, i), az[None, :])


@workload
def n_body(n: int = 16384) -> Tilings:
    """All pairs. The rows of `bodies` are x, y, z and mass."""
    args = dict(bodies=empty((4, n), "f4"), out=empty((3, n), "f4"))
    for tm, tn in (16, 256), (32, 128), (128, 32):
        yield tiling(gravity, (n // tm,), args, {}, TM=tm, TN=tn)
