//! Rewrites Tile IR into the form that the planner takes. What is done to an entry depends on that entry alone.

mod argmax;
mod early_loads;
mod early_mmas;
mod nests;
mod pieces;
mod pins;
mod products;
mod sizing;
mod taps;

use tegula_ir::{Diagnostic, Module, OpKind, Region, Value, Verified};
use tegula_passes::analysis::flow::is_mma;
use tegula_passes::layout::Layout;
use tegula_passes::transform::{simplify_in_place, split_loops_in, unroll_in};

pub use self::pieces::Spread;
pub use self::pieces::quarters::Quarters;
pub use self::sizing::Cut;
pub(crate) use self::sizing::{Sizing, Strain};
use crate::options::Options;
use crate::target::Target;

/// Layouts that the user has fixed.
pub(crate) type Pins = Vec<(Value, Layout)>;

pub(crate) struct Prepared {
    pub module: Verified,
    /// For each entry.
    pub pins: Vec<Pins>,
    pub cuts: Vec<Cut>,
}

pub(crate) fn prepare(
    module: &Verified,
    target: &Target,
    options: &Options,
    sizings: &[Sizing],
) -> Result<Prepared, Diagnostic> {
    let (mut m, opt_level) = (Module::clone(module), options.opt_level);
    let markers = pins::Markers::insert(&mut m, &options.pins)?;
    if opt_level > 0 {
        simplify_in_place(&mut m);
        let bodies: Vec<Region> = m.entries().iter().map(|entry| entry.body).collect();
        bodies.iter().try_for_each(|&body| argmax::split(&mut m, body))?;
        bodies.iter().for_each(|&body| reshape_loops(&mut m, body, target, opt_level));
        if opt_level >= 3 {
            bodies.iter().try_for_each(|&body| nests::flatten(&mut m, body, target.tuned))?;
        }
        simplify_in_place(&mut m);
        if opt_level >= 2 {
            bodies.into_iter().for_each(|body| early_loads::hoist(&mut m, body, target.tuned));
        }
    }
    products::expand_scaled(&mut m)?;
    let cuts =
        (0..).zip(sizings).map(|(at, &sizing)| sizing::cut(&mut m, at, sizing, target, options)).collect();
    products::halve_outsized(&mut m, target)?;
    if opt_level >= 3 {
        early_mmas::issue_early(&mut m, target);
    }
    let pins = markers.remove(&mut m);
    let module = m.verify().map_err(|error| {
        Diagnostic::new("a bug in tegula: preparing the module for the planner made it invalid")
            .with_note(error.into())
    })?;
    Ok(Prepared { module, pins, cuts })
}

/// Beside MMAs, loops that mask only some iterations are split, so that the rest pay nothing. Elsewhere a loop of one
/// trip gives way to its body, which needs no pipeline, and so does a loop over the taps of a stencil.
fn reshape_loops(m: &mut Module, body: Region, target: &Target, opt_level: u8) {
    let branches_beside_mma = |op| {
        m.kind(op) == OpKind::If
            && m.parent_op(op).is_some_and(|outer| m.kind(outer) == OpKind::For)
            && m.ops(m.parent(op)).any(|op| is_mma(m, op))
    };
    if !m.walk(body).any(|op| is_mma(m, op)) {
        unroll_in(m, body, 1, target.tuned.most_inlined_ops);
        if opt_level >= 2 {
            taps::unroll(m, body, target.tuned);
        }
    } else if opt_level >= 3 && m.walk(body).any(branches_beside_mma) {
        split_loops_in(m, body, target.tuned.most_split_ops);
    }
}
