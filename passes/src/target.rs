//! The names of the GPU architectures that tegula compiles for.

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
    /// Ampere Jetson Orin.
    Sm87,
    /// A variant of Ampere.
    Sm88,
    /// Ada.
    Sm89,
    /// What Hopper and every later card have in common. It serves cards that are newer than this list.
    Compute90,
    /// Hopper.
    Sm90,
    /// Blackwell data-centre cards.
    Sm100,
    /// Blackwell Ultra.
    Sm103,
    /// Data-centre cards of compute capability 10.7.
    Sm107,
    /// Blackwell Jetson Thor.
    Sm110,
    /// Blackwell consumer cards.
    Sm120,
    /// Blackwell GB10.
    Sm121,
}

impl Arch {
    /// The architecture of every card, oldest first.
    pub const ALL: &'static [Arch] = {
        use Arch::*;
        &[Sm75, Sm80, Sm86, Sm87, Sm88, Sm89, Sm90, Sm100, Sm103, Sm107, Sm110, Sm120, Sm121]
    };

    /// The compute capability times ten: 90 for `sm_90`.
    pub fn number(self) -> u32 {
        match self {
            Arch::Sm75 => 75,
            Arch::Sm80 => 80,
            Arch::Sm86 => 86,
            Arch::Sm87 => 87,
            Arch::Sm88 => 88,
            Arch::Sm89 => 89,
            Arch::Compute90 | Arch::Sm90 => 90,
            Arch::Sm100 => 100,
            Arch::Sm103 => 103,
            Arch::Sm107 => 107,
            Arch::Sm110 => 110,
            Arch::Sm120 => 120,
            Arch::Sm121 => 121,
        }
    }

    /// The architecture whose PTX serves a card of this compute capability best, if any does.
    ///
    /// From `sm_90` on, kernels may use features of that exact chip, so a later card that is not listed gets
    /// [`Arch::Compute90`].
    pub fn for_capability(major: u32, minor: u32) -> Option<Arch> {
        let number = major.saturating_mul(10).saturating_add(minor);
        match Arch::ALL.iter().rev().copied().find(|arch| arch.number() <= number)? {
            arch if arch >= Arch::Sm90 && arch.number() != number => Some(Arch::Compute90),
            arch => Some(arch),
        }
    }

    /// The most static shared memory that a block may declare with CUDA 13 or later, in bytes.
    pub fn shared_budget(self) -> u32 {
        use Arch::*;
        match self {
            Sm75 | Sm80 | Sm86 | Sm87 | Sm88 | Sm89 | Compute90 => 48 << 10,
            Sm90 | Sm100 | Sm103 | Sm107 | Sm110 => 227 << 10,
            Sm120 | Sm121 => 99 << 10,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", if *self == Arch::Compute90 { "compute" } else { "sm" }, self.number())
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
        Arch::ALL
            .iter()
            .copied()
            .chain([Arch::Compute90])
            .find(named)
            .ok_or_else(|| UnknownArch(name.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        for arch in Arch::ALL.iter().chain(&[Arch::Compute90]) {
            assert_eq!(arch.to_string().parse(), Ok(*arch));
        }
        assert_eq!("sm_90a".parse(), Ok(Arch::Sm90));
        assert!("sm_80a".parse::<Arch>().unwrap_err().to_string().contains("sm_75, sm_80"));
    }

    #[test]
    fn unlisted_cards_get_a_portable_target() {
        assert_eq!(Arch::for_capability(9, 0), Some(Arch::Sm90));
        assert_eq!(Arch::for_capability(12, 1), Some(Arch::Sm121));
        assert_eq!(Arch::for_capability(8, 3), Some(Arch::Sm80));
        assert_eq!(Arch::for_capability(10, 1), Some(Arch::Compute90));
        assert_eq!(Arch::for_capability(13, 0), Some(Arch::Compute90));
        assert_eq!(Arch::for_capability(7, 0), None);
    }
}
