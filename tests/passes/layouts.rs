//! Layout lowering, as a back end of someone else's sees it.

use tegula::ir::{Op, OpKind, Role, Verified};
use tegula::passes::layout::{Layout, Lowering, TileLayouts};
use tegula::smith::Program;

const PRODUCT: &str = "
!tensor = tensor_view<32x32xf32, strides=[32,1]>
entry @k(%p: tile<ptr<f32>>) {
  %tensor = make_tensor_view %p, shape = [32, 32], strides = [32, 1] : !tensor
  %tiles = make_partition_view %tensor : partition_view<tile=(32x32), !tensor>
  %i = constant <i32: 0> : tile<i32>
  %x, %read = load_view_tko weak %tiles[%i, %i] : _, _ -> tile<32x32xf32>, token
  %zeros = constant <f32: 0.0> : tile<32x32xf32>
  %y = mmaf %x, %x, %zeros : _, _, _
  %z = negf %y : _
  store_view_tko weak %z, %tiles[%i, %i] : _, _, _ -> token
}";

fn find(m: &Verified, kind: OpKind) -> Op {
    m.walk_all().find(|&op| m.kind(op) == kind).unwrap()
}

/// Each lane has a row.
fn by_rows() -> Layout {
    Layout::new(1024, &[32, 64, 128, 256, 512]).unwrap()
}

#[test]
fn an_instructions_layout_spreads_until_it_meets_a_store() {
    let m = crate::run("infer-types", PRODUCT).unwrap();
    let (mma, store) = (find(&m, OpKind::MmaF), find(&m, OpKind::StoreView));
    let (zeros, negated) = (m.operand(mma, Role::Acc), m.result(find(&m, OpKind::NegF)));
    let lowering = Lowering::new(1).with_instruction(mma, &[(zeros, by_rows())], by_rows());
    let layouts = lowering.run(&m, &m.entries()[0]).unwrap();
    assert!(layouts.is_rematerialised(zeros) && layouts.of_tile(zeros).is_none());
    assert_eq!(layouts.of_tile(negated), Some(by_rows()));
    let [moved] = layouts.conversions() else { panic!("{layouts:?}") };
    assert_eq!(
        (moved.op, moved.tile, moved.from, Some(moved.to)),
        (store, negated, by_rows(), layouts.of_op(store))
    );
    assert!(!moved.crosses_warps());

    let pinned = Lowering::new(1).with_pin(zeros, by_rows()).run(&m, &m.entries()[0]).unwrap();
    assert_eq!(pinned.of_tile(zeros), Some(by_rows()));
}

#[test]
fn wrong_requests_are_errors() {
    let m = crate::run("infer-types", PRODUCT).unwrap();
    let (mma, load) = (find(&m, OpKind::MmaF), find(&m, OpKind::LoadView));
    let small = Layout::new(32, &[1, 2, 4, 8, 16]).unwrap();
    for (lowering, cause) in [
        (Lowering::new(0), "not 0"),
        (Lowering::new(64), "not 64"),
        (Lowering::new(2).with_pin(m.result(mma), by_rows()), "in 1 warps is given"),
        (Lowering::new(1).with_pin(m.result(mma), small), "of 32 elements"),
        (Lowering::new(1).with_pin(m.results(load)[1], small), "not a tile"),
        (Lowering::new(1).with_instruction(load, &[], by_rows()), "one result"),
        (
            Lowering::new(1).with_instruction(mma, &[(m.result(mma), by_rows())], by_rows()),
            "only its operands",
        ),
    ] {
        let error = lowering.run(&m, &m.entries()[0]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// Follows `op` as a back end would, and counts the operands that it finds in their threads or converted.
fn operands_at_hand(m: &Verified, layouts: &TileLayouts, op: Op, result: Layout) -> usize {
    let mut count = 0;
    for &operand in m.operands(op) {
        let Some(wanted) = layouts.of_operand(op, operand, &result) else { continue };
        if layouts.is_rematerialised(operand) {
            count += operands_at_hand(m, layouts, m.def_op(operand).unwrap(), wanted);
            continue;
        }
        let own = layouts.of_tile(operand).unwrap();
        let is_held = |thread| {
            let held: Vec<u32> = own.elements_of(thread).collect();
            wanted.elements_of(thread).all(|element| held.binary_search(&element).is_ok())
        };
        let is_converted =
            layouts.conversions().iter().any(|moved| (moved.tile, moved.to) == (operand, wanted));
        assert!(is_converted || (0..wanted.threads().len()).all(|bit| is_held(1 << bit)), "{}", m.kind(op));
        count += 1;
    }
    count
}

#[test]
fn in_generated_programs_each_operand_is_at_hand_or_converted() {
    let mut count = 0;
    for seed in 0..40 {
        let m = Program::from_seed(seed).module;
        let layouts = Lowering::new(8 << (seed % 3)).run(&m, &m.entries()[0]).unwrap();
        for op in m.walk_all() {
            let result = m.results(op).first().and_then(|&result| layouts.of_tile(result));
            count += result.map_or(0, |result| operands_at_hand(&m, &layouts, op, result));
        }
    }
    assert!(count > 1000, "{count}");
}
