//! Versions of the format.

use std::{fmt, str::FromStr};

use crate::Diagnostic;

/// A version of Tile IR. Each adds ops, types or attributes to the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Version {
    /// 13.1, the first.
    V13_1 = 1,
    /// 13.2.
    V13_2,
    /// 13.3.
    V13_3,
    /// 13.4.
    V13_4,
    /// 13.5.
    V13_5,
}

impl Version {
    /// Every supported version, oldest first.
    pub const ALL: &[Version] = &[Self::V13_1, Self::V13_2, Self::V13_3, Self::V13_4, Self::V13_5];
    /// The newest version that this release supports.
    pub const LATEST: Version = Self::V13_5;

    /// The version with these numbers, if it is supported.
    pub fn new(major: u8, minor: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|version| version.numbers() == (major, minor))
    }

    /// The major and minor number.
    pub const fn numbers(self) -> (u8, u8) {
        (13, self as u8)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.numbers();
        write!(f, "{major}.{minor}")
    }
}

impl FromStr for Version {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let found = Self::ALL.iter().copied().find(|version| version.to_string() == text);
        found.ok_or_else(|| {
            Diagnostic::new(format_args!(
                "version `{text}` is not one of {} to {}",
                Self::V13_1,
                Self::LATEST
            ))
        })
    }
}
