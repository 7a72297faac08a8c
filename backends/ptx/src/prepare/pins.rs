//! Follows pinned tiles through transforms that replace, copy and remove them.
//!
//! Each is printed right after its definition. Every transform keeps a print and its operand up to date, so the
//! prints say afterwards where the tiles have gone.

use tegula_ir::{Attr, Def, Diagnostic, Module, Op, OpKind, Role};
use tegula_passes::analysis::flow::giver;
use tegula_passes::layout::Layout;

use super::Pins;

pub(super) struct Markers {
    /// How their texts start, and no other print's does. A pin's number follows.
    prefix: String,
    layouts: Vec<Layout>,
}

impl Markers {
    pub fn insert(m: &mut Module, pins: &Pins) -> Result<Markers, Diagnostic> {
        let prints = m.walk_all().filter(|&op| m.kind(op) == OpKind::Print);
        let prefix = "#".repeat(1 + prints.map(|op| m.text(op).len()).max().unwrap_or(0));
        for (number, &(tile, layout)) in pins.iter().enumerate() {
            if tile.index() >= m.value_count() || !m.is_tile(tile) {
                return Err(Diagnostic::new(
                    "a layout is pinned on something that is not a tile of this module",
                ));
            }
            let Some(op) = giver(m, tile).filter(|&op| m.is_attached(op)) else { continue };
            if m.element_count(tile) != layout.elements() as usize {
                let (pinned, real) = (layout.elements(), m.element_count(tile));
                return Err(m.error(
                    op,
                    format_args!("the pinned layout has {pinned} elements, and the tile {real}"),
                ));
            }
            let next = match m.def(tile) {
                Def::Result(op, _) => m.next_op(op),
                Def::Arg(region, _) => m.ops(region).next(),
            };
            let (text, token) =
                (Attr::Text(format!("{prefix}{number}").into()), m.intern(tegula_ir::TypeData::Token));
            next.map(|next| m.insert_new(next, OpKind::Print, &[&[tile], &[]], &[text], &[token]));
        }
        Ok(Markers { prefix, layouts: pins.iter().map(|pin| pin.1).collect() })
    }

    /// The pins of each entry.
    pub fn remove(self, m: &mut Module) -> Vec<Pins> {
        let layout_of = |m: &Module, op: Op| {
            let text = (m.kind(op) == OpKind::Print).then(|| m.text(op))?;
            self.layouts.get(text.strip_prefix(&self.prefix)?.parse::<usize>().ok()?).copied()
        };
        let bodies: Vec<_> = m.entries().iter().map(|entry| entry.body).collect();
        let pins_in = |body| {
            let markers: Vec<(Op, Layout)> =
                m.walk(body).filter_map(|op| Some((op, layout_of(m, op)?))).collect();
            let pins = markers.iter().map(|&(op, layout)| (m.group(op, Role::Values)[0], layout)).collect();
            markers.into_iter().for_each(|(op, _)| m.erase(op));
            pins
        };
        bodies.into_iter().map(pins_in).collect()
    }
}
