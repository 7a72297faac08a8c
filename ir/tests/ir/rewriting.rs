//! Edits keep the order of ops and the use lists true.

use tegula_ir::{
    AttrKey, Builder, Dense, Module, Op, OpKind, Overflow, Role, Use, ValueMap, ValueNames, parse,
};

const KERNEL: &str = "
entry @k(%p: tile<ptr<i32>>, %n: tile<i32>, %c: tile<i1>) {
  %x, %t = load_ptr_tko weak %p : tile<ptr<i32>> -> tile<i32>, token
  %sum = for %i in (%x to %n, step %n) : tile<i32> iter_values(%a = %x) -> (tile<i32>) {
    %next = addi %a, %x : tile<i32>
    continue %next : tile<i32>
  }
  %done = store_ptr_tko weak %p, %sum token=%t : tile<ptr<i32>>, tile<i32> -> token
}";

fn first(m: &Module, kind: OpKind) -> Op {
    m.walk_all().find(|&op| m.kind(op) == kind).unwrap()
}

/// The module verifies, each region reads the same from both ends, and the use lists hold exactly the operands.
fn assert_consistent(m: &Module) {
    m.check().unwrap();
    let regions =
        m.walk_all().flat_map(|op| m.regions(op)).chain(m.entries().iter().map(|entry| &entry.body));
    let mut listed = Vec::new();
    for &region in regions {
        assert!(m.ops(region).rev().eq(m.ops(region).collect::<Vec<_>>().into_iter().rev()));
        for &value in m.args(region).iter().chain(m.ops(region).flat_map(|op| m.results(op))) {
            listed.extend(m.uses(value).inspect(|used| assert_eq!(m.operands(used.op)[used.index], value)));
        }
    }
    let mut operands: Vec<_> =
        m.walk_all().flat_map(|op| (0..m.operands(op).len()).map(move |index| Use { op, index })).collect();
    listed.sort();
    operands.sort();
    assert_eq!(listed, operands);
}

#[test]
fn optional_operands_come_and_go() {
    let mut m = parse(KERNEL).unwrap();
    let (store, flag) = (first(&m, OpKind::StorePtr), m.args(m.entries()[0].body)[2]);
    let token = m.token(store);
    m.set_group(store, Role::Mask, &[flag]);
    assert_eq!((m.mask(store), m.token(store)), (Some(flag), token));
    assert_consistent(&m);
    m.set_group(store, Role::Token, &[]);
    assert!(m.mask(store) == Some(flag) && !m.is_used(token.unwrap()));
    assert_consistent(&m);
}

#[test]
fn a_clone_uses_its_own_values_and_outlives_the_original() {
    let mut m = parse(KERNEL).unwrap();
    let (before, original) = (m.to_string(), first(&m, OpKind::For));
    let copy = m.clone_op(original, &mut ValueMap::default());
    m.insert_after(original, copy);
    assert_consistent(&m);
    m.replace(original, &[m.result(copy)]);
    assert_consistent(&m);
    assert_eq!((m.to_string(), m.origin(copy)), (before, m.origin(original)));
    // Erasing twice, or editing what is erased, touches no live op.
    m.erase(original);
    m.set_operand(original, 0, m.result(copy));
    m.set_group(original, Role::Values, &[m.result(copy)]);
    assert_consistent(&m);
}

#[test]
fn a_region_inlines_with_its_arguments() {
    let mut m = parse(KERNEL).unwrap();
    let (op, end) = (first(&m, OpKind::For), first(&m, OpKind::Continue));
    let (start, result) = (m.operand(op, Role::Lower), m.operands(end)[0]);
    m.inline_before(op, m.regions(op)[0], &[start, start]);
    m.erase(end);
    m.replace(op, &[result]);
    assert_consistent(&m);
    assert!(m.to_string().contains("%2 = addi %0, %0"));
}

#[test]
fn the_verifier_sees_a_use_before_its_definition() {
    let mut m = parse(KERNEL).unwrap();
    m.insert_before(first(&m, OpKind::LoadPtr), first(&m, OpKind::StorePtr));
    assert!(m.check().unwrap_err()[0].message().contains("operand 1 is not defined before this op"));
}

#[test]
fn attributes_come_and_go() {
    let mut m = parse(KERNEL).unwrap();
    let (sum, names) = (first(&m, OpKind::AddI), ValueNames::new(&m));
    m.set_attr(sum, Overflow::NoWrap.into());
    assert_eq!(m.op_text(sum, &names), "%5 = addi %4, %0 overflow<no_wrap> : tile<i32>");
    m.remove_attr(sum, AttrKey::Overflow);
    assert_eq!(m.op_text(sum, &names), "%5 = addi %4, %0 : tile<i32>");
}

#[test]
fn entries_and_globals_come_and_go() {
    let original = parse(KERNEL).unwrap();
    let mut b = Builder::extending(original.clone());
    assert!(b.global("k", 1, Dense::splat(7)).unwrap_err().message().contains("taken"));
    b.global("seven", 1, Dense::splat(7)).unwrap();
    b.kernel("reader", [], |b, []| b.get_global("seven").map(drop)).unwrap();
    let mut m = b.finish().unwrap().into_inner();
    m.retain_globals(|_| false);
    assert!(m.check().unwrap_err()[0].message().contains("there is no global `seven`"));
    m.retain_entries(|entry| &*entry.name == "k");
    assert_consistent(&m);
    assert_eq!(m.to_string(), original.to_string());
}
