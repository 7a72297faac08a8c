//! Tunes the matmul example over tile shapes and depths of its pipeline, on the GPU if there is one and otherwise on the emulator.

#[allow(dead_code, reason = "that example's `main`")]
mod matmul;

use tegula::ir::Hints;
use tegula::runtime::{Arch, Autotuner, Device, DeviceKind, DiskCache, Error, Jit, Overrides};

#[derive(Debug)]
struct Candidate {
    tile: [usize; 3],
    overrides: Overrides,
}

fn main() -> Result<(), Error> {
    let device = Device::cuda(0).unwrap_or_else(|_| Device::emu(Arch::Sm90));
    let size = if device.kind() == DeviceKind::Cuda { 2048 } else { 64 };
    // `Jit::new` alone would use the user's cache, and remember the winner from one run of this program to the next.
    let jit = Jit::new(&device).with_disk_cache(None::<DiskCache>);

    // A tile's extents must be powers of two, so the last shape is refused.
    let tiles = [[64, 64, 32], [128, 64, 64], [128, 128, 64], [128, 256, 64], [100, 64, 32]];
    let overrides = [Overrides::default(), Overrides::default().with_stages(3)];
    let candidates: Vec<_> =
        tiles.iter().flat_map(|&tile| overrides.map(|overrides| Candidate { tile, overrides })).collect();
    let build = |candidate: &Candidate| {
        matmul::matmul(candidate.tile, Hints::default()).map(|module| (module, candidate.overrides))
    };
    let (name, timed) = (format!("matmul f16 {size}"), matmul::Problem::new(&device, size)?);
    let mut tuner = Autotuner::new(&jit).on_progress(|trial| println!("{trial}"));
    let mut search = || {
        tuner.tune_with_overrides(&name, &candidates, build, |candidate, kernel| {
            timed.launch(kernel, candidate.tile)
        })
    };

    let tuned = search()?;
    let (winner, fresh) = (&candidates[tuned.index], matmul::Problem::new(&device, size)?);
    fresh.launch(&tuned.kernel, winner.tile)?;
    println!("{winner:?} wins on {device}, and is right at all {} elements checked", fresh.check()?);

    let again = search()?;
    assert!(again.index == tuned.index && again.trials.is_empty());
    println!("a second search remembers it, and times nothing");
    Ok(())
}
