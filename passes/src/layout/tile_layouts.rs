//! Layout lowering, for back ends of your own.

use tegula_ir::{Diagnostic, Entry, Module, Op, Value, Verified};

use super::Layout;
use super::lowering::{Constraints, Layouts, Placement, Signature, Storage, lower};
use crate::analysis::facts::Facts;
use crate::analysis::flow::source_map;
use crate::analysis::slice::Slice;

/// What a back end asks of layout lowering: the warps of a block, and the layouts that its instructions need.
///
/// Layouts spread from those, and then from memory accesses, which propose ones that coalesce, through elementwise ops,
/// shape ops and control flow. Where two meet, a [`Conversion`] is left. Which layouts are chosen may change.
///
/// ```
/// use tegula_passes::layout::Lowering;
///
/// let module = tegula_ir::parse(
///     "entry @k(%given: tile<ptr<f32>>) {
///        %p = assume div_by<16>, %given : tile<ptr<f32>>
///        %tensor = make_tensor_view %p, shape = [512], strides = [1] : tensor_view<512xf32, strides=[1]>
///        %tiles = make_partition_view %tensor : partition_view<tile=(512), tensor_view<512xf32, strides=[1]>>
///        %zero = constant <i32: 0> : tile<i32>
///        %x, %read = load_view_tko weak %tiles[%zero] : _, _ -> tile<512xf32>, token
///        %y = negf %x : tile<512xf32>
///        %written = store_view_tko weak %y, %tiles[%zero] : _, _, _ -> token
///      }",
/// )?
/// .verify()?;
/// let layouts = Lowering::new(4).run(&module, &module.entries()[0])?;
///
/// // Each of 128 threads has four neighbours, from the load to the store.
/// let negation = module.walk_all().find(|&op| module.kind(op) == tegula_ir::OpKind::NegF).unwrap();
/// let layout = layouts.of_tile(module.result(negation)).unwrap();
/// assert_eq!(layout.elements_of(1).collect::<Vec<_>>(), [4, 5, 6, 7]);
/// assert!(layouts.conversions().is_empty());
/// # Ok::<(), tegula_ir::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lowering {
    warps: u32,
    pins: Vec<(Value, Layout)>,
    instructions: Vec<Instruction>,
}

#[derive(Clone, Debug)]
struct Instruction {
    op: Op,
    operands: Vec<(Value, Layout)>,
    result: Layout,
}

impl Lowering {
    /// For blocks of this many warps of 32 threads: a power of two up to 32.
    pub fn new(warps: u32) -> Lowering {
        Lowering { warps, pins: Vec::new(), instructions: Vec::new() }
    }

    /// Keeps `tile` in `layout`. Of two pins on one tile, the first holds.
    #[must_use]
    pub fn with_pin(mut self, tile: Value, layout: Layout) -> Lowering {
        self.pins.push((tile, layout));
        self
    }

    /// Says that `op` takes these operands in these layouts and gives its result in `result`, as a matrix instruction
    /// does. Operands that are not named, and those of an MMA that is not, come in whichever layouts they have.
    #[must_use]
    pub fn with_instruction(mut self, op: Op, operands: &[(Value, Layout)], result: Layout) -> Lowering {
        self.instructions.push(Instruction { op, operands: operands.to_vec(), result });
        self
    }

    /// Lowers one entry of `module`. It fails if a layout does not fit its tile or the warps, or if a thread would hold
    /// more than [`MAX_ELEMENTS_PER_THREAD`](tegula_ir::limits::MAX_ELEMENTS_PER_THREAD) of a tile.
    pub fn run<'m>(&self, module: &'m Verified, entry: &Entry) -> Result<TileLayouts<'m>, Diagnostic> {
        module.check_runnable(entry)?;
        let facts = Facts::of(module, entry, true)?;
        let constraints = self.constraints(module, entry)?;
        let required = |tile| self.pins.iter().any(|pin| pin.0 == tile).then_some(Storage::Registers);
        let placement = Placement::new(&facts, Slice::of_effects(&facts, |_| false), required);
        let layouts = lower(&facts, &placement, &constraints)?;
        let conversions = layouts.conversions.iter().map(|moved| Conversion {
            op: moved.op,
            tile: moved.value,
            from: moved.from,
            to: moved.to,
        });
        Ok(TileLayouts { module, conversions: conversions.collect(), placement, layouts })
    }

    fn constraints(&self, m: &Module, entry: &Entry) -> Result<Constraints, Diagnostic> {
        let warps = self.warps;
        if !warps.is_power_of_two() || warps > 32 {
            return Err(
                m.entry_error(entry, format_args!("a block has 1, 2, 4, 8, 16 or 32 warps, not {warps}"))
            );
        }
        let fitting = |&(tile, layout): &(Value, Layout)| {
            if tile.index() >= m.value_count() || !m.is_tile(tile) {
                return Err(m.entry_error(
                    entry,
                    "a layout is given for something that is not a tile of this module",
                ));
            }
            let (elements, its_warps) = (layout.elements(), layout.warp_count());
            if (elements as usize, its_warps) != (m.element_count(tile), warps) {
                let ty = m.type_of(tile);
                let problem = format!(
                    "a layout of {elements} elements in {its_warps} warps is given for a {ty} in {warps}"
                );
                return Err(m.entry_error(entry, problem));
            }
            Ok((tile, layout))
        };
        let mut constraints = Constraints { warps, ..Constraints::default() };
        constraints.anchors.push(self.pins.iter().map(fitting).collect::<Result<_, _>>()?);
        for &Instruction { op, ref operands, result } in &self.instructions {
            if !m.walk(entry.body).any(|own| own == op) {
                return Err(
                    m.entry_error(entry, "an instruction is given for an op that is not in this entry")
                );
            }
            let (&[given], true) =
                (m.results(op), operands.iter().all(|(tile, _)| m.operands(op).contains(tile)))
            else {
                return Err(
                    m.error(op, "an instruction is for an op with one result, and names only its operands")
                );
            };
            let anchor = [(given, result)].iter().chain(operands).map(fitting).collect::<Result<_, _>>()?;
            constraints.anchors.push(anchor);
            constraints.signatures.insert(op, Signature { operands: operands[..].into(), result });
        }
        Ok(constraints)
    }
}

/// Where the tiles of one entry are, as [`Lowering::run`] finds.
pub struct TileLayouts<'m> {
    module: &'m Module,
    placement: Placement,
    layouts: Layouts,
    conversions: Vec<Conversion>,
}

impl TileLayouts<'_> {
    /// The layout in which `tile` is kept. It has none if it is [rematerialised](Self::is_rematerialised), or if no
    /// effect depends on it.
    pub fn of_tile(&self, tile: Value) -> Option<Layout> {
        self.layouts.tiles.get(&tile).copied()
    }

    /// Whether `tile` is kept nowhere, being as cheap as a constant, an `iota` or a broadcast. Each user works it out in
    /// the layout that it wants, from operands in the layouts that [`of_operand`](Self::of_operand) gives.
    pub fn is_rematerialised(&self, tile: Value) -> bool {
        self.placement.is_rematerialised(tile)
    }

    /// The layout in which a memory access moves its tile, or in which a reduction, a scan or an `extract` takes its own.
    pub fn of_op(&self, op: Op) -> Option<Layout> {
        self.layouts.working.get(&op).copied()
    }

    /// The layout in which an elementwise or shape op needs `operand`, to give its result in `result`.
    pub fn of_operand(&self, op: Op, operand: Value, result: &Layout) -> Option<Layout> {
        let m = self.module;
        let fits = |&given: &Value| m.is_tile(given) && m.element_count(given) == result.elements() as usize;
        let applies = m.operands(op).contains(&operand)
            && m.is_tile(operand)
            && m.results(op).first().is_some_and(fits);
        applies.then(|| source_map(m, op, operand))?.map(|map| result.map(&map))
    }

    /// Each move of a tile between threads, in the order of the ops. One that several ops need is listed for the first.
    /// Between any other two layouts of a tile, each thread only picks among its own elements.
    pub fn conversions(&self) -> &[Conversion] {
        &self.conversions
    }
}

impl std::fmt::Debug for TileLayouts<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TileLayouts").field("conversions", &self.conversions).finish_non_exhaustive()
    }
}

/// A move of a tile between threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversion {
    /// The op that needs it.
    pub op: Op,
    /// An operand of that op, or of one that it rematerialises; or else its result.
    pub tile: Value,
    /// The layout that the tile has.
    pub from: Layout,
    /// The layout that it is needed in.
    pub to: Layout,
}

impl Conversion {
    /// Whether elements leave their warp, so that shuffles cannot do it.
    pub fn crosses_warps(&self) -> bool {
        !self.from.warp_covers(&self.to)
    }
}
