//! The native launch convention: what a `LaunchSpec` asks for, and that following it gives the right results.

use tegula_emu::{Globals, Launch, Start};
use tegula_ir::Diagnostic;
use tegula_ptx::launch::{Formula, Grid, Parameter, Step, TensorMapRecipe};
use tegula_ptx::thread::{Access, Builder, Operand};
use tegula_ptx::{Arch, Convention, CudaVersion, Options, Program, compile};

use crate::support::{assemble, assert_reports, bytes_of, kernel, run, words};

const SIDE: usize = 512;
const F16_ONE: u16 = 0x3c00;
const ADDRESSES: [u64; 3] = [1 << 40, 2 << 40, 3 << 40];

/// Changes to a product of 512x128 by 128x512, in tiles of 128x128. Tile block (i, j, z) has tile (i, j + 2z).
#[derive(Clone, Copy)]
struct Matmul<'a> {
    /// Defines `%rows` and `%start`, of A, from `%a`, `%p` and `%q`.
    view: &'a str,
    /// Defines `%steps`.
    steps: &'a str,
    more_parameters: usize,
    end: &'a str,
}

const PLAIN: Matmul = Matmul {
    view: "%rows = addi %p, %q : tile<i32>\n%start = reshape %a : tile<ptr<f16>> -> tile<ptr<f16>>",
    steps: "%steps = constant <i32: 2> : tile<i32>",
    more_parameters: 0,
    end: "",
};
/// A starts `%q` elements further on for each row of tiles, which only the kernel can work out.
const SLICED: Matmul = Matmul {
    view: "%rows = reshape %p : tile<i32> -> tile<i32>\n%skip = muli %i, %q : tile<i32>
           %start = offset %a, %skip : tile<ptr<f16>>, tile<i32> -> tile<ptr<f16>>",
    ..PLAIN
};

fn native() -> Options {
    Options::new(Arch::Sm90).with_convention(Convention::Native)
}

impl Matmul<'_> {
    fn compile(self, options: &Options) -> Program {
        let Matmul { view, steps, more_parameters, end } = self;
        let more: String = (0..more_parameters).map(|at| format!(", %unused{at}: tile<i64>")).collect();
        let text = format!(
            "!a = tensor_view<?x128xf16, strides=[128,1]>
            !b = tensor_view<128x512xf16, strides=[512,1]>
            !c = tensor_view<512x512xf32, strides=[512,1]>
            entry @k(%a: tile<ptr<f16>>, %b: tile<ptr<f16>>, %c: tile<ptr<f32>>, %p: tile<i32>, %q: tile<i32>{more}) {{
              %i, %y, %z = get_tile_block_id : tile<i32>
              %twice = addi %z, %z : tile<i32>
              %j = addi %y, %twice : tile<i32>
              {view}
              {steps}
              %a16 = assume div_by<16>, %start : tile<ptr<f16>>
              %b16 = assume div_by<16>, %b : tile<ptr<f16>>
              %c16 = assume div_by<16>, %c : tile<ptr<f32>>
              %av = make_tensor_view %a16, shape=[%rows, 128], strides=[128, 1] : tile<i32> -> !a
              %bv = make_tensor_view %b16, shape=[128, 512], strides=[512, 1] : !b
              %cv = make_tensor_view %c16, shape=[512, 512], strides=[512, 1] : !c
              %at = make_partition_view %av : partition_view<tile=(128x64), padding_value = zero, !a>
              %bt = make_partition_view %bv : partition_view<tile=(64x128), padding_value = zero, !b>
              %ct = make_partition_view %cv : partition_view<tile=(128x128), !c>
              %zero = constant <i32: 0> : tile<i32>
              %one = constant <i32: 1> : tile<i32>
              %first = constant <f32: 1.0> : tile<128x128xf32>
              %sum = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%acc = %first) -> (tile<128x128xf32>) {{
                %x, %x_read = load_view_tko weak %at[%i, %k] : _, _ -> tile<128x64xf16>, token
                %w, %w_read = load_view_tko weak %bt[%k, %j] : _, _ -> tile<64x128xf16>, token
                %next = mmaf %x, %w, %acc : _, _, tile<128x128xf32>
                continue %next : tile<128x128xf32>
              }}
              %stored = store_view_tko weak %sum, %ct[%i, %j] : _, _, _ -> token
              {end}
            }}"
        );
        compile(&tegula_ir::parse(&text).unwrap().verify().unwrap(), options).unwrap()
    }
}

/// C, for matrices of ones.
fn product(
    program: &Program,
    grid: [u32; 3],
    first: &[u64],
    multiprocessors: u32,
) -> Result<Vec<f32>, Diagnostic> {
    let mut args = first.to_vec();
    args.resize(program.kernels[0].launch.arguments(), 0);
    let ones = F16_ONE.to_le_bytes().repeat(SIDE * 128);
    let (mut a, mut b, mut c) = (ones.clone(), ones, vec![0; 4 * SIDE * SIDE]);
    let memory = &mut [(ADDRESSES[0], &mut a[..]), (ADDRESSES[1], &mut b[..]), (ADDRESSES[2], &mut c[..])];
    let launch = Launch { multiprocessors, start: Start::LastFirst, ..Launch::new(grid, &args) };
    tegula_emu::launch(
        program,
        &program.kernels[0],
        &mut Globals::new(program),
        launch,
        memory,
        &mut vec![],
    )?;
    Ok(words(&c).into_iter().map(f32::from_bits).collect())
}

/// Checks every element of C, given how long the sum of each row is.
#[track_caller]
fn assert_sums(
    program: &Program,
    grid: [u32; 3],
    [p, q]: [u64; 2],
    multiprocessors: u32,
    terms: fn(usize) -> usize,
) {
    let [a, b, c] = ADDRESSES;
    let got = product(program, grid, &[a, b, c, p, q], multiprocessors).unwrap();
    for (at, &element) in got.iter().enumerate() {
        let (row, tile) = (at / SIDE, (at % SIDE / 128) as u32);
        let is_run = (row / 128) < grid[0] as usize && tile % 2 < grid[1] && tile / 2 < grid[2];
        let want = if is_run { 1 + terms(row) } else { 0 };
        assert_eq!(element, want as f32, "element {at} of {grid:?} on {multiprocessors} multiprocessors");
    }
}

fn recipes(program: &Program) -> Vec<&TensorMapRecipe> {
    let parameters = program.kernels[0].launch.parameters.iter();
    parameters
        .filter_map(|parameter| if let Parameter::TensorMap(map) = parameter { Some(map) } else { None })
        .collect()
}

#[test]
fn a_resident_grid_runs_each_tile_block_on_a_card_of_any_size() {
    let program = PLAIN.compile(&native());
    assert_eq!(program.kernels[0].launch.grid, Grid::Resident { blocks: 1, least_waves: 1, parts: 4 });
    assemble(&program);
    // Whole waves, a last one in quarters, and an only one in quarters, which may take a block two turns.
    let launches =
        [([2, 2, 2], 3), ([3, 1, 2], 5), ([1, 2, 1], 4), ([1, 1, 2], 5), ([1, 1, 1], 9), ([3, 1, 1], 5)];
    for (grid, multiprocessors) in launches {
        assert_sums(&program, grid, [200, 100], multiprocessors, |row| if row < 300 { 128 } else { 0 });
    }
}

#[test]
fn uneven_work_is_right_in_pairs_and_alone() {
    let program = Matmul {
        steps: "%unit = constant <i32: 1> : tile<i32>\n%steps = andi %i, %unit : tile<i32>",
        ..PLAIN
    };
    let program = program.compile(&native().with_overrides("resident=1".parse().unwrap()));
    let spec = &program.kernels[0].launch;
    for (grid, blocks) in [([3, 2, 2], 1), ([3, 1, 2], 6)] {
        assert_eq!(spec.launch_grid(grid, 1), [blocks, 1, 1]);
        assert_sums(&program, grid, [512, 0], 1, |row| row / 128 % 2 * 64);
    }
}

#[test]
fn the_launcher_does_the_integer_arithmetic_of_a_view() {
    let compared = |how: &str| {
        format!("%is = cmpi {how} : tile<i32> -> tile<i1>\n%rows = select %is, %p, %q : tile<i1>, tile<i32>")
    };
    let cases: [(String, [i32; 2], u64); 16] = [
        ("%rows = subi %p, %q : tile<i32>".into(), [-3, -10], 7),
        ("%rows = muli %p, %q : tile<i32>".into(), [65537, 65536], 65536),
        ("%rows = divi %p, %q signed : tile<i32>".into(), [-7, -2], 3),
        ("%rows = divi %p, %q signed rounding<positive_inf> : tile<i32>".into(), [-7, -2], 4),
        ("%rows = divi %p, %q unsigned : tile<i32>".into(), [-1, 1 << 30], 3),
        ("%rows = remi %p, %q signed : tile<i32>".into(), [7, -4], 3),
        ("%rows = mini %p, %q unsigned : tile<i32>".into(), [-1, 5], 5),
        ("%rows = maxi %p, %q signed : tile<i32>".into(), [-1, 5], 5),
        ("%rows = shri %p, %q unsigned : tile<i32>".into(), [-1, 29], 7),
        ("%rows = shli %p, %q : tile<i32>".into(), [(1 << 30) + 3, 2], 12),
        ("%rows = xori %p, %q : tile<i32>".into(), [-1, -6], 5),
        (compared("less_than %p, %q, signed"), [9, -1], 1 << 31),
        (compared("less_than_or_equal %p, %q, unsigned"), [9, -1], 9),
        (compared("greater_than %p, %q, signed"), [9, -1], 9),
        (compared("equal %p, %q, signed"), [9, 4], 4),
        (
            "%byte = trunci %p : tile<i32> -> tile<i8>\n%wide = exti %byte signed : tile<i8> -> tile<i32>
             %rows = addi %wide, %q : tile<i32>"
                .into(),
            [0x1fe, 10],
            8,
        ),
    ];
    for (rows, [p, q], want) in cases {
        let view = format!(
            "{rows}\n%ahead = assume bounded<0, ?>, %p : tile<i32>
            %start = offset %a, %ahead : tile<ptr<f16>>, tile<i32> -> tile<ptr<f16>>"
        );
        let program =
            Matmul { view: &view, ..PLAIN }.compile(&native().with_overrides("quarters=0".parse().unwrap()));
        let fields = recipes(&program)[0].fields(&[1 << 40, 0, 0, p as u64, q as u64], 0);
        let address = (1u64 << 40).wrapping_add_signed(2 * i64::from(p)) & !15;
        assert_eq!((fields.address, fields.extents[1]), (address, want), "{rows}");
    }
}

#[test]
fn the_kernel_builds_a_map_that_integers_do_not_give() {
    let view =
        "%real = bitcast %p : tile<i32> -> tile<f32>\n%rows = ftoi %real signed : tile<f32> -> tile<i32>
                %start = reshape %a : tile<ptr<f16>> -> tile<ptr<f16>>";
    let program = Matmul { view, ..PLAIN }.compile(&native());
    assert!(program.ptx().contains("tensormap.replace") && !recipes(&program).is_empty());
    assert_sums(&program, [2, 1, 1], [150f32.to_bits().into(), 0], 2, |row| if row < 150 { 128 } else { 0 });
}

#[test]
fn an_empty_tensor_may_have_any_address_and_another_must_be_aligned() {
    let (program, [a, b, c]) = (PLAIN.compile(&native()), ADDRESSES);
    assert_eq!(product(&program, [1, 1, 1], &[0, b, c, 0, 0], 1).unwrap()[..128], [1.0; 128]);
    let error = product(&program, [1, 1, 1], &[a + 2, b, c, 8, 0], 1).unwrap_err();
    assert!(error.message().contains("misaligned"), "{error}");
}

#[test]
fn sliced_views_have_their_maps_in_a_workspace_and_claim_nothing() {
    let program = SLICED.compile(&native());
    let (spec, ptx) = (&program.kernels[0].launch, program.ptx());
    assert!(spec.workspace_bytes([1, 1, 1]) > 0 && !ptx.contains("atom."));
    assemble(&program);
    assert_sums(&program, [3, 2, 1], [260, 1024], 2, |row| if row < 260 { 128 } else { 0 });
}

#[test]
fn a_kernel_that_orders_itself_is_left_to_it() {
    let program = Matmul { end: "%waited = gdc_wait_tko -> token", ..SLICED }.compile(&native());
    let spec = &program.kernels[0].launch;
    // Its caller may let it overlap with a launch of itself.
    assert!(!spec.may_start_early && spec.workspace_bytes([1, 1, 1]) == 0);
    assert!(!program.ptx().contains("launch_dependents"));
}

#[test]
fn a_persistent_block_launches_dependents_only_for_all_its_tile_blocks() {
    for (end, is_early) in [
        ("%go = gdc_launch_dependents_tko -> token", true),
        ("%waited = gdc_wait_tko -> token\n%go = gdc_launch_dependents_tko token=%waited -> token", true),
        ("%go = gdc_launch_dependents_tko token=%stored -> token", false),
    ] {
        let program = Matmul { end, ..PLAIN }.compile(&native());
        let parts = if is_early { 4 } else { 1 };
        assert_eq!(
            program.kernels[0].launch.grid,
            Grid::Resident { blocks: 1, least_waves: 1, parts },
            "{end}"
        );
        assert_eq!(program.ptx().contains("launch_dependents"), is_early, "{end}");
        assert_sums(&program, [3, 1, 1], [512, 0], 2, |_| 128);
    }
}

#[test]
fn added_parameters_never_need_a_newer_driver() {
    for (more_parameters, maps, is_resident) in [(470, 1, true), (480, 0, true), (507, 0, false)] {
        let matmul = Matmul { more_parameters, ..PLAIN };
        let (new, old) = (native(), native().with_cuda_version(CudaVersion::new(12, 0)));
        let spec = matmul.compile(&new).kernels[0].launch.clone();
        assert!(spec.total_parameter_bytes() <= 4096 && (spec.grid != Grid::TileBlocks) == is_resident);
        assert_eq!(recipes(&matmul.compile(&new)).len(), maps);
        for options in [new, old] {
            assert_sums(&matmul.compile(&options), [1, 2, 1], [512, 0], 2, |_| 128);
        }
    }
}

#[test]
fn the_oldest_driver_gets_tma_except_for_sliced_views() {
    let options = native().with_cuda_version(CudaVersion::new(12, 0));
    for (matmul, has_cp_async) in [(PLAIN, false), (SLICED, true)] {
        let program = matmul.compile(&options);
        assert_eq!(program.ptx_version(), (8, 0));
        assert_eq!(program.ptx().contains("cp.async.mbarrier.arrive"), has_cp_async);
        assert!(program.ptx().contains("wgmma") && !recipes(&program).is_empty());
        assert_sums(&program, [2, 1, 1], [256, 0], 2, |_| 128);
    }
}

#[test]
fn a_map_that_the_driver_would_refuse_is_reported() {
    let mut program = PLAIN.compile(&native());
    let Some(Parameter::TensorMap(recipe)) = program.kernels[0].launch.parameters.last_mut() else {
        panic!()
    };
    recipe.box_extents[1] = Formula(vec![Step::Constant(512)]);
    let error = product(&program, [1, 1, 1], &ADDRESSES, 1).unwrap_err();
    assert!(
        error.message().contains("cannot be launched: a tensor map's box cannot have a side of 512"),
        "{error}"
    );
}

#[test]
fn what_comes_before_the_dependency_wait_is_reported() {
    let started_early = |body: fn(&mut Builder, Operand)| {
        let (mut b, [word]) = kernel(Arch::Sm90, 32, 0);
        b.kernel.launch.may_start_early = true;
        body(&mut b, word);
        run(&b.finish(), 1, &mut [bytes_of([0])])
    };
    fn copy(b: &mut Builder, word: Operand, read_only: bool) {
        let value = b.ld(Access { read_only, ..Access::GLOBAL }, 32, 1, word);
        let first = b.elect();
        b.sync_warp();
        b.st(first, Access::GLOBAL, 32, word, &value);
    }
    let in_order = started_early(|b, word| {
        b.wait_for_prerequisites();
        b.launch_dependents();
        copy(b, word, false);
    });
    assert_eq!(in_order.unwrap(), "");
    assert_reports(started_early(|b, word| copy(b, word, false)), "may still be using global memory");
    assert_reports(started_early(|b, _| b.launch_dependents()), "the next kernel could start");
    let read_only = started_early(|b, word| {
        b.wait_for_prerequisites();
        copy(b, word, true);
    });
    assert_reports(read_only, "may move a read-only load");
}
