//! The GPU architectures that tegula compiles for, and what each offers.

use std::fmt;
use std::str::FromStr;

/// A GPU architecture, ordered by compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// Turing.
    Sm75,
    /// Ampere A100.
    Sm80,
    /// Ampere consumer cards.
    Sm86,
    /// Ada.
    Sm89,
    /// Hopper.
    Sm90,
    /// Blackwell data-centre cards.
    Sm100,
    /// Blackwell consumer cards.
    Sm120,
}

impl Arch {
    /// Every architecture, oldest first.
    pub const ALL: &'static [Arch] =
        &[Arch::Sm75, Arch::Sm80, Arch::Sm86, Arch::Sm89, Arch::Sm90, Arch::Sm100, Arch::Sm120];

    /// The compute capability times ten: 90 for `sm_90`.
    pub fn number(self) -> u32 {
        match self {
            Arch::Sm75 => 75,
            Arch::Sm80 => 80,
            Arch::Sm86 => 86,
            Arch::Sm89 => 89,
            Arch::Sm90 => 90,
            Arch::Sm100 => 100,
            Arch::Sm120 => 120,
        }
    }

    /// The architecture whose PTX serves a card of this compute capability best, if any does.
    ///
    /// From `sm_90` on, kernels may use features of that exact chip, so a card that is not listed gets
    /// the newest portable target.
    pub fn for_capability(major: u32, minor: u32) -> Option<Arch> {
        let number = major.saturating_mul(10).saturating_add(minor);
        let serves = |arch: &Arch| arch.number() == number || (arch.number() < number && *arch < Arch::Sm90);
        Arch::ALL.iter().rev().copied().find(serves)
    }

    /// The most static shared memory that a block may declare, in bytes.
    pub fn shared_budget(self) -> u32 {
        match self {
            Arch::Sm90 | Arch::Sm100 => 227 << 10,
            Arch::Sm120 => 99 << 10,
            _ => 48 << 10,
        }
    }

    /// The shared memory of one multiprocessor, of which each resident block costs 1 KiB beyond its own.
    #[doc(hidden)]
    pub fn shared_per_multiprocessor(self) -> u32 {
        match self {
            Arch::Sm75 => 64 << 10,
            Arch::Sm80 => 164 << 10,
            Arch::Sm86 | Arch::Sm89 | Arch::Sm120 => 100 << 10,
            Arch::Sm90 | Arch::Sm100 => 228 << 10,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number())
    }
}

/// A name that is not one of [`Arch::ALL`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownArch(String);

impl fmt::Display for UnknownArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known: Vec<String> = Arch::ALL.iter().map(Arch::to_string).collect();
        write!(f, "unknown architecture `{}`: expected one of {}", self.0, known.join(", "))
    }
}

impl std::error::Error for UnknownArch {}

impl FromStr for Arch {
    type Err = UnknownArch;

    /// Reads `sm_90`, and `sm_90a` as the same.
    fn from_str(name: &str) -> Result<Arch, UnknownArch> {
        let named = |arch: &Arch| match name.strip_prefix(&arch.to_string()) {
            Some("") => true,
            Some("a") => *arch >= Arch::Sm90,
            _ => false,
        };
        Arch::ALL.iter().copied().find(named).ok_or_else(|| UnknownArch(name.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        for arch in Arch::ALL {
            assert_eq!(arch.to_string().parse(), Ok(*arch));
        }
        assert_eq!("sm_90a".parse(), Ok(Arch::Sm90));
        assert!("sm_80a".parse::<Arch>().unwrap_err().to_string().contains("sm_75, sm_80"));
    }

    #[test]
    fn unlisted_cards_get_a_portable_target() {
        assert_eq!(Arch::for_capability(9, 0), Some(Arch::Sm90));
        assert_eq!(Arch::for_capability(8, 7), Some(Arch::Sm86));
        assert_eq!(Arch::for_capability(12, 1), Some(Arch::Sm89));
        assert_eq!(Arch::for_capability(7, 0), None);
    }
}
