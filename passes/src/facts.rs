//! What is known of a module's values before it runs, for passes and back ends of your own.
//!
//! ```
//! use tegula_passes::facts::{Contiguity, Range, Ranges};
//!
//! let module = tegula_ir::parse(
//!     "entry @k(%given: tile<ptr<f32>>) {
//!        %p = assume div_by<16>, %given : tile<ptr<f32>>
//!        %lanes = iota : tile<64xi32>
//!        %one = reshape %p : tile<ptr<f32>> -> tile<1xptr<f32>>
//!        %all = broadcast %one : tile<1xptr<f32>> -> tile<64xptr<f32>>
//!        %pointers = offset %all, %lanes : tile<64xptr<f32>>, tile<64xi32> -> tile<64xptr<f32>>
//!      }",
//! )?
//! .verify()?;
//! let values: Vec<_> = module.walk_all().flat_map(|op| module.results(op)).copied().collect();
//! let [_, lanes, _, all, pointers] = values[..] else { panic!() };
//! assert_eq!(Ranges::of(&module).get(lanes), Some(Range { min: 0, max: 63 }));
//!
//! // 64 neighbouring floats from a multiple of 16 bytes, so four can be loaded at once.
//! let contiguity = Contiguity::of(&module);
//! let row = contiguity.along(pointers, 0).unwrap();
//! assert_eq!((row.contiguous, row.divisor), (64, 16));
//! assert_eq!(contiguity.along(all, 0).unwrap().constant, 64);
//! # Ok::<(), tegula_ir::Diagnostic>(())
//! ```

use rustc_hash::FxHashMap;
use tegula_ir::{Module, Region, Value, Verified};

use crate::analysis::axis::Axes;
pub use crate::analysis::range::{Range, Ranges};

/// How the elements of a tile run along one dimension. Runs have lengths that are powers of two, and start at multiples
/// of their length. These are the three numbers of Triton's `AxisInfo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Runs {
    /// In each run of this length, an integer is one more than the last, as its type wraps, and a pointer is one
    /// element further on.
    pub contiguous: usize,
    /// The elements in each run of this length are equal.
    pub constant: usize,
    /// A power of two that divides the first element of every contiguous run; for pointers, in bytes.
    pub divisor: u64,
}

/// The [`Runs`] of every tile of integers or pointers.
pub struct Contiguity<'m> {
    module: &'m Module,
    by_entry: FxHashMap<Region, Axes>,
}

impl<'m> Contiguity<'m> {
    /// Analyses `module`, from its constants, index arithmetic and assumptions.
    pub fn of(module: &'m Verified) -> Self {
        let by_entry =
            module.entries().iter().map(|entry| (entry.body, Axes::of(module, entry.body))).collect();
        Contiguity { module, by_entry }
    }

    /// The runs of `tile` along `dim`, if it is a tile of integers or pointers with that dimension. A scalar counts as
    /// having one dimension, of one element.
    pub fn along(&self, tile: Value, dim: usize) -> Option<Runs> {
        let m = self.module;
        let ty = m.type_of(tile).as_tile().filter(|ty| ty.element.storage().is_integer())?;
        let extent = ty.shape.get(dim).copied().or((dim == 0).then_some(1))?;
        let inner: usize = ty.shape.iter().skip(dim + 1).product();
        let outward =
            std::iter::successors(Some(m.def_region(tile)), |&region| Some(m.parent(m.owner(region)?)));
        let axis = &self.by_entry.get(&outward.last()?)?[tile];

        // The index of an element has one bit for each doubling of the run.
        let run = |step: &dyn Fn(usize) -> i64| {
            let doublings = (0..extent.ilog2()).map(|bit| 1usize << bit);
            1 << doublings
                .take_while(|&length| axis.step((length * inner) as u32) == Some(step(length)))
                .count()
        };
        let unit = ty.element.pointee().map_or(1, |pointee| pointee.bits() as usize / 8);
        let contiguous: usize = if unit == 0 { 1 } else { run(&|length| (length * unit) as i64) };
        let zeros = axis.zeros_without(((contiguous - 1) * inner) as u32);
        Some(Runs { contiguous, constant: run(&|_| 0), divisor: 1 << zeros.min(ty.element.bits() - 1) })
    }
}
