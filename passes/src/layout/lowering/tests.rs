use tegula_ir::{Builder, Element, ScalarType, Value, Verified};

use super::*;
use crate::analysis::facts::Facts;
use crate::analysis::slice::Slice;

/// Stores a 32x32 tile plus one, transposed or not. Also gives the loaded tile, the ones and the sum.
fn copy(is_transposed: bool) -> (Verified, [Value; 3]) {
    let (mut b, mut tiles) = (Builder::new(), None);
    b.kernel("k", [Element::pointer(ScalarType::F32)], |b, [data]| {
        let tensor = b.make_tensor_view(data, [32, 32], [32, 1])?;
        let (view, zero) = (b.make_partition_view(tensor, &[32, 32])?, b.scalar(0)?);
        let (loaded, ones) = (b.load_view(view, &[zero, zero])?, b.splat(&[32, 32], 1f32)?);
        let sum = b.addf(loaded, ones)?;
        tiles = Some([loaded, ones, sum]);
        let stored = if is_transposed { b.permute(sum, &[1, 0])? } else { sum };
        b.store_view(stored, view, &[zero, zero]).map(drop)
    })
    .unwrap();
    (b.finish().unwrap(), tiles.unwrap())
}

fn lowered(m: &Verified, constraints: &Constraints) -> Layouts {
    let facts = Facts::of(m, &m.entries()[0], true).unwrap();
    lower(&facts, &Placement::new(&facts, Slice::of_effects(&facts, |_| false), |_| None), constraints)
        .unwrap()
}

fn methods(layouts: &Layouts) -> Vec<Method> {
    layouts.conversions.iter().map(|conversion| conversion.method).collect()
}

#[test]
fn a_copy_coalesces_and_converts_nothing() {
    let (m, [loaded, ones, sum]) = copy(false);
    let layouts = lowered(&m, &Constraints { warps: 4, ..Constraints::default() });
    assert_eq!(layouts.tiles[&loaded].lanes(), [1, 2, 4, 8, 16]);
    assert_eq!(layouts.tiles[&loaded], layouts.tiles[&sum]);
    assert!(!layouts.tiles.contains_key(&ones) && layouts.conversions.is_empty());
}

#[test]
fn a_transpose_goes_through_shared_memory() {
    let layouts = lowered(&copy(true).0, &Constraints { warps: 4, ..Constraints::default() });
    assert_eq!(methods(&layouts), [Method::SharedMemory]);
}

#[test]
fn an_anchor_spreads_as_far_as_the_accesses() {
    let (m, [loaded, _, sum]) = copy(false);
    let by_columns = Layout::new(1024, &[32, 64, 128, 256, 512]).unwrap();
    let anchors = vec![[(sum, by_columns)][..].into()];
    let layouts = lowered(&m, &Constraints { warps: 1, anchors, ..Constraints::default() });
    assert_eq!([layouts.tiles[&loaded], layouts.tiles[&sum]], [by_columns; 2]);
    // The cache makes up for the load's poor coalescing. Nothing does for the store's.
    assert_eq!(methods(&layouts), [Method::SharedMemory]);
}

#[test]
fn the_method_is_the_cheapest_that_reaches() {
    let [copies, lanes, reversed] =
        [[0; 5], [1, 2, 4, 8, 16], [16, 8, 4, 2, 1]].map(|threads| Layout::new(32, &threads).unwrap());
    assert_eq!(Method::between(&copies, &lanes), Method::Select);
    assert_eq!(Method::between(&lanes, &reversed), Method::Shuffle);
    assert_eq!(Method::between(&lanes, &copies), Method::SharedMemory);
}
