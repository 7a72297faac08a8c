//! Reductions of a key and a tag whose body only compares and then keeps one side, as `argmax` does.
//!
//! Whatever such a body says of ties and NaNs, its choice depends only on how the keys compare and how the tags do. So
//! it is run once for each of those cases, and the loop looks the answer up.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;
use rustc_hash::FxHashMap;
use tegula_ir::scalar::Elementwise;
use tegula_ir::{Comparison, Module, Op, OpKind, ScalarType, Signedness};

use super::format::{BF16, F16, F32, F64, Format};
use super::{Lane, three_operands};

type Halve = dyn Fn([&[u8]; 2], [&mut [u8]; 2], usize) + Send + Sync;

pub(crate) struct Selection(Box<Halve>);

impl Selection {
    pub(crate) fn of(module: &Module, op: Op) -> Option<Selection> {
        let &[key, tag] = module.operands(op) else { return None };
        let [key, tag] = [key, tag].map(|tile| module.element(tile).storage());
        let [key_flip, tag_flip] = sign_flips(module, op)?;
        let keeps_earlier = table(module, op, key).filter(|_| !tag.is_float())?;
        match tag.bits() {
            32 => with_tags(key, key_flip, keeps_earlier, move |tag: u32| (tag ^ tag_flip as u32) as i32),
            64 => with_tags(key, key_flip, keeps_earlier, move |tag: u64| (tag ^ tag_flip) as i64),
            _ => None,
        }
    }

    /// Combines each two neighbouring slices of `inner` keys and tags.
    pub(crate) fn halve(&self, tiles: [&[u8]; 2], halves: [&mut [u8]; 2], inner: usize) {
        self.0(tiles, halves, inner);
    }
}

/// For keys and for tags, the bit that turns the order in which the body compares them into the signed one. `None`
/// unless all that it does with them is to compare one with its like, in one order, and to select the results.
fn sign_flips(module: &Module, op: Op) -> Option<[u64; 2]> {
    let body = module.regions(op)[0];
    let pair_of = |value| module.args(body).iter().position(|&argument| argument == value).map(|at| at / 2);
    let mut orders = [None; 2];
    for inner in module.ops(body).filter(|&inner| inner != module.terminator(body)) {
        let operands = module.operands(inner);
        if module.results(inner).iter().any(|&result| module.element_count(result) != 1) {
            return None;
        }
        match module.kind(inner) {
            _ if operands.iter().all(|&operand| pair_of(operand).is_none()) => {}
            OpKind::Select
                if module.uses(module.result(inner)).all(|used| used.op == module.terminator(body)) => {}
            kind @ (OpKind::CmpF | OpKind::CmpI) => {
                let pair = pair_of(operands[0]).filter(|&pair| Some(pair) == pair_of(operands[1]))?;
                let is_ordering =
                    !matches!(module.comparison(inner), Comparison::Equal | Comparison::NotEqual);
                let order = module.signedness(inner);
                if kind == OpKind::CmpI && is_ordering && *orders[pair].get_or_insert(order) != order {
                    return None;
                }
            }
            _ => return None,
        }
    }
    let top = |pair: usize| 1 << (module.element(module.operands(op)[pair]).bits() - 1);
    Some([0, 1].map(|pair| if orders[pair] == Some(Signedness::Unsigned) { top(pair) } else { 0 }))
}

/// Which bit of the table is for two keys and two tags.
#[inline(always)]
#[allow(clippy::eq_op, reason = "only a NaN differs from itself")]
fn case<K: PartialOrd, T: Ord>([a, b]: [K; 2], [i, j]: [T; 2]) -> u32 {
    let when = |condition: bool, number: u32| u32::from(condition).wrapping_neg() & number;
    (when(a < b, 1) | when(a > b, 2) | when(a != a, 3)) + when(b != b, 4) + (when(i < j, 8) | when(i > j, 16))
}

/// A bit for each [`case`], which is set if the body gives the earlier key and tag; `None` if it mixes the sides.
fn table(module: &Module, op: Op, key: ScalarType) -> Option<u32> {
    let body = module.regions(op)[0];
    let keys: &[f64] = if key.is_float() { &[1.0, 2.0, f64::NAN] } else { &[1.0, 2.0] };
    let bits = |number: f64| key.float().map_or(number as u64, |format| format.from_f64(number));
    let mut table = 0;
    for keys in keys.iter().flat_map(|&a| keys.iter().map(move |&b| [a, b])) {
        for tags in [[1, 1], [1, 2], [2, 1]] {
            let arguments = [bits(keys[0]), bits(keys[1]), tags[0], tags[1]];
            let mut values: FxHashMap<_, _> = module.args(body).iter().copied().zip(arguments).collect();
            for inner in module.ops(body).filter(|&inner| inner != module.terminator(body)) {
                let value = match module.kind(inner) {
                    OpKind::Constant => module.dense(inner)?.bits(0),
                    OpKind::CmpF
                    | OpKind::CmpI
                    | OpKind::AndI
                    | OpKind::OrI
                    | OpKind::XorI
                    | OpKind::Select => {
                        let [a, b, c] =
                            three_operands(module, inner).map(|operand| values.get(&operand).copied());
                        Elementwise::of(module, inner)?.apply([a?, b?, c?])
                    }
                    _ => return None,
                };
                values.insert(module.result(inner), value);
            }
            let [for_key, for_tag] = [0, 1].map(|pair| {
                let select = module.def_op(module.operands(module.terminator(body))[pair])?;
                let (OpKind::Select, &[condition, yes, no]) = (module.kind(select), module.operands(select))
                else {
                    return None;
                };
                let chosen = if *values.get(&condition)? != 0 { yes } else { no };
                module.args(body)[2 * pair..][..2].iter().position(|&side| side == chosen)
            });
            table |= u32::from(for_key.filter(|_| for_key == for_tag)? == 0) << case(keys, tags);
        }
    }
    Some(table)
}

fn with_tags<T: Pod, U: Ord>(
    key: ScalarType,
    flip: u64,
    table: u32,
    tag: impl Fn(T) -> U + Lane,
) -> Option<Selection> {
    Some(match key {
        ScalarType::F16 => selection(table, F16::value, tag),
        ScalarType::BF16 => selection(table, BF16::value, tag),
        ScalarType::F32 => selection(table, F32::value, tag),
        ScalarType::F64 => selection(table, F64::value, tag),
        ScalarType::I32 => selection(table, move |key: u32| (key ^ flip as u32) as i32, tag),
        ScalarType::I64 => selection(table, move |key: u64| (key ^ flip) as i64, tag),
        _ => return None,
    })
}

fn selection<K: Pod, V: PartialOrd, T: Pod, U: Ord>(
    table: u32,
    key: impl Fn(K) -> V + Lane,
    tag: impl Fn(T) -> U + Lane,
) -> Selection {
    Selection(Box::new(move |[keys, tags], [kept_keys, kept_tags], inner| {
        halve(
            (cast_slice(keys), cast_slice(tags)),
            (cast_slice_mut(kept_keys), cast_slice_mut(kept_tags)),
            inner,
            #[inline(always)]
            move |[a, b]: [K; 2], [i, j]: [T; 2]| {
                let keeps_earlier = table >> case([key(a), key(b)], [tag(i), tag(j)]) & 1 == 1;
                (if keeps_earlier { a } else { b }, if keeps_earlier { i } else { j })
            },
        );
    }))
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2+fma"))]
fn halve<K: Copy, T: Copy, F: Fn([K; 2], [T; 2]) -> (K, T)>(
    tiles: (&[K], &[T]),
    kept: (&mut [K], &mut [T]),
    inner: usize,
    pick: F,
) {
    if inner == 1 {
        let pairs = tiles.0.as_chunks().0.iter().zip(tiles.1.as_chunks().0);
        for ((key, tag), (&keys, &tags)) in kept.0.iter_mut().zip(kept.1).zip(pairs) {
            (*key, *tag) = pick(keys, tags);
        }
        return;
    }
    let pairs = tiles.0.chunks(2 * inner).zip(tiles.1.chunks(2 * inner));
    for ((kept_keys, kept_tags), (keys, tags)) in
        kept.0.chunks_mut(inner).zip(kept.1.chunks_mut(inner)).zip(pairs)
    {
        let keys = keys.iter().zip(&keys[inner..]);
        let tags = tags.iter().zip(&tags[inner..]);
        for ((key, tag), ((&a, &b), (&i, &j))) in kept_keys.iter_mut().zip(kept_tags).zip(keys.zip(tags)) {
            (*key, *tag) = pick([a, b], [i, j]);
        }
    }
}
