//! Ops and regions, driven by the op table.

use smallvec::SmallVec;
use tegula_ir::{Arity, OpKind, Presence, Region, Type, Value, Version, limits};

use super::Reader;
use super::cursor::{Cursor, Result};

/// Opcodes from here on belong to preview features.
const FIRST_PREVIEW_OPCODE: u64 = 1 << 14;

/// The bits that say which optional attributes and operands an op has.
struct Flags(usize);

impl Flags {
    fn next(&mut self) -> bool {
        let bit = self.0 & 1;
        self.0 >>= 1;
        bit == 1
    }
}

impl<'a> Reader<'a> {
    pub(super) fn op(&mut self, at: &mut Cursor<'a>, parent: Region, depth: usize) -> Result<()> {
        let start = *at;
        let kind = self.kind(at)?;
        let (info, layout) = (kind.info(), self.layouts[kind as usize]);
        let location = self.next_location()?;

        let result_count = match info.results.count() {
            Some(count) if !layout.counts_results => count,
            _ => at.count(limits::MAX_VALUES, "results")?,
        };
        let mut results: SmallVec<[Type; 4]> = SmallVec::new();
        for _ in 0..result_count {
            results.push(self.value_type(at)?);
        }
        if kind == OpKind::Print && self.version == Version::V13_1 {
            // It has had its token since 13.2; in older files that has no number.
            results.push(Type::TOKEN);
        }

        let mut flags = Flags(if layout.flags > 0 { at.below(1 << layout.flags, "flags")? } else { 0 });
        let mut attrs = Vec::new();
        for spec in info.attrs {
            if spec.since > self.version {
                continue;
            }
            match (spec.presence, spec.key.flag()) {
                (Presence::Optional, _) if !flags.next() => {}
                (Presence::Optional, Some(flag)) => attrs.push(flag),
                (Presence::Default(code), None) if at.rest().first() == Some(&code) => drop(at.byte()),
                _ => attrs.extend(self.attr(at, spec, &results)?),
            }
        }

        let mut operands = SmallVec::new();
        let ends = self.operands(at, kind, flags, &mut operands)?;
        let mut groups: [&[Value]; 5] = Default::default();
        for position in 0..info.operands.len() {
            groups[position] = &operands[ends[position]..ends[position + 1]];
        }

        let mut regions: SmallVec<[Region; 2]> = SmallVec::new();
        if info.regions > 0 {
            if at.varint()? != info.regions as u64 {
                return start.error(format_args!("`{kind}` must have {} regions", info.regions));
            }
            for position in 0..info.regions {
                regions.push(self.region(at, position == 1, depth + 1)?);
            }
        }

        self.check_size(&start, results.len())?;
        let op = self.module.new_op(kind, &groups[..info.operands.len()], &attrs, &results, &regions);
        if info.regions > 0 {
            self.module.convert_half_identities(op);
        }
        self.module.set_location(op, location);
        self.module.set_origin(op, start.origin());
        self.module.append(parent, op);
        self.module.results(op)[..result_count].iter().for_each(|&result| self.values.push(result));
        Ok(())
    }

    fn kind(&self, at: &mut Cursor) -> Result<OpKind> {
        let (start, opcode, version) = (*at, at.varint()?, self.version);
        match OpKind::from_opcode(opcode) {
            Some(kind) if kind.info().since <= version => Ok(kind),
            Some(kind) => start.error(format_args!(
                "`{kind}` needs version {}, and the file has {version}",
                kind.info().since
            )),
            None if opcode >= FIRST_PREVIEW_OPCODE => {
                start.error(format_args!("opcode {opcode} is a preview feature, which is not supported"))
            }
            None => start.error(format_args!("version {version} has no opcode {opcode}")),
        }
    }

    /// Reads every operand, and returns where each group starts and the last one ends.
    fn operands(
        &mut self,
        at: &mut Cursor,
        kind: OpKind,
        mut flags: Flags,
        operands: &mut SmallVec<[Value; 8]>,
    ) -> Result<[usize; 6]> {
        let (start, specs) = (*at, kind.info().operands);
        let mut list_len = None;
        if self.layouts[kind as usize].counts_all_operands {
            let (total, fixed) = (at.count(limits::MAX_OPERANDS, "operands")?, specs.len() - 1);
            if total < fixed {
                return start.error(format_args!("`{kind}` needs at least {fixed} operands, found {total}"));
            }
            list_len = Some(total - fixed);
        }
        let mut ends = [0; 6];
        for (position, spec) in specs.iter().enumerate() {
            let count = match spec.arity {
                Arity::One => 1,
                Arity::Optional => usize::from(flags.next()),
                Arity::Variadic => list_len.map_or_else(|| at.count(limits::MAX_OPERANDS, "operands"), Ok)?,
            };
            for _ in 0..count {
                operands.push(at.one_of(&self.values, "a value number")?);
            }
            ends[position + 1] = operands.len();
        }
        self.operand_count += operands.len();
        if self.operand_count > limits::MAX_OPERANDS {
            return start
                .error(format_args!("the module is over the limit of {} operands", limits::MAX_OPERANDS));
        }
        Ok(ends)
    }

    fn region(&mut self, at: &mut Cursor<'a>, is_else: bool, depth: usize) -> Result<Region> {
        let start = *at;
        if depth > limits::MAX_NESTING {
            return start.error(format_args!("regions nest over the limit of {} deep", limits::MAX_NESTING));
        }
        match at.varint()? {
            0 if is_else => return Ok(self.module.new_omitted_else()),
            1 => {}
            blocks => return start.error(format_args!("a region must have one block, found {blocks}")),
        }
        let count = at.count(limits::MAX_VALUES, "arguments")?;
        let types = (0..count).map(|_| self.value_type(at)).collect::<Result<Vec<_>>>()?;
        let (region, outer) = (self.new_region(&start, &types)?, self.values.len());
        self.values.extend_from_slice(self.module.args(region));
        for _ in 0..at.count(limits::MAX_OPS, "ops")? {
            self.op(at, region, depth)?;
        }
        self.values.truncate(outer);
        Ok(region)
    }

    pub(super) fn new_region(&mut self, at: &Cursor, args: &[Type]) -> Result<Region> {
        self.check_size(at, args.len())?;
        Ok(self.module.new_region(args))
    }

    fn check_size(&self, at: &Cursor, new_values: usize) -> Result<()> {
        self.module.check_room(new_values).or_else(|problem| at.error(problem))
    }
}
