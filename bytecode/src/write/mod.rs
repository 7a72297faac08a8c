//! The writer: header, sections, globals and functions.

mod debug;
mod encoder;
mod ops;
mod types;
mod usage;
mod versions;

use tegula_ir::{Dense, Diagnostic, Entry, Global, Module, Verified, Version};

use self::debug::DebugSection;
use self::encoder::{Encode, Table};
use self::usage::Usage;
pub use self::versions::lowest_version;
use crate::format::{MAGIC, OpLayout, attr_tag, function_flag, section};

/// Writes `module` as bytecode of the [`lowest_version`] that holds it.
///
/// The bytes depend only on what the module says, not on how it was built. A module whose file would pass one of
/// the reader's [limits](tegula_ir::limits) is refused.
pub fn write(module: &Verified) -> Result<Vec<u8>, Diagnostic> {
    encode(module, lowest_version(module))
}

/// Writes `module` as bytecode of this version. If that lacks something that the module uses, the error names
/// the op, the feature and the first version that has it.
pub fn write_as(module: &Verified, version: Version) -> Result<Vec<u8>, Diagnostic> {
    versions::check(module, version)?;
    encode(module, version)
}

fn encode(m: &Module, version: Version) -> Result<Vec<u8>, Diagnostic> {
    m.entries().iter().try_for_each(|entry| m.check_kernel(entry))?;
    let mut writer = Writer {
        m,
        version,
        layouts: OpLayout::all(version),
        strings: Table::default(),
        constants: Table::default(),
        types: Table::default(),
        type_indices: vec![None; m.type_count()],
        debug: DebugSection::default(),
        numbers: vec![0; m.value_count()],
        next_number: 0,
        usage: Usage::default(),
    };
    let mut file = MAGIC.to_vec();
    let (major, minor) = version.numbers();
    file.extend([major, minor, 0, 0]);
    file.section(section::FUNCTIONS, 8, &writer.list(m.entries(), Writer::function));
    if !m.globals().is_empty() {
        file.section(section::GLOBALS, 1, &writer.list(m.globals(), Writer::global));
    }
    if let Some(producer) = &m.producer {
        let mut contents = Vec::new();
        writer.string(&mut contents, producer);
        file.section(section::PRODUCER, 1, &contents);
    }
    file.section(section::CONSTANTS, 8, &writer.constants.encode(8, Vec::new()));
    if let Some(debug) = writer.debug.encode() {
        file.section(section::DEBUG, 8, &debug);
    }
    file.section(section::TYPES, 4, &writer.types.encode(4, Vec::new()));
    file.section(section::STRINGS, 4, &writer.strings.encode(4, Vec::new()));
    file.push(section::END);
    let tables = [&writer.strings, &writer.constants, &writer.types, &writer.debug.nodes].map(Table::len);
    let table_entries = tables.into_iter().fold(m.entries().len().max(m.globals().len()), usize::max);
    Usage { table_entries, file_bytes: file.len(), ..writer.usage }.check().map(|()| file)
}

struct Writer<'m> {
    m: &'m Module,
    version: Version,
    layouts: Vec<OpLayout>,
    strings: Table,
    constants: Table,
    types: Table,
    /// By `Type`: its index in `types`.
    type_indices: Vec<Option<u64>>,
    debug: DebugSection,
    /// By `Value`: its number as an operand.
    numbers: Vec<u32>,
    next_number: u32,
    usage: Usage,
}

impl Writer<'_> {
    fn list<T>(&mut self, items: &[T], encode: fn(&mut Self, &mut Vec<u8>, &T)) -> Vec<u8> {
        let mut out = Vec::new();
        out.count(items.len());
        items.iter().for_each(|item| encode(self, &mut out, item));
        out
    }

    fn string_index(&mut self, text: &str) -> u64 {
        self.usage.expanded_bytes += text.len();
        self.strings.index(text.as_bytes())
    }

    fn string(&mut self, out: &mut Vec<u8>, text: &str) {
        out.varint(self.string_index(text));
    }

    fn constant(&mut self, out: &mut Vec<u8>, dense: &Dense) {
        let (mut entry, bytes) = (Vec::new(), dense.encoded());
        // The reader also counts what it decodes a splat from.
        let splat_bytes = if dense.is_splat() { bytes.len() } else { 0 };
        self.usage.expanded_bytes += dense.stored_count() * dense.element().bytes() + splat_bytes;
        entry.count(bytes.len());
        entry.extend(bytes);
        out.varint(self.constants.index(&entry));
    }

    fn global(&mut self, out: &mut Vec<u8>, global: &Global) {
        self.string(out, &global.name);
        self.value_type(out, global.ty);
        self.constant(out, &global.value);
        out.varint(global.alignment);
        if self.version >= Version::V13_3 {
            out.extend([global.visibility as u8, u8::from(global.constant)]);
        }
    }

    fn function(&mut self, out: &mut Vec<u8>, entry: &Entry) {
        let (m, has_attributes) = (self.m, self.version >= Version::V13_5);
        self.string(out, &entry.name);
        self.signature(out, m.args(entry.body));
        let flags_hints = !entry.hints.is_empty() && !has_attributes;
        out.push(function_flag::KERNEL | if flags_hints { function_flag::HINTS } else { 0 });
        out.count(self.start_locations(entry));
        if flags_hints || has_attributes {
            out.push(attr_tag::HINTS);
            self.hints(out, &entry.hints);
        }
        if has_attributes {
            self.parameter_attributes(out, entry);
        }
        self.next_number = 0;
        self.number(m.args(entry.body));
        let mut body = Vec::new();
        m.ops(entry.body).for_each(|op| self.op(&mut body, op));
        out.count(body.len());
        out.extend(body);
    }
}
