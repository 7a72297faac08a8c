//! CUDA releases, and what their drivers and assemblers take.

use std::fmt;
use std::str::FromStr;

use super::PtxVersion;

/// A CUDA release, such as 12.4: that of a `ptxas`, or the newest that a driver supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaVersion {
    major: u32,
    minor: u32,
}

impl CudaVersion {
    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> CudaVersion {
        CudaVersion { major, minor }
    }

    /// From the number that `cuDriverGetVersion` gives, such as 12040.
    pub const fn from_driver(number: u32) -> CudaVersion {
        CudaVersion::new(number / 1000, number % 1000 / 10)
    }

    pub(crate) fn newest_ptx(self) -> PtxVersion {
        match (self.major, self.minor) {
            // 12.6 brought no new version.
            (12, minor @ 6..) => 79 + minor.min(10),
            (major, minor) => major.saturating_sub(4).saturating_mul(10).saturating_add(minor.min(9)),
        }
    }

    /// Whether a block may declare more than 48 KiB on the architectures that have more.
    pub(super) fn allows_large_static_shared(self) -> bool {
        self.major >= 13
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A text that is not a [`CudaVersion`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseCudaVersionError(String);

impl fmt::Display for ParseCudaVersionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not a CUDA release such as 12.4", self.0)
    }
}

impl std::error::Error for ParseCudaVersionError {}

impl FromStr for CudaVersion {
    type Err = ParseCudaVersionError;

    fn from_str(text: &str) -> Result<CudaVersion, ParseCudaVersionError> {
        let parse =
            |(major, minor): (&str, &str)| Some(CudaVersion::new(major.parse().ok()?, minor.parse().ok()?));
        text.split_once('.').and_then(parse).ok_or_else(|| ParseCudaVersionError(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_know_their_newest_ptx() {
        let newest = |text: &str| text.parse::<CudaVersion>().unwrap().newest_ptx();
        assert_eq!(
            ["12.0", "12.5", "12.6", "12.8", "12.9", "13.0", "13.5"].map(newest),
            [80, 85, 85, 87, 88, 90, 95]
        );
        assert_eq!(CudaVersion::from_driver(12040), CudaVersion::new(12, 4));
        assert!("12".parse::<CudaVersion>().is_err());
    }
}
