//! What the caches tell modules and compilers apart by.

use std::sync::OnceLock;

use tegula_ir::{OpKind, SourcePosition, Verified};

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

/// A hash of all in a module that its code depends on. Of places that is only where each `assert` is, which its message
/// quotes, unless the code has `all_places`.
pub(crate) fn fingerprint(module: &Verified, all_places: bool) -> Key {
    let mut places = Vec::new();
    for op in module.walk_all().filter(|&op| all_places || module.kind(op) == OpKind::Assert) {
        if let Some(SourcePosition { file, line, column }) = module.source_position(op) {
            places.extend([line, column, file.len() as u32].map(u32::to_le_bytes).as_flattened());
            places.extend(file.as_bytes());
        } else {
            places.extend([u8::MAX; 12]);
        }
    }
    Key::of(&[&module.identity(), &places])
}
