//! Runs every file test in this folder, and tests the driver itself. `TEGULA_FILES=passes/cse.mlir` runs only those.

mod driver;

use std::path::Path;

use tegula::filetest::Driver;

fn driver() -> Driver {
    Driver::new().program([env!("CARGO_BIN_EXE_tegula")])
}

#[test]
fn every_file_passes() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files");
    let report = driver().run([folder.join(std::env::var("TEGULA_FILES").unwrap_or_default())]);
    assert!(report.failures.is_empty(), "{report}");
}
