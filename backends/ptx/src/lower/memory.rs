//! Loads, stores and atomics that threads make themselves.

use tegula_ir::{MemoryOrder, Op, OpKind, Role, ScalarType};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::subsets;

use super::addresses::Addresses;
use super::shared::{decode, encode, members};
use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::thread::{Access, Class, Operand};

/// The elements that one instruction moves, unless the mask differs among them.
struct Vector {
    slots: Vec<u32>,
    is_whole: Operand,
    is_partial: Operand,
}

impl Lowerer<'_> {
    fn vectors(&mut self, addresses: &Addresses, layout: &Layout, actor: Operand) -> Vec<Vector> {
        let group = addresses.access.vector_in(layout);
        let vector = |first| {
            let slots: Vec<u32> = members(first, group).collect();
            let (is_whole, is_partial) = addresses.vector_mask(self.b, &slots);
            Vector {
                slots,
                is_whole: self.b.and(Class::Pred, actor, is_whole),
                is_partial: self.b.and(Class::Pred, actor, is_partial),
            }
        };
        subsets(layout.register_mask() & !group.iter().sum::<u32>()).map(vector).collect()
    }

    /// Opens a branch that only threads with a partly masked vector take, unless no vector can be.
    fn if_any_partial(&mut self, vectors: &[Vector]) -> bool {
        let any =
            vectors.iter().fold(Operand::FALSE, |any, vector| self.b.or(Class::Pred, any, vector.is_partial));
        if any != Operand::FALSE {
            self.b.if_(any, false);
        }
        any != Operand::FALSE
    }

    /// What a load gives where it is masked.
    fn padding(&mut self, op: Op, layout: &Layout) -> Result<Tile> {
        let m = self.m;
        if let Some(padding) = m.optional(op, Role::Padding) {
            return self.get(padding, layout);
        }
        let padding = m.optional(op, Role::View).and_then(|view| m.tiled_view(view)?.padding);
        let format = m.scalar_type(m.result(op)).float();
        let bits = padding.zip(format).map_or(0, |(padding, format)| format.from_f64(padding.value()));
        Ok(vec![Operand::Imm(bits); layout.per_thread()].into())
    }

    pub(super) fn load(&mut self, op: Op) -> Result {
        let layout = self.role.working[&op];
        let elements = match self.values.loaded_ahead.remove(&op) {
            Some(elements) => elements,
            None => self.load_in(op, &layout)?,
        };
        self.define(self.m.result(op), &layout, elements);
        Ok(())
    }

    pub(super) fn load_in(&mut self, op: Op, layout: &Layout) -> Result<Tile> {
        let (m, facts) = (self.m, self.plan.facts);
        let element = m.scalar_type(m.result(op));
        let (addresses, padding) = (self.addresses(op, layout)?, self.padding(op, layout)?);
        // The assembler may move a read-only load ahead of the barrier that follows an `assert`.
        let read_only = facts.request.opt_level > 0
            && !facts.has(OpKind::Assert)
            && facts.tokens.is_free_load(m, op)
            && !facts.tokens.follows_launch_wait(m, op);
        let access = Access { read_only, ..scalar::access(self.b, m, op) };
        // Holders of a copy could read different values if another block may be writing.
        let is_weak = m.memory_order(op) == MemoryOrder::Weak;
        let actor = if is_weak { Operand::TRUE } else { self.is_owner(layout) };
        let vectors = self.vectors(&addresses, layout, actor);
        self.order(op);
        let mut loaded = Vec::new();
        for vector in &vectors {
            let otherwise: Vec<Operand> =
                vector.slots.iter().map(|&slot| padding[layout.register_of(slot)]).collect();
            let ((bits, otherwise), address) =
                (encode(self.b, element, &otherwise), addresses.address(self.b, vector.slots[0]));
            let mut registers = self.b.ld_if(vector.is_whole, access, bits, address, &otherwise);
            if vector.is_partial != Operand::FALSE {
                registers
                    .iter_mut()
                    .for_each(|register| *register = self.b.var_with(Class::holding(bits), *register));
            }
            loaded.push(registers);
        }
        if self.if_any_partial(&vectors) {
            for (vector, registers) in
                vectors.iter().zip(&loaded).filter(|pair| pair.0.is_partial != Operand::FALSE)
            {
                self.load_one_by_one(element, access, &addresses, vector, registers);
            }
            self.b.end_if();
        }
        self.note_access(op);
        let mut elements = vec![Operand::ZERO; layout.per_thread()];
        for (vector, registers) in vectors.iter().zip(&loaded) {
            let values = decode(self.b, element, registers, vector.slots.len());
            vector
                .slots
                .iter()
                .zip(values)
                .for_each(|(&slot, value)| elements[layout.register_of(slot)] = self.b.snapshot(value));
        }
        Ok(if is_weak { elements.into() } else { self.share(element, elements.into(), layout) })
    }

    fn load_one_by_one(
        &mut self,
        element: ScalarType,
        access: Access,
        addresses: &Addresses,
        vector: &Vector,
        registers: &[Operand],
    ) {
        let mut elements = decode(self.b, element, registers, vector.slots.len());
        for (&slot, kept) in vector.slots.iter().zip(&mut elements) {
            let (guard, address) = self.unit_of(addresses, vector, slot);
            *kept = if addresses.is_packed() {
                let shift = addresses.nibble_shift(self.b, slot);
                scalar::load_nibble(self.b, guard, access, (address, shift), *kept)
            } else {
                let (bits, otherwise) = encode(self.b, element, &[*kept]);
                let loaded = self.b.ld_if(guard, access, bits, address, &otherwise);
                decode(self.b, element, &loaded, 1)[0]
            };
        }
        let (_, merged) = encode(self.b, element, &elements);
        self.b.assign_all(registers, &merged);
    }

    /// The guard and address of one element of a partly masked vector.
    fn unit_of(&mut self, addresses: &Addresses, vector: &Vector, slot: u32) -> (Operand, Operand) {
        let mask = addresses.mask(self.b, slot);
        (self.b.and(Class::Pred, vector.is_partial, mask), addresses.address(self.b, slot))
    }

    pub(super) fn store(&mut self, op: Op) -> Result {
        let (m, layout) = (self.m, self.role.working[&op]);
        let value = m.operand(op, Role::Value);
        let (elements, addresses) = (self.get(value, &layout)?, self.addresses(op, &layout)?);
        let (element, access, owner) =
            (m.scalar_type(value), scalar::access(self.b, m, op), self.is_owner(&layout));
        let vectors = self.vectors(&addresses, &layout, owner);
        self.order(op);
        let write = |this: &mut Self, guard: Operand, address: Operand, slots: &[u32]| {
            let values: Vec<Operand> = slots.iter().map(|&slot| elements[layout.register_of(slot)]).collect();
            let (bits, registers) = encode(this.b, element, &values);
            this.b.st(guard, access, bits, address, &registers);
        };
        for vector in &vectors {
            let address = addresses.address(self.b, vector.slots[0]);
            write(self, vector.is_whole, address, &vector.slots);
        }
        if self.if_any_partial(&vectors) {
            for vector in &vectors {
                for &slot in &vector.slots {
                    let (guard, address) = self.unit_of(&addresses, vector, slot);
                    if addresses.is_packed() {
                        let (shift, nibble) =
                            (addresses.nibble_shift(self.b, slot), elements[layout.register_of(slot)]);
                        scalar::store_nibble(self.b, guard, access, (address, shift), nibble);
                    } else {
                        write(self, guard, address, &[slot]);
                    }
                }
            }
            self.b.end_if();
        }
        self.note_access(op);
        Ok(())
    }

    pub(super) fn multimem(&mut self, op: Op) -> Result {
        let (m, layout) = (self.m, self.role.working[&op]);
        let value = m.optional(op, Role::Value);
        let element = m.scalar_type(value.unwrap_or(m.result(op)));
        let elements = match value {
            Some(value) => self.get(value, &layout)?,
            None => self.padding(op, &layout)?,
        };
        let (addresses, owner) = (self.addresses(op, &layout)?, self.is_owner(&layout));
        self.order(op);
        let access = |(slot, &given): (u32, &Operand)| {
            let (mask, address) = (addresses.mask(self.b, slot), addresses.address(self.b, slot));
            let guard = self.b.and(Class::Pred, owner, mask);
            let loaded = scalar::multimem(self.b, (m, op), element, guard, address, value.map(|_| given))?;
            Ok(self.b.selp(scalar::class_of(element), mask, loaded, given))
        };
        let loaded = layout.slots().zip(elements.iter()).map(access).collect::<Result<Tile>>()?;
        self.note_access(op);
        if value.is_none() {
            let loaded = self.share(element, loaded, &layout);
            self.define(m.result(op), &layout, loaded);
        }
        Ok(())
    }

    pub(super) fn atomic(&mut self, op: Op) -> Result {
        let (m, layout) = (self.m, self.role.working[&op]);
        let value = m.operand(op, Role::Value);
        let (elements, addresses) = (self.get(value, &layout)?, self.addresses(op, &layout)?);
        let expected =
            m.optional(op, Role::Expected).map(|expected| self.get(expected, &layout)).transpose()?;
        let (element, access, owner) =
            (m.scalar_type(value), scalar::access(self.b, m, op), self.is_owner(&layout));
        self.order(op);
        let update = |(at, slot): (usize, u32)| {
            let (mask, address) = (addresses.mask(self.b, slot), addresses.address(self.b, slot));
            let guard = self.b.and(Class::Pred, owner, mask);
            match &expected {
                Some(expected) => {
                    scalar::atomic_cas(self.b, guard, access, element, address, expected[at], elements[at])
                }
                None => scalar::atomic_rmw(
                    self.b,
                    guard,
                    access,
                    m.atomic_mode(op),
                    element,
                    address,
                    elements[at],
                ),
            }
        };
        let old: Tile = layout.slots().enumerate().map(update).collect();
        self.note_access(op);
        if m.kind(op) != OpKind::AtomicRedView && self.role.is_held(m.result(op)) {
            let old = self.share(element, old, &layout);
            self.define(m.result(op), &layout, old);
        }
        Ok(())
    }
}
