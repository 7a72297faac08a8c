use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tegula::ir::Verified;
use tegula::runtime::{Arch, Device, DiskCache, Jit, Kernel, Options, args};

/// Adds 1 to the first `n` elements of `x`, 64 to a block.
pub const INCREMENT: &str = "
entry @increment(%x: tile<ptr<f32>>, %n: tile<i32>) {
  %base = assume div_by<16>, %x : tile<ptr<f32>>
  %even = assume div_by<2>, %n : tile<i32>
  %count = assume bounded<0, 4096>, %even : tile<i32>
  %i, %j, %k = get_tile_block_id : tile<i32>
  %tensor = make_tensor_view %base, shape = [%count], strides = [1] : tile<i32> -> tensor_view<?xf32, strides=[1]>
  %view = make_partition_view %tensor : partition_view<tile=(64), tensor_view<?xf32, strides=[1]>>
  %old, %read = load_view_tko weak %view[%i] : partition_view<tile=(64), tensor_view<?xf32, strides=[1]>>, tile<i32> -> tile<64xf32>, token
  %one = constant <f32: 1.0> : tile<64xf32>
  %new = addf %old, %one : tile<64xf32>
  %done = store_view_tko weak %new, %view[%i] token = %read : tile<64xf32>, partition_view<tile=(64), tensor_view<?xf32, strides=[1]>>, tile<i32> -> token
  return
}";

/// Wraps entries and globals in a module, on the same lines.
pub fn module_text(items: &str) -> String {
    format!("cuda_tile.module @test {{ {items}\n}}")
}

pub fn module(items: &str) -> Verified {
    tegula::load("test.mlir", module_text(items).as_bytes()).unwrap().verify().unwrap()
}

pub fn kernel(device: &Device, items: &str) -> Kernel {
    device.load(&module(items), &Options::new(device.arch())).unwrap().only_kernel().unwrap()
}

pub fn host_devices() -> [Device; 2] {
    [Device::cpu(), Device::emu(Arch::Sm90)]
}

#[track_caller]
pub fn assert_says(text: impl std::fmt::Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// An empty folder for one test, removed when dropped.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new(test: &str) -> Folder {
        let path = std::env::temp_dir().join(format!("tegula-test-{}-{test}", std::process::id()));
        std::fs::create_dir_all(&path).unwrap();
        Folder(path)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.join(name)).unwrap()
    }

    /// A command that runs in this folder. `words` are split at spaces.
    pub fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(words.split(' ')).current_dir(&self.0);
        command
    }

    pub fn tegula(&self, words: &str) -> Output {
        self.command(env!("CARGO_BIN_EXE_tegula"), words).output().unwrap()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

#[track_caller]
pub fn assert_exits(output: &Output, status: i32, stderr_parts: &[&str]) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    assert_says(stderr, stderr_parts);
}

const CHILD: &str = "TEGULA_TEST_CHILD";

/// A command that runs the calling test again in a process of its own, where [`is_child`] holds.
/// `shell` is a script that sets that process up, or empty.
pub fn this_test_again(shell: &str) -> Command {
    let program = std::env::current_exe().unwrap();
    let mut command = Command::new(if shell.is_empty() { &program } else { Path::new("sh") });
    if !shell.is_empty() {
        command.args(["-c", &format!(r#"{shell}; exec "$0" "$@""#)]).arg(&program);
    }
    command
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
        .env(CHILD, "1");
    command
}

pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// Launches a build of [`INCREMENT`], and checks what it does.
pub fn increments(kernel: &Kernel) {
    let x = kernel.device().tensor(&[4], &[1f32, 2.0, 3.0, 4.0]).unwrap();
    unsafe { kernel.launch([1, 1, 1], &args![&x, 2]) }.unwrap();
    assert_eq!(x.to_vec::<f32>().unwrap(), [2.0, 3.0, 3.0, 4.0]);
}

pub fn jit_in(folder: &Folder, device: &Device) -> Jit {
    Jit::new(device).with_disk_cache(Some(DiskCache::new(&folder.0)))
}
