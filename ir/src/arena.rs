//! Handles, interning and the enums that are spelled as one keyword.

use std::collections::HashMap;
use std::hash::Hash;

use rustc_hash::FxBuildHasher;

/// Declares a `u32` handle into one of a module's tables.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// Its position in the module's table, for dense side tables.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, concat!(stringify!($name), "({})"), self.0)
            }
        }
    };
}

/// Declares an enum whose variants have a keyword in text and, by position, a code in bytecode.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $keyword:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
            /// Every variant's keyword, in the same order.
            pub(crate) const KEYWORDS: &[&str] = &[$($keyword),*];

            /// How text spells it.
            pub const fn keyword(self) -> &'static str {
                Self::KEYWORDS[self as usize]
            }

            /// The variant that text spells so.
            pub fn from_keyword(keyword: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.keyword() == keyword)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.keyword())
            }
        }
    };
}

pub(crate) use {handle, keywords};

/// Gives equal items one index.
#[derive(Clone, Debug)]
pub(crate) struct Interner<T> {
    items: Vec<T>,
    indices: HashMap<T, u32, FxBuildHasher>,
}

impl<T: Clone + Eq + Hash> Interner<T> {
    /// An interner whose first indices are those of `first`.
    pub(crate) fn starting_with(first: impl IntoIterator<Item = T>) -> Self {
        let mut interner = Self { items: Vec::new(), indices: HashMap::default() };
        for item in first {
            interner.intern(item);
        }
        interner
    }

    pub(crate) fn intern(&mut self, item: T) -> u32 {
        self.find(&item).unwrap_or_else(|| {
            let index = self.items.len() as u32;
            self.items.push(item.clone());
            self.indices.insert(item, index);
            index
        })
    }

    pub(crate) fn find<Q: Hash + Eq + ?Sized>(&self, item: &Q) -> Option<u32>
    where
        T: std::borrow::Borrow<Q>,
    {
        self.indices.get(item).copied()
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> &T {
        &self.items[index as usize]
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }
}
