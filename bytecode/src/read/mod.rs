//! The reader: header, sections, globals and functions.

mod attrs;
mod cursor;
mod debug;
mod ops;
mod types;

use std::collections::HashMap;
use std::sync::Arc;

use tegula_ir::{
    DebugId, Dense, Diagnostic, Entry, Global, Module, Type, Value, Version, Visibility, limits,
};

use self::cursor::{Cursor, Result, Table};
use self::debug::DebugSection;
use crate::format::{MAGIC, OpLayout, PADDING, attr_tag, function_flag, section};

/// Whether `bytes` start as bytecode does, or are a piece of that start.
pub fn is_bytecode(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().zip(MAGIC).all(|(found, magic)| found == magic)
}

/// The version that a bytecode file says it has.
pub fn version_of(bytes: &[u8]) -> std::result::Result<Version, Diagnostic> {
    header(&mut Cursor::new(bytes))
}

/// Reads a bytecode file. The module is not yet verified.
///
/// Any bytes are safe to give: an error says what is wrong, and at which offset.
pub fn read(bytes: &[u8]) -> std::result::Result<Module, Diagnostic> {
    if bytes.len() > limits::MAX_FILE_BYTES {
        return Err(Diagnostic::new(format_args!(
            "the file is over the limit of {} bytes",
            limits::MAX_FILE_BYTES
        )));
    }
    let mut file = Cursor::new(bytes);
    let version = header(&mut file)?;
    let sections = sections(&mut file, version)?;
    let table = |id: u8, width, what| {
        sections[usize::from(id)].map_or(Ok(Table::default()), |section: Cursor| section.table(width, what))
    };
    let types = table(section::TYPES, 4, "types")?;
    let mut reader = Reader {
        module: Module::default(),
        version,
        layouts: OpLayout::all(version),
        strings: table(section::STRINGS, 4, "strings")?,
        constants: table(section::CONSTANTS, 8, "constants")?,
        types,
        value_types: vec![None; types.len()],
        dense: HashMap::new(),
        debug: DebugSection::new(sections[usize::from(section::DEBUG)])?,
        values: Vec::new(),
        operand_count: 0,
        expanded_bytes: 0,
    };
    if let Some(mut producer) = sections[usize::from(section::PRODUCER)] {
        reader.module.producer = Some(reader.string(&mut producer)?);
        producer.finish("the producer")?;
    }
    if let Some(globals) = sections[usize::from(section::GLOBALS)] {
        reader.each(globals, "globals", Reader::global)?;
    }
    match sections[usize::from(section::FUNCTIONS)] {
        Some(functions) => reader.each(functions, "functions", Reader::function)?,
        None => return file.error("the function section is missing"),
    }
    Ok(reader.module)
}

fn header(file: &mut Cursor) -> Result<Version> {
    if !is_bytecode(file.rest()) {
        return file.error("this is not Tile IR bytecode: the magic number is wrong");
    }
    file.take(MAGIC.len() as u64)?;
    let start = *file;
    let (major, minor, tag) = (file.byte()?, file.byte()?, file.fixed(2)? as u16);
    match Version::new(major, minor) {
        Some(version) if tag == 0 => Ok(version),
        Some(version) => {
            start.error(format_args!("version {version}.{tag} has preview features, which are not supported"))
        }
        None => start.error(format_args!(
            "version {major}.{minor} is not supported; {} to {} are",
            Version::V13_1,
            Version::LATEST
        )),
    }
}

/// The contents of each section, by id.
fn sections<'a>(file: &mut Cursor<'a>, version: Version) -> Result<[Option<Cursor<'a>>; 8]> {
    let mut sections = [None; 8];
    loop {
        let (start, byte) = (*file, file.byte()?);
        if byte == section::END {
            file.finish("the end marker")?;
            return Ok(sections);
        }
        let id = byte & !section::ALIGNED;
        let last = if version >= Version::V13_3 { section::PRODUCER } else { section::GLOBALS };
        if !(section::STRINGS..=last).contains(&id) {
            return start.error(format_args!("version {version} has no section {id}"));
        }
        let len = file.varint()?;
        if byte & section::ALIGNED != 0 {
            match file.varint()? {
                alignment if alignment.is_power_of_two() => file.align(alignment)?,
                alignment => return start.error(format_args!("section {id} has the alignment {alignment}")),
            }
        }
        if sections[usize::from(id)].replace(file.take(len)?).is_some() {
            return start.error(format_args!("section {id} comes twice"));
        }
    }
}

struct Reader<'a> {
    module: Module,
    version: Version,
    layouts: Vec<OpLayout>,
    strings: Table<'a>,
    constants: Table<'a>,
    types: Table<'a>,
    /// The entries of `types` that have been read as the type of a value.
    value_types: Vec<Option<Type>>,
    /// The entries of `constants` that have been read, by index and type.
    dense: HashMap<(usize, Type), Dense>,
    debug: DebugSection<'a>,
    /// The values in scope; an operand is a position here.
    values: Vec<Value>,
    operand_count: usize,
    expanded_bytes: usize,
}

impl<'a> Reader<'a> {
    fn each(
        &mut self,
        mut list: Cursor<'a>,
        what: &str,
        item: fn(&mut Self, &mut Cursor<'a>) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..list.count(limits::MAX_TABLE_ENTRIES, what)? {
            item(self, &mut list)?;
        }
        // Some writers pad the end of a section.
        let padding = list.rest().iter().take_while(|&&byte| byte == PADDING).count();
        list.take(padding as u64)?;
        list.finish(&format!("the {what}"))
    }

    fn global(&mut self, at: &mut Cursor<'a>) -> Result<()> {
        let origin = at.origin();
        let (name, ty) = (self.string(at)?, self.value_type(at)?);
        let mut global = Global::new(&name, ty, self.constant(at, ty)?);
        (global.alignment, global.origin) = (at.varint()?, origin);
        if self.version >= Version::V13_3 {
            global.visibility = at.one_of(Visibility::ALL, "a visibility")?;
            global.constant = at.boolean()?;
        }
        self.module.add_global(global);
        Ok(())
    }

    fn function(&mut self, at: &mut Cursor<'a>) -> Result<()> {
        let start = *at;
        let (name, parameters) = (self.string(at)?, self.signature(at)?);
        let flags = at.byte()?;
        if flags & function_flag::KERNEL == 0 {
            let name = name.escape_debug();
            return start.error(format_args!(
                "`{name}` is a device function, a preview feature that is not supported"
            ));
        }
        if flags & !(function_flag::KERNEL | function_flag::HINTS) != 0 {
            return start.error(format_args!("an entry is private or has unknown flags: {flags:#x}"));
        }
        self.debug.start_function(at)?;
        let mut entry = Entry::new(&name, self.new_region(&start, &parameters)?);
        (entry.origin, entry.location) = (start.origin(), self.next_location()?);
        if flags & function_flag::HINTS != 0 || self.version >= Version::V13_5 {
            attrs::expect_tag(at, attr_tag::HINTS, "optimization hints")?;
            entry.hints = self.hints(at)?;
        }
        if self.version >= Version::V13_5 {
            self.parameter_attributes(at, &mut entry)?;
        }
        let len = at.varint()?;
        let mut body = at.take(len)?;
        self.values = self.module.args(entry.body).to_vec();
        while !body.is_empty() {
            self.op(&mut body, entry.body, 1)?;
        }
        self.module.check_kernel(&entry)?;
        self.module.add_entry(entry);
        Ok(())
    }

    /// Counts bytes that the module holds once for each use, so that a small file cannot stand for a huge one.
    fn expand(&mut self, at: &Cursor, bytes: usize) -> Result<()> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > limits::MAX_EXPANDED_BYTES {
            let limit = limits::MAX_EXPANDED_BYTES;
            return at
                .error(format_args!("the strings and constants in use are over the limit of {limit} bytes"));
        }
        Ok(())
    }

    fn string(&mut self, at: &mut Cursor) -> Result<Arc<str>> {
        let entry = self.strings.entry(at.below(self.strings.len(), "a string index")?)?;
        self.expand(at, entry.rest().len())?;
        str::from_utf8(entry.rest()).map(Arc::from).or_else(|_| entry.error("a string is not UTF-8"))
    }

    fn next_location(&mut self) -> Result<DebugId> {
        match self.debug.next_index()? {
            Some((index, at)) => self.debug_node(index, &at, 0),
            None => Ok(DebugId::UNKNOWN),
        }
    }
}
