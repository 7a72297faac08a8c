//! Changing a module. Nothing here checks types: the builder and the verifier do.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Entry, Global, Module, NONE, Op, OpData, Region, RegionData, Span, UseLink, Value, ValueData};
use crate::ScalarType::{BF16, F16};
use crate::{Arity, Attr, AttrKey, DebugId, Element, Number, OpKind, Origin, Role, Type, TypeData};

/// Types, entries and globals.
impl Module {
    /// The handle of `data` in this module.
    pub fn intern(&mut self, data: TypeData) -> Type {
        Type(self.types.intern(data))
    }

    /// The handle of a tile type. An empty shape gives a scalar.
    pub fn tile_type(&mut self, shape: &[usize], element: impl Into<Element>) -> Type {
        self.intern(TypeData::tile(shape, element))
    }

    /// Adds an entry after the others.
    pub fn add_entry(&mut self, entry: Entry) -> &mut Entry {
        self.entries.push_mut(entry)
    }

    /// Adds a global after the others.
    pub fn add_global(&mut self, global: Global) -> &mut Global {
        self.globals.push_mut(global)
    }

    /// The entries, to change.
    pub fn entries_mut(&mut self) -> &mut [Entry] {
        &mut self.entries
    }

    /// The globals, to change.
    pub fn globals_mut(&mut self) -> &mut [Global] {
        &mut self.globals
    }

    /// Removes the entries that `keep` refuses, and erases their ops.
    pub fn retain_entries(&mut self, mut keep: impl FnMut(&Entry) -> bool) {
        let removed: Vec<_> = self.entries.extract_if(.., |entry| !keep(entry)).collect();
        removed.into_iter().for_each(|entry| self.clear_region(entry.body));
    }

    /// Removes the globals that `keep` refuses. The verifier refuses a module that still names one.
    pub fn retain_globals(&mut self, keep: impl FnMut(&Global) -> bool) {
        self.globals.retain(keep);
    }
}

/// Making and placing ops.
impl Module {
    /// A new empty region with arguments of these types.
    pub fn new_region(&mut self, args: &[Type]) -> Region {
        let region = Region(self.regions.len() as u32);
        self.regions.push(RegionData {
            args: Vec::new(),
            owner: NONE,
            first: NONE,
            last: NONE,
            implicit: false,
        });
        for &ty in args {
            self.add_arg(region, ty);
        }
        region
    }

    /// A region that only yields nothing, for an `if` with no `else`. Text and bytecode leave it out.
    pub fn new_omitted_else(&mut self) -> Region {
        let region = self.new_region(&[]);
        self.regions[region.index()].implicit = true;
        let terminator = self.new_op(OpKind::Yield, &[], &[], &[], &[]);
        self.append(region, terminator);
        region
    }

    /// A new op that is in no region yet. `groups` follows the op table; empty ones at the end may be left out.
    ///
    /// # Panics
    /// If the number of regions, or of operands in a group, is not one that the op table allows.
    pub fn new_op(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        attrs: &[Attr],
        results: &[Type],
        regions: &[Region],
    ) -> Op {
        assert_eq!(regions.len(), kind.info().regions, "regions of `{kind}`");
        let op = Op(self.ops.len() as u32);
        let mut held = [Region(NONE); 2];
        for (slot, &region) in held.iter_mut().zip(regions) {
            *slot = region;
            self.regions[region.index()].owner = op.0;
        }
        let attrs = if attrs.is_empty() { 0 } else { self.intern_attrs(kind, attrs) };
        let span = Span { start: self.result_pool.len() as u32, len: results.len() as u32 };
        for (position, &ty) in results.iter().enumerate() {
            let value = self.new_value(ty, op.0, position, false);
            self.result_pool.push(value);
        }
        self.ops.push(OpData {
            kind,
            is_erased: false,
            present: 0,
            first_list: 0,
            attrs,
            operands: Span::default(),
            results: span,
            regions: held,
            parent: NONE,
            previous: NONE,
            next: NONE,
            location: DebugId::UNKNOWN,
            origin: Origin::None,
        });
        self.set_groups(op, groups);
        op
    }

    /// Moves `op` to the end of `region`.
    pub fn append(&mut self, region: Region, op: Op) {
        self.detach(op);
        self.attach(op, region.0, self.regions[region.index()].last, NONE);
    }

    /// Moves `op` to just before `anchor`.
    pub fn insert_before(&mut self, anchor: Op, op: Op) {
        self.detach(op);
        self.attach(op, self.parent(anchor).0, self.ops[anchor.index()].previous, anchor.0);
    }

    /// Moves `op` to just after `anchor`.
    pub fn insert_after(&mut self, anchor: Op, op: Op) {
        self.detach(op);
        self.attach(op, self.parent(anchor).0, anchor.0, self.ops[anchor.index()].next);
    }

    /// Takes `op` out of its region, if it is in one. It keeps its operands and can be placed again.
    #[inline]
    pub fn detach(&mut self, op: Op) {
        let data = &mut self.ops[op.index()];
        let (parent, previous, next) = (data.parent, data.previous, data.next);
        if parent != NONE {
            (data.parent, data.previous, data.next) = (NONE, NONE, NONE);
            self.point_neighbours(parent, (previous, next), (next, previous));
        }
    }

    /// Removes `op` and all that is in its regions for good, so that they use no value any more.
    /// The verifier refuses a module that still uses their results.
    pub fn erase(&mut self, op: Op) {
        let mut doomed: SmallVec<[Op; 8]> = smallvec::smallvec![op];
        while let Some(op) = doomed.pop() {
            self.detach(op);
            self.release_operands(op);
            self.ops[op.index()].is_erased = true;
            doomed.extend(self.regions(op).iter().flat_map(|&region| self.ops(region)));
        }
    }

    #[inline]
    fn attach(&mut self, op: Op, parent: u32, previous: u32, next: u32) {
        let data = &mut self.ops[op.index()];
        (data.parent, data.previous, data.next) = (parent, previous, next);
        self.point_neighbours(parent, (previous, op.0), (next, op.0));
    }

    /// Makes `forward.0` lead on to `forward.1`, and `backward.0` lead back to `backward.1`.
    #[inline]
    fn point_neighbours(&mut self, region: u32, forward: (u32, u32), backward: (u32, u32)) {
        let region = &mut self.regions[region as usize];
        *self.ops.get_mut(forward.0 as usize).map_or(&mut region.first, |op| &mut op.next) = forward.1;
        *self.ops.get_mut(backward.0 as usize).map_or(&mut region.last, |op| &mut op.previous) = backward.1;
    }
}

/// Operands.
impl Module {
    /// Replaces the operand at `index` of [`operands`](Self::operands).
    pub fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        let slot = self.ops[op.index()].operands.range().nth(index).expect("the op has no such operand");
        self.move_use(slot as u32, value);
    }

    /// Replaces the operands in the group `role`; so also adds or removes an optional one.
    ///
    /// # Panics
    /// If the op has no such group, or the group cannot have that many operands.
    pub fn set_group(&mut self, op: Op, role: Role, values: &[Value]) {
        assert!(self.kind(op).has_role(role), "`{}` has no {role} operand", self.kind(op));
        let old: SmallVec<[Value; 8]> = self.operands(op).into();
        let groups: SmallVec<[&[Value]; 5]> = self
            .group_ranges(op)
            .map(|(name, range)| if name == role { values } else { &old[range] })
            .collect();
        let is_erased = self.ops[op.index()].is_erased;
        self.release_operands(op);
        self.set_groups(op, &groups);
        if is_erased {
            self.release_operands(op);
        }
    }

    /// Makes every op that uses `old` use `new`.
    pub fn replace_all_uses(&mut self, old: Value, new: Value) {
        while old != new && self.is_used(old) {
            self.move_use(self.values[old.index()].first_use, new);
        }
    }

    fn set_groups(&mut self, op: Op, groups: &[&[Value]]) {
        let kind = self.kind(op);
        assert!(groups.len() <= kind.info().operands.len(), "too many operand groups for `{kind}`");
        let start = self.operand_pool.len() as u32;
        let (mut present, mut first_list) = (0, None);
        for (position, spec) in kind.info().operands.iter().enumerate() {
            let group = groups.get(position).copied().unwrap_or_default();
            match (spec.arity, group.len()) {
                (Arity::One, 1) | (Arity::Optional, 0) => {}
                (Arity::Optional, 1) => present |= 1 << position,
                (Arity::Variadic, len) => first_list = first_list.or(Some(len as u32)),
                (_, len) => panic!("`{kind}` cannot have {len} {} operands", spec.role),
            }
            for &value in group {
                let slot = self.operand_pool.len() as u32;
                self.operand_pool.push(value);
                self.use_links.push(UseLink { op, previous: NONE, next: NONE });
                self.link_use(slot, value);
            }
        }
        let data = &mut self.ops[op.index()];
        data.operands = Span { start, len: self.operand_pool.len() as u32 - start };
        (data.present, data.first_list) = (present, first_list.unwrap_or(0));
    }

    fn move_use(&mut self, slot: u32, value: Value) {
        let is_live = self.unlink_use(slot);
        self.operand_pool[slot as usize] = value;
        if is_live {
            self.link_use(slot, value);
        }
    }

    #[inline]
    fn link_use(&mut self, slot: u32, value: Value) {
        let next = std::mem::replace(&mut self.values[value.index()].first_use, slot);
        let link = &mut self.use_links[slot as usize];
        (link.previous, link.next) = (NONE, next);
        if let Some(next) = self.use_links.get_mut(next as usize) {
            next.previous = slot;
        }
    }

    /// Returns false for a slot of an erased op, which is on no list.
    fn unlink_use(&mut self, slot: u32) -> bool {
        let UseLink { op, previous, next } = self.use_links[slot as usize];
        if op.0 == NONE {
            return false;
        }
        let head = &mut self.values[self.operand_pool[slot as usize].index()].first_use;
        *self.use_links.get_mut(previous as usize).map_or(head, |link| &mut link.next) = next;
        if let Some(next) = self.use_links.get_mut(next as usize) {
            next.previous = previous;
        }
        true
    }

    /// Takes the operands of `op` off their use lists. They can still be read.
    fn release_operands(&mut self, op: Op) {
        for slot in self.ops[op.index()].operands.range() {
            self.unlink_use(slot as u32);
            self.use_links[slot].op = Op(NONE);
        }
    }
}

/// Values, attributes and locations.
impl Module {
    /// Changes the type of `value`.
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.values[value.index()].ty = ty;
    }

    /// Gives `region` one more argument.
    pub fn add_arg(&mut self, region: Region, ty: Type) -> Value {
        let value = self.new_value(ty, region.0, self.args(region).len(), true);
        self.regions[region.index()].args.push(value);
        value
    }

    /// Gives `op` one more result.
    pub fn add_result(&mut self, op: Op, ty: Type) -> Value {
        let mut span = self.ops[op.index()].results;
        if span.range().end != self.result_pool.len() {
            self.result_pool.extend_from_within(span.range());
            span.start = self.result_pool.len() as u32 - span.len;
        }
        let value = self.new_value(ty, op.0, span.len as usize, false);
        self.result_pool.push(value);
        self.ops[op.index()].results = Span { len: span.len + 1, ..span };
        value
    }

    /// Removes the arguments of `region` at the positions that `keep` refuses.
    pub fn retain_args(&mut self, region: Region, keep: impl FnMut(usize) -> bool) {
        let args = &mut self.regions[region.index()].args;
        let kept = retain_values(args, &mut self.values, keep);
        args.truncate(kept);
    }

    /// Removes the results of `op` at the positions that `keep` refuses.
    pub fn retain_results(&mut self, op: Op, keep: impl FnMut(usize) -> bool) {
        let span = &mut self.ops[op.index()].results;
        span.len = retain_values(&mut self.result_pool[span.range()], &mut self.values, keep) as u32;
    }

    /// Sets an attribute, in place of any with its key.
    pub fn set_attr(&mut self, op: Op, attr: Attr) {
        let mut attrs = self.attrs(op).to_vec();
        attrs.push(attr);
        self.ops[op.index()].attrs = self.intern_attrs(self.kind(op), &attrs);
    }

    /// NVIDIA's tools take an `f16` identity for a `bf16` operand, and the reverse. This converts any such.
    #[doc(hidden)]
    pub fn convert_half_identities(&mut self, op: Op) {
        let mut identities = self.identities(op).to_vec();
        for (identity, &operand) in identities.iter_mut().zip(self.operands(op)) {
            let to = self.type_of(operand).element().and_then(Element::scalar);
            if let (F16, Some(to @ BF16)) | (BF16, Some(to @ F16)) = (identity.ty, to) {
                *identity = Number::from_f64(to, identity.as_f64().unwrap_or(0.0));
            }
        }
        if identities != self.identities(op) {
            self.set_attr(op, Attr::Identities(identities));
        }
    }

    /// Returns an attribute to its default.
    pub fn remove_attr(&mut self, op: Op, key: AttrKey) {
        let attrs: Vec<_> = self.attrs(op).iter().filter(|attr| attr.key() != key).cloned().collect();
        self.ops[op.index()].attrs = self.intern_attrs(self.kind(op), &attrs);
    }

    /// Sets the debug location.
    #[inline]
    pub fn set_location(&mut self, op: Op, location: DebugId) {
        self.ops[op.index()].location = location;
    }

    /// Sets where `op` stood in the input.
    #[inline]
    pub fn set_origin(&mut self, op: Op, origin: Origin) {
        self.ops[op.index()].origin = origin;
    }

    #[inline]
    fn new_value(&mut self, ty: Type, owner: u32, position: usize, is_arg: bool) -> Value {
        self.values.push(ValueData { ty, owner, position: position as u32, first_use: NONE, is_arg });
        Value(self.values.len() as u32 - 1)
    }

    /// Orders `attrs` by key and drops defaults, so that equal meanings get one index. A later duplicate wins.
    fn intern_attrs(&mut self, kind: OpKind, attrs: &[Attr]) -> u32 {
        let mut list: SmallVec<[Attr; 4]> = attrs.iter().rev().cloned().collect();
        list.sort_by_key(Attr::key);
        list.dedup_by_key(|attr| attr.key());
        list.retain(|attr| match attr {
            Attr::InBounds(dims) => dims.contains(&true),
            _ => {
                attr.code().is_none()
                    || attr.code() != kind.attr_spec(attr.key()).and_then(|spec| spec.default_code())
            }
        });
        self.attr_lists.find(&list[..]).unwrap_or_else(|| self.attr_lists.intern(Arc::from(list.into_vec())))
    }
}

/// Moves the kept values to the front of `list`, renumbers them and returns how many they are.
fn retain_values(list: &mut [Value], values: &mut [ValueData], mut keep: impl FnMut(usize) -> bool) -> usize {
    let mut kept = 0;
    for position in 0..list.len() {
        if keep(position) {
            list[kept] = list[position];
            values[list[kept].index()].position = kept as u32;
            kept += 1;
        }
    }
    kept
}
