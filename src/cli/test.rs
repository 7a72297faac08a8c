//! `tegula test`

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Result, files};
use crate::filetest::Driver;

/// Run file tests: text with a `RUN` line and `CHECK` lines in its comments
#[derive(clap::Args)]
pub struct Args {
    /// Files, and folders of .mlir files
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Fail a command that takes longer than this
    #[arg(long, default_value_t = 120, value_name = "SECONDS")]
    timeout: u64,
}

pub fn run(args: Args) -> Result {
    let driver = Driver::new().program(super::own_program()?).timeout(Duration::from_secs(args.timeout));
    let report = driver.run(&args.paths);
    if report.failures.is_empty() {
        return files::write(Path::new("-"), format!("{report}\n"));
    }
    files::write(Path::new("-"), format!("{report}\n"))?;
    Err("some file tests failed".into())
}
