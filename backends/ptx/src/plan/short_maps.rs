//! Loads that need not pad their tile again in every iteration.
//!
//! TMA pads a row that lies outside its tensor more slowly than it copies one, which can double the time of a product
//! with few rows. But if a loop always loads the same rows, their padding stays in a stage from one use to the next. So
//! once each stage has been filled, the producer goes on with a *short* map, whose box has only the rows that exist.

use tegula_ir::Op;
use tegula_passes::analysis::flow::{index_bits, nested};

use super::copies::TensorMap;
use super::pipelines::Pipelines;
use super::request::Request;

/// The short map for a load that a producer makes with `map`, if it may be of use.
pub fn choose(r: &Request, pipelines: &Pipelines, load: Op, map: &TensorMap) -> Option<TensorMap> {
    let (m, access) = (r.m, &r.accesses[&load]);
    let (around, rows) = (r.innermost_loop(load)?, map.rows()?);
    let dim = access.view.as_ref()?.1[rows];
    let row_bits = index_bits(m, access.tile).dim(dim) & pipelines.layouts[&access.tile].stored();

    let may_be_padded =
        row_bits & !access.mask_uniform != 0 && map.boxes[rows] > r.target.tuned.most_padded_rows;
    let is_one_box_high = row_bits & !map.box_bits(r, load) == 0 && !map.is_multicast;
    let mut deciding = map.extents[rows].value().into_iter().chain([m.indices(load)[dim]]);
    let takes_same_stages = |other: Op| {
        pipelines.landing_of(other) != pipelines.landing_of(load)
            && pipelines.landing_pipeline(other) == pipelines.landing_pipeline(load)
    };
    let is_of_use = may_be_padded
        && is_one_box_high
        && deciding.all(|value| r.is_steady(value))
        && !nested(m, around).filter(|op| pipelines.buffers.contains_key(op)).any(takes_same_stages)
        && r.overrides.short_maps != Some(0);
    is_of_use.then(|| TensorMap { is_short: true, ..map.clone() })
}
