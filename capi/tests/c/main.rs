//! Builds `test.c` against the header and the shared library, and runs it.

#![cfg(unix)]

use std::process::Command;

#[test]
fn a_c_program_compiles_kernels_and_reads_diagnostics() {
    // Cargo leaves the library beside this test.
    let libraries = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/capi-test");
    let built = Command::new("cc")
        .args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-Iinclude", "tests/c/test.c", "-o", program])
        .args([format!("-L{}", libraries.display()), format!("-Wl,-rpath,{}", libraries.display())])
        .arg("-ltegula_capi")
        .status();
    match built {
        Ok(status) => assert!(status.success() && Command::new(program).status().unwrap().success()),
        Err(why) => eprintln!("skipped: there is no C compiler ({why})"),
    }
}
