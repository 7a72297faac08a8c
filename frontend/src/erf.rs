//! The error function, for which Tile IR has no op.
//!
//! Below 1 it is `x + x P(x²)`, and from there `1 - exp(Q(|x| - 1))`, until that rounds to 1. The coefficients, lowest
//! power first, are least-squares fits at Chebyshev points, with `Q` weighted by `erfc`.

use std::panic::Location;

use tegula_ir::ScalarType;

use crate::{Extents, Float, Tile, trace};

struct Fit {
    near_zero: &'static [f64],
    tail: &'static [f64],
    /// Where the tail's fit ends.
    end: f64,
}

const SINGLE: Fit = Fit {
    near_zero: &[
        0.128379166,
        -0.376126269,
        0.112835975,
        -0.0268543288,
        0.00518931194,
        -0.000801885499,
        7.88249711e-05,
    ],
    tail: &[
        -1.84960552,
        -2.63896682,
        -0.843118244,
        -0.0415009912,
        0.00989128341,
        -0.0018263553,
        0.000185597618,
    ],
    end: 4.0,
};

const DOUBLE: Fit = Fit {
    near_zero: &[
        0.1283791670955126,
        -0.3761263890318375,
        0.11283791670954882,
        -0.026866170645077334,
        0.005223977624823223,
        -0.0008548326981129666,
        0.00012055331122299266,
        -1.4925595519506043e-05,
        1.6461004480962034e-06,
        -1.6350354461959655e-07,
        1.4660051998394848e-08,
        -1.1373902296430911e-09,
        5.958930743134941e-11,
    ],
    tail: &[
        -1.8496055099332482,
        -2.6389675142347744,
        -0.8431072563594876,
        -0.041561098023545566,
        0.010033825163046094,
        -0.001977901116432128,
        0.0002373160403525812,
        2.62973878356263e-05,
        -2.720097616797864e-05,
        9.674094389756437e-06,
        -2.134621807395131e-06,
        2.0674696710695004e-07,
        5.699504307763398e-08,
        -3.3007946446812675e-08,
        8.418009502537247e-09,
        -1.3016178273907201e-09,
        1.175301816320281e-10,
        -4.782550449509025e-12,
    ],
    end: 6.0,
};

fn polynomial<E: Float, S: Extents>(coefficients: &[f64], x: Tile<E, S>) -> Tile<E, S> {
    let constant = |&coefficient: &f64| Tile::<E, S>::full(x.shape(), coefficient);
    coefficients
        .iter()
        .rev()
        .map(constant)
        .reduce(|sum, coefficient| sum.mul_add(x, coefficient))
        .unwrap_or(x)
}

fn erf<E: Float, S: Extents>(x: Tile<E, S>, fit: &Fit) -> Tile<E, S> {
    let near_zero = polynomial(fit.near_zero, x * x).mul_add(x, x);
    let tail = -polynomial(fit.tail, x.abs().min(fit.end) - 1).exp() + 1;
    // A NaN fails the comparison, and so stays one.
    x.abs().ge(1).select(x.lt(0).select::<E>(-tail, tail), near_zero)
}

impl<E: Float, S: Extents> Tile<E, S> {
    /// The error function, to within two units in the last place.
    #[track_caller]
    pub fn erf(self) -> Self {
        trace::on_behalf_of(Location::caller(), || match E::TYPE {
            ScalarType::F64 => erf(self, &DOUBLE),
            _ => erf(self.cast::<f32>(), &SINGLE).cast(),
        })
    }
}
