//! Rewrites the ops of a region one by one, and passes large tiles through loops and branches.

use tegula_ir::{Op, OpKind, Region, Role, Type, Value};
use tegula_passes::analysis::flow::{all_bits, carried_args, nested};

use super::context::{Context, Home};
use super::evaluate::{compute, evaluate};
use super::piece::Piece;
use super::{Result, Setback, access, debug, folds, products, scratch};

/// How a loop or a branch hands large tiles on.
#[derive(Clone)]
enum Passing {
    /// In scratch; or in a cluster, as each block's own piece.
    Stored,
    /// This piece alone, in a copy of a separable loop.
    Piece(Piece),
    /// Not at all, in the copy of a separable loop that gives its other results.
    Dropped,
}

/// The way of each loop and branch that is being rewritten, the innermost last.
type Open = Vec<(Op, Passing)>;

/// Appends what stands for the ops of the entry's `body`.
pub(super) fn rewrite_entry(cx: &mut Context, body: Region) -> Result<()> {
    rewrite(cx, &mut Open::new(), body)
}

fn rewrite(cx: &mut Context, open: &mut Open, region: Region) -> Result<()> {
    let (old, place) = (cx.old, cx.w.place);
    for op in old.ops(region) {
        cx.w.place = op;
        let touches_large =
            |op: Op| old.operands(op).iter().chain(old.results(op)).any(|&value| cx.is_large(value));
        let (kind, is_deferred) = (old.kind(op), cx.demands.deferred.contains(&op));
        match kind {
            OpKind::For if cx.demands.separable.contains(&op) => {
                structure(cx, open, op, Passing::Dropped)?;
                if !is_deferred {
                    store_results(cx, op)?;
                }
            }
            OpKind::For | OpKind::Loop | OpKind::If => structure(cx, open, op, Passing::Stored)?,
            OpKind::Continue | OpKind::Break | OpKind::Yield => exit(cx, open, op)?,
            _ if nested(old, op).any(touches_large) => {
                return Err(Setback::Refused("the body of a reduction or scan has a large tile".into()));
            }
            _ if !touches_large(op) => copy(cx, op),
            // What waited for the load waits for what that did.
            OpKind::LoadPtr | OpKind::LoadView if is_deferred => {
                let before = old.token(op).map_or_else(|| cx.w.token(), |token| cx.map.get(token));
                cx.map.insert(&old.results(op)[1..], &[before]);
            }
            _ if is_deferred => {}
            OpKind::Reduce => folds::reduce(cx, op)?,
            OpKind::MmaF | OpKind::MmaI => products::in_place(cx, op)?,
            OpKind::Assert => debug::assert(cx, op)?,
            OpKind::Print => debug::print(cx, op)?,
            _ if kind.effects().reads() || kind.effects().writes() => access::in_place(cx, op)?,
            _ if cx.is_large(old.result(op)) => store_results(cx, op)?,
            _ => {
                let result = old.result(op);
                let value = compute(cx, op, result, &Piece::whole(all_bits(old, result)))?;
                cx.map.insert(&[result], &[value]);
            }
        }
    }
    cx.w.place = place;
    Ok(())
}

fn copy(cx: &mut Context, op: Op) {
    let (before, copy) = (access::token_before(cx, op), cx.w.m.clone_op(op, &mut cx.map));
    before.into_iter().for_each(|token| cx.w.m.set_group(copy, Role::Token, &[token]));
    cx.w.m.append(cx.w.region, copy);
    access::note_if_late(cx, op, copy);
}

/// Works out the large results of an op without effects where it stands.
fn store_results(cx: &mut Context, op: Op) -> Result<()> {
    let results: Vec<Value> =
        cx.old.results(op).iter().copied().filter(|tile| cx.demands.needed.contains(tile)).collect();
    let Some(&first) = results.first() else { return Ok(()) };
    let body = |cx: &mut Context, piece: &Piece, _: &[Value]| {
        let values: Vec<Value> =
            results.iter().map(|&result| evaluate(cx, result, piece)).collect::<Result<_>>()?;
        results.iter().zip(values).for_each(|(&result, value)| scratch::keep(cx, result, piece, value));
        Ok(Vec::new())
    };
    // In a separable loop, an earlier copy may have stored them already.
    results.iter().for_each(|result| drop(cx.homes.remove(result)));
    if cx.old.kind(op) == OpKind::Scan {
        folds::scan(cx, op, &[], body)
    } else {
        cx.each_piece(op, first, &[], body)
    }?;
    Ok(())
}

/// Writes all of `tile` to `buffer`, on behalf of `op`.
pub(super) fn copy_to(cx: &mut Context, op: Op, tile: Value, buffer: Value) -> Result<()> {
    cx.each_piece(op, tile, &[], |cx, piece, _| {
        let value = evaluate(cx, tile, piece)?;
        scratch::write(cx, buffer, piece, value);
        Ok(Vec::new())
    })?;
    Ok(())
}

/// `piece` of the result `tile` of a separable loop, from a copy of the loop that carries only that.
pub(super) fn separated(cx: &mut Context, op: Op, tile: Value, piece: &Piece) -> Result {
    let results = cx.old.results(op);
    let others: Vec<Value> = results.iter().map(|&result| cx.map.get(result)).collect();
    structure(cx, &mut Open::new(), op, Passing::Piece(piece.clone()))?;
    cx.map.insert(results, &others);
    for &result in results {
        if let Some(Home::Held(_, value)) = cx.homes.remove(&result) {
            cx.known.learn(result, piece, value);
        }
    }
    evaluate(cx, tile, piece)
}

/// What stands for one old value that a loop or a branch hands on.
enum Slot {
    Plain,
    Held(Piece),
    /// Two pointers to scratch, which change places in each trip. So a tile is not overwritten while it may be read.
    Buffers,
    /// Nothing: the sender writes to the receiver's home, if it has one.
    Nothing,
}

fn slot(cx: &Context, passing: &Passing, receiver: Value, is_carried: bool) -> Result<Slot> {
    Ok(match passing {
        _ if !cx.is_large(receiver) => Slot::Plain,
        Passing::Piece(piece) => Slot::Held(piece.clone()),
        Passing::Stored if let Some(own) = cx.own_piece(receiver)? => Slot::Held(own),
        Passing::Stored if is_carried => Slot::Buffers,
        Passing::Stored | Passing::Dropped => Slot::Nothing,
    })
}

/// The operands that stand for those of `op`, which go to `receivers`. The scratch's token comes last.
fn send(
    cx: &mut Context,
    op: Op,
    passing: &Passing,
    receivers: &[Value],
    is_carried: bool,
) -> Result<Vec<Value>> {
    let mut sent = Vec::new();
    for (&sender, &receiver) in cx.old.group(op, Role::Values).iter().zip(receivers) {
        match (slot(cx, passing, receiver, is_carried)?, cx.homes.get(&receiver).cloned()) {
            (Slot::Plain, _) => sent.push(cx.map.get(sender)),
            (Slot::Held(piece), _) => sent.push(evaluate(cx, sender, &piece)?),
            (Slot::Buffers, Some(Home::Scratch { buffer, spare: Some(spare) }))
                if cx.old.kind(op) == OpKind::Continue =>
            {
                if sender == receiver {
                    sent.extend([buffer, spare]);
                } else {
                    copy_to(cx, op, sender, spare)?;
                    sent.extend([spare, buffer]);
                }
            }
            (Slot::Buffers, _) => {
                let buffers = [(); 2].map(|()| scratch::allocate(cx, receiver));
                copy_to(cx, op, sender, buffers[0])?;
                sent.extend(buffers);
            }
            (Slot::Nothing, Some(Home::Scratch { buffer, .. })) if !is_carried => {
                copy_to(cx, op, sender, buffer)?
            }
            (Slot::Nothing, _) => {}
        }
    }
    sent.push(cx.scratch.token);
    Ok(sent)
}

/// The inverse of [`send`].
fn receive(
    cx: &mut Context,
    passing: &Passing,
    receivers: &[Value],
    is_carried: bool,
    mut values: &[Value],
) -> Result<()> {
    for &receiver in receivers {
        let (taken, home) = match slot(cx, passing, receiver, is_carried)? {
            Slot::Plain => {
                cx.map.insert(&[receiver], values);
                (1, None)
            }
            Slot::Held(piece) => (1, Some(Home::Held(piece, values[0]))),
            Slot::Buffers => (2, Some(Home::Scratch { buffer: values[0], spare: Some(values[1]) })),
            Slot::Nothing => (0, None),
        };
        cx.homes.extend(home.map(|home| (receiver, home)));
        values = &values[taken..];
    }
    cx.scratch.token = values[0];
    Ok(())
}

/// A `for`, `loop` or `if`.
fn structure(cx: &mut Context, open: &mut Open, op: Op, passing: Passing) -> Result<()> {
    let (old, kind) = (cx.old, cx.old.kind(op));
    let (args, results) = (if kind == OpKind::If { &[] } else { carried_args(old, op) }, old.results(op));
    let inits = if kind == OpKind::If { Vec::new() } else { send(cx, op, &passing, args, true)? };
    let controls: Vec<Value> = old.operands(op)[..old.operands(op).len() - args.len()]
        .iter()
        .map(|&value| cx.map.get(value))
        .collect();
    let counter = &controls[..usize::from(kind == OpKind::For)];
    let arg_types: Vec<Type> = counter.iter().chain(&inits).map(|&value| cx.w.m.ty(value)).collect();
    let result_types = if kind == OpKind::For { arg_types[1..].to_vec() } else { prepare_results(cx, op)? };
    open.push((op, passing.clone()));
    let region = |&body: &Region| {
        cx.region(&arg_types, |cx, new| {
            if kind != OpKind::If {
                cx.map.insert(old.args(body), &new[..counter.len()]);
                receive(cx, &passing, args, true, &new[counter.len()..])?;
            }
            rewrite(cx, open, body)
        })
    };
    let regions: Vec<Region> = old.regions(op).iter().map(region).collect::<Result<_>>()?;
    open.pop();
    let groups: Vec<&[Value]> =
        controls.chunks(1).chain((kind != OpKind::If).then_some(&inits[..])).collect();
    let copy = cx.w.op(kind, &groups, old.attrs(op), &result_types, &regions);
    let values = cx.w.m.results(copy).to_vec();
    receive(cx, &passing, results, kind == OpKind::For, &values)
}

/// The new result types of a `loop` or an `if`. Large results that go through scratch get their homes instead.
fn prepare_results(cx: &mut Context, op: Op) -> Result<Vec<Type>> {
    let mut types = Vec::new();
    for &result in cx.old.results(op) {
        match slot(cx, &Passing::Stored, result, false)? {
            Slot::Plain => types.push(cx.old.ty(result)),
            Slot::Held(piece) => types.push(cx.type_of(result, &piece)),
            Slot::Buffers | Slot::Nothing => {
                let buffer = scratch::allocate(cx, result);
                cx.homes.insert(result, Home::Scratch { buffer, spare: None });
            }
        }
    }
    types.push(Type::TOKEN);
    Ok(types)
}

/// A `continue`, `break` or `yield`.
fn exit(cx: &mut Context, open: &Open, op: Op) -> Result<()> {
    let (old, is_carried) = (cx.old, cx.old.kind(op) == OpKind::Continue);
    let found = open.iter().rev().find(|(target, _)| old.exit_target(op) == Some(*target));
    let (target, passing) =
        found.ok_or(Setback::Refused("control leaves a loop that runs for each piece".into()))?;
    let receivers = if is_carried { carried_args(old, *target) } else { old.results(*target) };
    let sent = send(cx, op, passing, receivers, is_carried)?;
    cx.w.op(old.kind(op), &[&sent], &[], &[], &[]);
    Ok(())
}
