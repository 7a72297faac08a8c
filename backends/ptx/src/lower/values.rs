//! Where the lowering keeps each value, and how it gets one in the layout that a user wants.

use crate::plan::role::Home;
use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind, Value};
use tegula_passes::layout::Layout;

use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::thread::{Class, Operand};

#[derive(Clone)]
enum Held {
    Elements(Tile),
    /// Variables, as [`Lowerer::new_cells`] makes them.
    Cells(Tile),
}

#[derive(Default)]
pub(super) struct Values {
    held: FxHashMap<Value, Held>,
    /// Floating values and conversions that are at hand in the open scopes.
    known: FxHashMap<(Value, Layout), Tile>,
    learnt: Vec<(Value, Layout)>,
    /// The tiles of the loads that this copy of an unrolled loop's body has already made.
    pub loaded_ahead: FxHashMap<Op, Tile>,
}

impl Lowerer<'_> {
    /// Runs `emit`, and forgets what it worked out: that is only valid inside the region that it emits.
    pub(super) fn scoped<T>(&mut self, emit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mark = self.values.learnt.len();
        let result = emit(self);
        let Values { known, learnt, .. } = &mut self.values;
        learnt.drain(mark..).for_each(|key| drop(known.remove(&key)));
        result
    }

    pub(super) fn home(&self, value: Value) -> Layout {
        self.role.layouts[&value]
    }

    /// The elements of `value` that this thread holds in `layout`.
    pub(super) fn get(&mut self, value: Value, layout: &Layout) -> Result<Tile> {
        if let Some(tile) = self.values.known.get(&(value, *layout)) {
            return Ok(tile.clone());
        }
        let tile = match self.m.def_op(value).filter(|_| self.role.is_floating(value)) {
            Some(op) => self.evaluate(op, layout)?,
            None => {
                let (home, elements) = (self.home(value), self.at_home(value));
                if home == *layout {
                    return Ok(elements);
                }
                self.convert(self.m.scalar_type(value), &elements, &home, layout)
            }
        };
        self.values.known.insert((value, *layout), tile.clone());
        self.values.learnt.push((value, *layout));
        Ok(tile)
    }

    fn at_home(&mut self, value: Value) -> Tile {
        match self.values.held[&value].clone() {
            Held::Cells(cells) if self.is_packed(value, &self.home(value)) => {
                scalar::unpack(self.b, self.m.element(value), &cells).into()
            }
            Held::Cells(elements) | Held::Elements(elements) => elements,
        }
    }

    /// The one element of a tile, which every thread holds.
    pub(super) fn scalar(&mut self, value: Value) -> Operand {
        self.at_home(value)[0]
    }

    /// Gives `value` its elements, which are in `layout`.
    pub(super) fn define(&mut self, value: Value, layout: &Layout, elements: Tile) {
        if self.role.is_held(value) {
            let elements = self.convert(self.m.scalar_type(value), &elements, layout, &self.home(value));
            self.values.held.insert(value, Held::Elements(elements));
        }
    }

    pub(super) fn define_scalar(&mut self, value: Value, element: Operand) {
        self.values.held.insert(value, Held::Elements([element].into()));
    }

    pub(super) fn define_scalars(&mut self, op: Op, elements: &[Operand]) -> Result {
        self.m
            .results(op)
            .iter()
            .zip(elements)
            .for_each(|(&value, &element)| self.define_scalar(value, element));
        Ok(())
    }

    /// Gives `value` the variables `cells`, which hold it in `layout`.
    pub(super) fn define_cells(&mut self, value: Value, layout: &Layout, cells: Tile) {
        if self.role.layouts.get(&value) == Some(layout) {
            self.values.held.insert(value, Held::Cells(cells));
        } else if self.is_packed(value, layout) {
            let elements = scalar::unpack(self.b, self.m.element(value), &cells).into();
            self.define(value, layout, elements);
        } else {
            self.define(value, layout, cells);
        }
    }

    /// Narrow elements share 32-bit variables, as they share registers.
    fn is_packed(&self, value: Value, layout: &Layout) -> bool {
        let bits = self.m.scalar_type(value).bits() as usize;
        (4..32).contains(&bits) && bits * layout.per_thread() >= 32
    }

    /// Variables that can hold `value` in `layout`.
    pub(super) fn new_cells(&mut self, value: Value, layout: &Layout) -> Tile {
        let (class, count) = match self.is_packed(value, layout) {
            true => (Class::B32, layout.per_thread() * self.m.scalar_type(value).bits() as usize / 32),
            false => (scalar::class_of(self.m.element(value)), layout.per_thread()),
        };
        (0..count).map(|_| self.b.var(class)).collect()
    }

    /// The variables that hold `value`, if it is kept in any and in `layout`. A product may still be writing them.
    pub(super) fn own_cells(&self, value: Value, layout: &Layout) -> Option<Tile> {
        match self.values.held.get(&value) {
            Some(Held::Cells(cells)) if self.role.layouts.get(&value) == Some(layout) => Some(cells.clone()),
            _ => None,
        }
    }

    /// What to assign to variables from [`Self::new_cells`] for them to hold `value`.
    pub(super) fn cell_contents(&mut self, value: Value, layout: &Layout) -> Result<Tile> {
        let elements = self.get(value, layout)?;
        Ok(match self.is_packed(value, layout) {
            true => scalar::pack(self.b, self.m.element(value), &elements).into(),
            false => elements,
        })
    }

    /// What follows each op: conversions that loops would otherwise repeat, and handing back pipeline buffers.
    pub(super) fn after(&mut self, op: Op) -> Result {
        for &result in self.m.results(op) {
            self.convert_early(result)?;
        }
        // A `for` hands over before it waits for its last product.
        if self.m.kind(op) != OpKind::For {
            self.hand_over_after(op);
        }
        self.release_after(op)
    }

    pub(super) fn convert_early(&mut self, value: Value) -> Result {
        for layout in self.role.early.get(&value).into_iter().flatten() {
            self.await_sources([value]);
            self.get(value, layout)?;
        }
        Ok(())
    }

    /// An op whose result elements each come from at most one element of each operand.
    pub(super) fn pointwise(&mut self, op: Op) -> Result {
        let result = self.m.result(op);
        if self.role.homes.get(&result) != Some(&Home::Held) {
            return Ok(());
        }
        let layout = self.home(result);
        let elements = match self.staged_buffer(result) {
            Some((buffer, shared)) => self.read_shared(self.m.scalar_type(result), buffer, shared, &layout),
            None => self.evaluate(op, &layout)?,
        };
        self.values.held.insert(result, Held::Elements(elements));
        Ok(())
    }
}
