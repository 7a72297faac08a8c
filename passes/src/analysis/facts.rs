//! What the analyses know of one entry.

use rustc_hash::FxHashMap;
use tegula_ir::{Diagnostic, Entry, Module, Op, OpKind};

use super::access::Access;
use super::axis::Axes;
use super::flow::Edges;
use super::stencil::Stencil;
use super::tokens::Tokens;

pub struct Facts<'a> {
    pub m: &'a Module,
    pub entry: &'a Entry,
    pub edges: Edges,
    pub axes: Axes,
    pub tokens: Tokens,
    /// How each load, store and atomic touches memory.
    pub accesses: FxHashMap<Op, Access>,
    pub stencils: Vec<Stencil>,
    by_kind: FxHashMap<OpKind, Vec<Op>>,
    positions: FxHashMap<Op, usize>,
}

impl<'a> Facts<'a> {
    /// Analyses an entry of a verified module. Unless it `vectorises`, each access moves one element.
    pub fn of(m: &'a Module, entry: &'a Entry, vectorises: bool) -> Result<Facts<'a>, Diagnostic> {
        let edges = Edges::of(m, entry.body);
        let (axes, tokens) = (Axes::of(m, entry.body), Tokens::of(m, entry.body, &edges));
        let (accesses, stencils, by_kind, positions) = Default::default();
        let mut facts = Facts { m, entry, edges, axes, tokens, accesses, stencils, by_kind, positions };
        for (position, op) in m.walk(entry.body).enumerate() {
            facts.by_kind.entry(m.kind(op)).or_default().push(op);
            facts.positions.insert(op, position);
            facts.accesses.extend(Access::of(m, &facts.axes, op, vectorises)?.map(|access| (op, access)));
        }
        facts.stencils = Stencil::all(&facts);
        facts.stencils.iter().for_each(|stencil| stencil.align_taps(&mut facts.accesses));
        Ok(facts)
    }

    /// Every op, each before those inside it.
    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.m.walk(self.entry.body)
    }

    /// Where `op` comes in [`Self::ops`].
    pub fn position(&self, op: Op) -> usize {
        self.positions[&op]
    }

    /// The ops of one kind, in order.
    pub fn all(&self, kind: OpKind) -> impl Iterator<Item = Op> {
        self.by_kind.get(&kind).into_iter().flatten().copied()
    }

    pub fn has(&self, kind: OpKind) -> bool {
        self.by_kind.contains_key(&kind)
    }
}
