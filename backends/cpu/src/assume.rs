//! Holding `assume` to its word.

use tegula_ir::{Assumption, Module, Op, OpKind, Role, Value};

use crate::block::{Block, Outcome};
use crate::value::{Datum, Tile, row_major_strides};

/// Whether `value` serves only as the stride of dimensions of extent 1. cuTile Python 1.6.0 says that those are
/// aligned whatever they are, which does no harm and is not its user's to mend.
pub fn is_only_an_idle_stride(module: &Module, value: Value) -> bool {
    let is_idle_in = |user: Op| {
        let view = module.results(user).first().and_then(|&result| module.tensor_view(result));
        view.filter(|_| module.kind(user) == OpKind::MakeTensorView).is_some_and(|view| {
            let dynamic = view.strides.iter().zip(&view.shape).filter(|(stride, _)| stride.is_none());
            let mut strides = module.group(user, Role::Strides).iter().zip(dynamic);
            module.group(user, Role::Strides).contains(&value)
                && !module.group(user, Role::Shape).contains(&value)
                && strides.all(|(&stride, (_, &extent))| stride != value || extent == Some(1))
        })
    };
    module.uses(value).next().is_some() && module.uses(value).all(|used| is_idle_in(used.op))
}

impl Block<'_> {
    pub(crate) fn assume(&self, op: Op) -> Outcome<Datum> {
        let value = self.module.operands(op)[0];
        let datum = self.get(value).clone();
        let Some(assumption) = self.module.assumption(op).filter(|_| self.checking()) else {
            return Ok(datum);
        };
        let falsehood = match (&datum, assumption) {
            (Datum::Tile(tile), _) => (0..self.module.element_count(value))
                .filter(|&index| tile.taint.get(index) == 0)
                .find_map(|index| Some((index, self.falsehood(assumption, value, tile, index)?))),
            (Datum::View(view), Assumption::DivBy { divisor, .. }) if view.base % divisor != 0 => {
                Some((0, format!("the address {:#x} is no multiple of {divisor}", view.base)))
            }
            _ => None,
        };
        match falsehood.filter(|_| !is_only_an_idle_stride(self.module, self.module.result(op))) {
            Some((index, why)) => {
                Err(self.error_at(op, value, index, format_args!("the assumption is false: {why}")))
            }
            None => Ok(datum),
        }
    }

    /// What is wrong with one element, if anything.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn falsehood(&self, assumption: &Assumption, value: Value, tile: &Tile, index: usize) -> Option<String> {
        let (shape, element) = (self.module.shape(value), self.module.element(value));
        let number = |index| element.storage().int().value(tile.bits.get(index), element.pointee().is_none());
        let own = number(index);
        // How far into its run along `dim` the element is, and the run's first element if that is defined.
        let run = |dim: usize, length: i64| {
            let stride = row_major_strides(shape)[dim];
            let position = index / stride % shape[dim] % length.max(1) as usize;
            let first = index - position * stride;
            (position, (tile.taint.get(first) == 0).then(|| number(first)))
        };
        match *assumption {
            Assumption::Bounded { lower: Some(lower), .. } if own < lower.into() => {
                Some(format!("{own} is below {lower}"))
            }
            Assumption::Bounded { upper: Some(upper), .. } if own > upper.into() => {
                Some(format!("{own} is above {upper}"))
            }
            Assumption::Bounded { .. } => None,
            Assumption::SameElements(ref lengths) => lengths.iter().enumerate().find_map(|(dim, &length)| {
                let first = run(dim, length).1.filter(|&first| first != own)?;
                Some(format!("{own} is in a run of {first} along dimension {dim}"))
            }),
            Assumption::DivBy { divisor, every, along } => match every
                .zip(along)
                .map(|(every, along)| run(along as usize, every))
            {
                None | Some((0, _)) => {
                    (own % i128::from(divisor) != 0).then(|| format!("{own} is no multiple of {divisor}"))
                }
                Some((position, first)) => {
                    let expected = first? + (position * element.pointee().map_or(1, |ty| ty.bytes())) as i128;
                    (own != expected).then(|| format!("{own} stands where its run should reach {expected}"))
                }
            },
            _ => tegula_ir::no_other_variant(),
        }
    }
}
