//! What the caches tell modules and compilers apart by.

use std::sync::OnceLock;

use tegula_ir::{Origin, Verified};

use crate::Error;

/// A hash of everything that an entry depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key([u8; 32]);

impl Key {
    pub(crate) fn of(parts: &[&[u8]]) -> Key {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Key(hasher.finalize().into())
    }

    pub(crate) fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn hex(&self) -> String {
        blake3::Hash::from_bytes(self.0).to_hex().to_string()
    }
}

/// Names this build of the compiler. Two builds with one name give the same code.
///
/// A published version is its own name. A build from a checkout adds the linker's build ID of the program or shared
/// library that tegula is part of, which is a hash of its code.
pub fn compiler_version() -> &'static str {
    static VERSION: OnceLock<String> = OnceLock::new();
    VERSION.get_or_init(|| {
        let version = env!("CARGO_PKG_VERSION");
        if env!("CARGO_MANIFEST_DIR").ends_with(concat!("tegula-runtime-", env!("CARGO_PKG_VERSION"))) {
            return version.to_owned();
        }
        // A build that cannot be told from others shares nothing with them.
        let unique = || format!("{} {:?}", std::process::id(), std::time::SystemTime::now()).into_bytes();
        format!(
            "{version}+{}",
            &Key::of(&[&buildid::build_id().map_or_else(unique, <[u8]>::to_vec)]).hex()[..16]
        )
    })
}

/// A hash of all in a module that its code depends on.
pub(crate) fn fingerprint(module: &Verified) -> Result<Key, Error> {
    // Asserts and line tables quote places in text, which bytecode does not hold.
    let in_text = |op| match module.origin(op) {
        Origin::Text { line, column } => Some([line.to_le_bytes(), column.to_le_bytes()]),
        _ => None,
    };
    let places: Vec<u8> = module.walk_all().filter_map(in_text).flatten().flatten().collect();
    let file = module.source_name.as_deref().filter(|_| !places.is_empty()).unwrap_or_default();
    Ok(Key::of(&[&tegula_bytecode::write(module)?, file.as_bytes(), &places]))
}
