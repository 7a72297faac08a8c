//! The `tileiras` that `tegula shim` writes, called as front ends call it.

#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;
use std::process::Output;

use tegula::ir::{Builder, Element, Module, ScalarType, SourcePosition, Version};
use tegula::runtime::Arch;

use crate::support::{Folder, assert_exits, assert_says};

/// Records its options, and gives the PTX back as the "cubin". Its version is the file `release`.
const RECORDING_PTXAS: &str = r#"#!/bin/sh
[ "$1" = --version ] && exec cat release
echo "$@" > ptxas-options
while [ "$2" != -o ]; do shift; done
cp "$1" "$3"
"#;

fn prepared(test: &str) -> Folder {
    let folder = Folder::new(test);
    assert_exits(&folder.tegula("shim it's/bin"), 0, &[]);
    folder.write("ptxas", RECORDING_PTXAS);
    std::fs::set_permissions(folder.0.join("ptxas"), PermissionsExt::from_mode(0o755)).unwrap();
    folder.write("k.bc", std::fs::read("tests/cases/models_matmul_f16/kernel.tilebc").unwrap());
    folder
}

fn tileiras_with(folder: &Folder, ptxas: &str, words: &str) -> Output {
    // Through `sh`: a script that another test's child still holds open cannot be executed directly.
    folder.command("sh", &format!("it's/bin/tileiras {words}")).env("TEGULA_PTXAS", ptxas).output().unwrap()
}

fn tileiras(folder: &Folder, words: &str) -> Output {
    tileiras_with(folder, "./ptxas", words)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

#[test]
fn it_takes_the_options_of_cutile_python_and_cutile_rust() {
    let folder = prepared("shim-options");
    let python = "k.bc -o k.cubin --gpu-name sm_90 -O3 --lineinfo --remark-format=yaml --remarks=all --remarks-output-file=r";
    assert_exits(&tileiras(&folder, python), 0, &[]);
    assert_says(text(folder.read("k.cubin")), &[".target sm_90a", "wgmma"]);
    assert_says(text(folder.read("ptxas-options")), &["-arch sm_90a"]);
    assert_says(
        text(folder.read("r")),
        &["--- !Passed\nPass:            Tensor-core", "wgmma", "--- !Analysis"],
    );

    let rust =
        "--gpu-name sm_121 --opt-level 0 --device-debug --host-arch=aarch64 --host-os=linux -o k.cubin k.bc";
    assert_exits(&tileiras(&folder, rust), 0, &[]);
    assert_says(text(folder.read("k.cubin")), &[".target sm_121"]);
    assert_says(text(folder.read("ptxas-options")), &["-arch sm_121"]);

    let chosen =
        text(tileiras(&folder, "k.bc --arch=sm_80 --remarks-passed=tensorcore --output-file=k.cubin").stderr);
    assert!(
        chosen.contains("remark: [Passed]") && chosen.contains("mma.sync") && !chosen.contains("cp.async"),
        "{chosen}"
    );
}

#[test]
fn it_takes_the_one_dash_options_of_nvcc() {
    let folder = prepared("shim-nvcc");
    let nvcc = "--host-arch=x86_64 -host-os=linux -arch=sm_80 -lineinfo -opt-level 2 k.bc -o k.cubin";
    assert_exits(&tileiras(&folder, nvcc), 0, &[]);
    assert_says(text(folder.read("ptxas-options")), &["-arch sm_80"]);
    assert_says(text(tileiras(&folder, "-list-versions").stdout), &["13.5"]);
}

#[test]
fn its_help_lists_every_card_as_nvidias_does() {
    let help = text(tileiras(&prepared("shim-help"), "--help").stdout);
    Arch::ALL.iter().for_each(|arch| assert_says(&help, &[&format!("={arch}\n")]));
}

#[test]
fn a_disassembler_lies_beside_it() {
    let folder = prepared("shim-disassembler");
    let printed =
        |words: &str| folder.command("sh", &format!("it's/bin/tileirdisasm {words}")).output().unwrap();
    assert_eq!(printed("k.bc").stdout, folder.tegula("dis k.bc").stdout);
    assert_says(text(printed("k.bc -print-debug-info").stdout), &["mmaf"]);
    assert_exits(&printed("k.bc --preview=simt"), 1, &["--preview"]);
}

#[test]
fn the_newest_ptxas_is_chosen_from_the_path_and_from_pip() {
    let folder = prepared("shim-newest");
    let program = |name: &str, line: &str| {
        std::fs::create_dir_all(folder.0.join(name).parent().unwrap()).unwrap();
        folder.write(name, format!("#!/bin/sh\necho '{line}'\n"));
        std::fs::set_permissions(folder.0.join(name), PermissionsExt::from_mode(0o755)).unwrap();
    };
    let chosen = || {
        let path = std::env::join_paths(["first", "second"].map(|name| folder.0.join(name))).unwrap();
        let mut tileiras = folder.command("/bin/sh", "it's/bin/tileiras --version");
        text(tileiras.env("PATH", path).env_remove("TEGULA_PTXAS").output().unwrap().stdout)
    };
    program("first/ptxas", "release 12.4, V12.4.1");
    program("second/ptxas", "release 12.8, V12.8.1");
    assert_says(chosen(), &["V12.8.1"]);
    program("first/python3", &folder.0.join("site").display().to_string());
    program("site/nvidia/cuda_nvcc/bin/ptxas", "release 12.9, V12.9.1");
    assert_says(chosen(), &["V12.9.1"]);
}

#[test]
fn it_plans_for_the_release_of_its_assembler() {
    let folder = prepared("shim-release");
    let static_shared_bytes = |release: &str| {
        folder.write("release", format!("Cuda compilation tools, release {release}, V{release}.1"));
        assert_exits(&tileiras(&folder, "k.bc --gpu-name sm_90 -o k.cubin"), 0, &[]);
        let ptx = text(folder.read("k.cubin"));
        let size = |line: &str| line.split(['[', ']']).nth(1)?.parse::<usize>().ok();
        ptx.lines().filter(|line| line.trim_start().starts_with(".shared")).filter_map(size).sum::<usize>()
    };
    assert!(static_shared_bytes("13.0") > 48 << 10);
    assert!((1..=48 << 10).contains(&static_shared_bytes("12.8")));
}

#[test]
fn it_answers_version_probes_even_with_no_assembler() {
    let folder = prepared("shim-probes");
    assert_eq!(text(tileiras(&folder, "--list-versions").stdout), "13.1\n13.2\n13.3\n13.4\n13.5\n");
    for &version in Version::ALL {
        let mut probe = tegula::bytecode::write_as(&Module::default().verify().unwrap(), version).unwrap();
        folder.write("probe", &probe);
        assert_exits(&tileiras_with(&folder, "./missing", "probe -o out --gpu-name sm_120"), 0, &[]);
        probe[9] += 40;
        folder.write("probe", &probe);
        assert_exits(&tileiras(&folder, "probe -o out --gpu-name sm_120"), 1, &["version"]);
    }
}

#[test]
fn its_version_names_tegula_and_changes_with_the_assembler() {
    let folder = prepared("shim-version");
    let [old, new] = ["Build 1", "Build 2"].map(|release| {
        folder.write("release", release);
        text(tileiras(&folder, "--version").stdout)
    });
    assert_says(&old, &["tegula", env!("CARGO_PKG_VERSION"), "V13.5.0"]);
    assert_ne!(old, new);
}

#[test]
fn it_refuses_by_name_what_it_cannot_honour() {
    let folder = prepared("shim-refusals");
    for (option, name) in [
        ("--sanitize=memcheck", "--sanitize"),
        ("--preview=simt", "--preview"),
        ("-l x", "-l"),
        ("--gpu-name sm_70", "sm_70"),
    ] {
        assert_exits(
            &tileiras(&folder, &format!("k.bc --gpu-name sm_90 -o out {option}")),
            1,
            &["error: tegula", name],
        );
    }
    assert_exits(&tileiras(&folder, "k.bc --frobnicate"), 2, &["--frobnicate"]);
    assert_exits(
        &tileiras_with(&folder, "./missing", "k.bc --gpu-name sm_90 -o out"),
        1,
        &["cannot run ./missing"],
    );
    assert!(!folder.0.join("out").exists());

    folder.write("tileiras", "NVIDIA's");
    assert_exits(&folder.tegula("shim ."), 1, &["is not tegula's"]);
    assert_eq!(folder.read("tileiras"), b"NVIDIA's");
    assert_exits(&folder.tegula("shim it's/bin"), 0, &[]);
}

#[test]
fn an_error_names_its_line_in_a_form_that_cutile_python_can_print() {
    let (folder, mut b) = (prepared("shim-error"), Builder::new());
    b.set_position(Some(SourcePosition { file: "/src/user.py".into(), line: 12, column: 4 }));
    b.kernel("huge", [Element::pointer(ScalarType::F64)], |b, [data]| {
        let (vast, value) = (b.alloca(ScalarType::F64, 1 << 30)?, b.load_ptr(data)?);
        b.store_ptr(vast, value).map(drop)
    })
    .unwrap();
    folder.write("huge.bc", tegula::bytecode::write(&b.finish().unwrap()).unwrap());
    assert_exits(&tileiras(&folder, "huge.bc --gpu-name sm_90 -o out"), 1, &["error: /src/user.py:12:4: "]);
}

#[test]
fn tegula_dump_shows_every_stage_under_the_shim() {
    let folder = prepared("shim-dump");
    let run = |dump: &str| {
        let mut shim = folder.command("sh", "it's/bin/tileiras k.bc --gpu-name sm_90 -o out");
        shim.env("TEGULA_PTXAS", "./ptxas").env("TEGULA_DUMP", dump).output().unwrap()
    };
    assert_exits(&run("stages"), 0, &[]);
    let dump = std::fs::read_dir(folder.0.join("stages")).unwrap().next().unwrap().unwrap().path();
    for (file, says) in [
        ("input.mlir", "mmaf"),
        ("prepared.mlir", "mmaf"),
        ("plan.txt", "consumer warps"),
        ("schedule.txt", "acquire"),
        ("thread-ir.txt", "Wgmma"),
        ("module.ptx", ".entry"),
    ] {
        assert_says(std::fs::read_to_string(dump.join(file)).unwrap(), &[says]);
    }
    let refused = run("k.bc");
    assert!(!refused.status.success());
    assert_says(text(refused.stderr), &["TEGULA_DUMP: cannot write to k.bc"]);
}

#[test]
fn with_nvidias_ptxas_it_writes_a_cubin() {
    if let Err(why) = std::process::Command::new("ptxas").arg("--version").output() {
        assert!(std::env::var_os("CI").is_none(), "there is no ptxas on PATH: {why}");
        return eprintln!("skipped: there is no ptxas on PATH ({why})");
    }
    let folder = prepared("shim-ptxas");
    for card in ["sm_75", "sm_87", "sm_90"] {
        assert_exits(
            &tileiras_with(&folder, "", &format!("k.bc --gpu-name {card} --lineinfo -o out")),
            0,
            &[],
        );
        assert!(folder.read("out").starts_with(b"\x7fELF"));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn without_ptxas_the_driver_writes_the_cubin() {
    let (device, folder) = (tegula::runtime::Device::cuda(0).unwrap(), prepared("shim-driver"));
    assert_exits(
        &tileiras_with(&folder, "off", &format!("k.bc --gpu-name {} -o out", device.arch())),
        0,
        &[],
    );
    assert!(folder.read("out").starts_with(b"\x7fELF"));
}
