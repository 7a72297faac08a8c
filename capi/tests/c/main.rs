//! The header, and a C program that is built against an installed library.

use std::path::Path;
use std::process::Command;

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let mut made = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate().unwrap().write(&mut made);
    if std::env::var_os("TEGULA_BLESS").is_some() {
        std::fs::write("include/tegula.h", &made).unwrap();
    }
    assert!(std::fs::read("include/tegula.h").unwrap() == made, "run this test with TEGULA_BLESS=1");
}

/// What a command prints. It must succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_c_program_compiles_kernels_and_reads_diagnostics() {
    // Cargo leaves the library beside this test.
    let library = std::env::current_exe().unwrap().with_file_name("libtegula_capi.so");
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("capi");
    for (file, folder) in [
        (&*library, "lib"),
        ("include/tegula.h".as_ref(), "include"),
        ("tegula.pc".as_ref(), "lib/pkgconfig"),
    ] {
        output(Command::new("install").arg("-Dt").arg(prefix.join(folder)).arg(file));
    }
    let pkg_config = |flags: &[&str]| {
        output(
            Command::new("pkg-config")
                .args(flags)
                .arg("tegula")
                .env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")),
        )
    };
    assert_eq!(pkg_config(&["--modversion"]).trim(), env!("CARGO_PKG_VERSION"));
    assert!(output(Command::new("readelf").arg("-d").arg(&library)).contains("soname: [libtegula_capi.so]"));

    let (program, flags) = (prefix.join("test"), pkg_config(&["--cflags", "--libs"]));
    let mut cc = Command::new("cc");
    output(
        cc.args(["-std=c99", "-Wall", "-Wextra", "-Werror", "tests/c/test.c", "-o"])
            .arg(&program)
            .args(flags.split_whitespace()),
    );
    output(Command::new(program).env("LD_LIBRARY_PATH", prefix.join("lib")));
}
