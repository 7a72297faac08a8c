//! A kernel's tensor maps, and who builds them. Accesses with the same tensor and box share one.
//!
//! Most follow from the parameters. A native launcher gives those, and otherwise they are built as the kernel starts.
//! The producer builds the rest, such as those of views that are sliced at run time, on its way to their loads.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind};
use tegula_passes::analysis::flow::{ancestor_in, loop_depth};

use super::attempt::Setback;
use super::choice::Choices;
use super::copies::{TensorMap, needs_late_map};
use super::parameters::room_for_maps;
use super::pipelines::Pipelines;
use super::recipes;
use super::request::Request;
use super::short_maps;
use super::staging::Staging;
use super::tma_stores::TmaStore;
use crate::launch::{MapDataType, TensorMapRecipe};

#[derive(Default)]
pub struct TensorMaps {
    /// Those that the launcher gives.
    pub given: Vec<(TensorMap, TensorMapRecipe)>,
    /// Those that the kernel builds.
    pub maps: Vec<TensorMap>,
    /// Which one each access by TMA uses.
    pub numbers: FxHashMap<Op, MapNumber>,
    /// The [short map](super::short_maps) that some loads also have.
    pub short: FxHashMap<Op, MapNumber>,
    pub late: Vec<LateMaps>,
    /// For each late map, one that loads zeros. TMA faults on a box that is wholly outside its tensor if the tensor's
    /// first element is unmapped, as that of a slice may be.
    stand_ins: FxHashMap<usize, usize>,
}

#[derive(Clone, Copy)]
pub enum MapNumber {
    Given(usize),
    Built(usize),
}

/// Maps that the producer builds together.
pub struct LateMaps {
    pub before: Op,
    pub maps: Vec<usize>,
}

impl TensorMap {
    pub fn element(&self) -> MapDataType {
        match self.element_bytes {
            _ if let Some(element) = self.combined_as => element,
            _ if self.rounds_to_tf32 => MapDataType::TF32,
            1 => MapDataType::U8,
            2 => MapDataType::U16,
            4 => MapDataType::U32,
            _ => MapDataType::U64,
        }
    }
}

impl TensorMaps {
    pub fn of(&self, op: Op) -> &TensorMap {
        match self.numbers[&op] {
            MapNumber::Given(number) => &self.given[number].0,
            MapNumber::Built(number) => &self.maps[number],
        }
    }

    /// The stand-in for the map of `op`, if that is a late one.
    pub fn stand_in(&self, op: Op) -> Option<MapNumber> {
        let MapNumber::Built(map) = self.numbers.get(&op)? else { return None };
        self.stand_ins.get(map).copied().map(MapNumber::Built)
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// Which of [`Self::late`] has this map.
    pub fn late_set(&self, map: usize) -> Option<usize> {
        self.late.iter().position(|late| late.maps.contains(&map))
    }

    pub fn has_early(&self) -> bool {
        (0..self.maps.len()).any(|map| self.late_set(map).is_none())
    }

    /// The room that they take in global memory. A late map is rebuilt beside the copy that loads may still read.
    pub fn copies(&self) -> usize {
        self.maps.len() << usize::from(!self.late.is_empty())
    }

    /// Late maps take a microsecond to build. That is too long for a block that does it once, for its one tile block,
    /// unless the time `is_hidden` or `cp.async` cannot do the work.
    pub fn check_late(&self, r: &Request, staging: &Staging, is_hidden: bool) -> Result<(), Setback> {
        if !self.maps.is_empty() && !r.target.builds_tensor_maps() {
            let reason = "only the kernel could build its tensor map, and that needs CUDA 12.7".into();
            return Err(if self.late.is_empty() {
                Setback::Pipeline(reason)
            } else {
                Setback::LateMaps(reason)
            });
        }
        let mut loads = staging.loads.taken().filter(|(op, _)| needs_late_map(r, *op));
        let is_wasted = !is_hidden
            && !self.late.is_empty()
            && self.late.iter().all(|late| loop_depth(r.m, late.before) == 0)
            && staging.transpositions.taken().next().is_none()
            && loads.all(|(_, load)| load.copy.cp_async.is_taken() && !load.rounds_to_tf32);
        let reason = "each block would wait for a map of its own, with none beside it to fill the time";
        if is_wasted { Err(Setback::LateMaps(reason.into())) } else { Ok(()) }
    }

    fn build_late(&mut self, r: &Request, map: usize, loads: &[Op]) {
        let (m, before) = (r.m, first_need(r, loads));
        let is_known = |op: Op| {
            self.maps[map]
                .values()
                .filter_map(|value| m.def_op(value))
                .all(|def| r.position(def) < r.position(op))
        };
        let can_join = |late: &LateMaps| {
            m.parent(late.before) == m.parent(before)
                && r.position(late.before) <= r.position(before)
                && is_known(late.before)
        };
        let set =
            self.late.iter().position(|late| late.before == before || can_join(late)).unwrap_or_else(|| {
                self.late.push(LateMaps { before, maps: Vec::new() });
                self.late.len() - 1
            });
        // A box that is wholly outside goes to the stand-in of the load's whole map.
        if self.maps[map].is_short {
            return self.late[set].maps.push(map);
        }
        let (zeros, late) = (self.maps[map].of_zeros(), &mut self.late[set]);
        let stand_in =
            late.maps.iter().copied().find(|&other| self.maps[other] == zeros).unwrap_or_else(|| {
                late.maps.push(self.maps.len());
                self.maps.push(zeros);
                self.maps.len() - 1
            });
        late.maps.push(map);
        self.stand_ins.insert(map, stand_in);
    }
}

/// The latest op outside the innermost loops that comes before all of `loads`, which are in order.
fn first_need(r: &Request, loads: &[Op]) -> Op {
    let (m, first) = (r.m, loads[0]);
    let dominates = |&op: &Op| loads.iter().all(|&load| ancestor_in(m, load, m.parent(op)).is_some());
    let op = std::iter::once(first).chain(m.ancestors(first)).find(dominates).unwrap_or(first);
    r.innermost_loop(op).unwrap_or(op)
}

/// Gives equal maps one number.
struct Collector<'a> {
    r: &'a Request<'a>,
    all: TensorMaps,
    known: FxHashMap<TensorMap, MapNumber>,
    /// The loads of each late map.
    late: BTreeMap<usize, Vec<Op>>,
    /// How many the launcher can give.
    room: usize,
}

impl Collector<'_> {
    fn add(&mut self, op: Op, map: TensorMap) -> MapNumber {
        let (all, is_late) = (&mut self.all, needs_late_map(self.r, op));
        let number = *self.known.entry(map).or_insert_with_key(|map| {
            let may_be_given = !is_late && all.given.len() < self.room;
            if let Some(recipe) = may_be_given.then(|| recipes::of(self.r, map)).flatten() {
                all.given.push((map.clone(), recipe));
                return MapNumber::Given(all.given.len() - 1);
            }
            all.maps.push(map.clone());
            MapNumber::Built(all.maps.len() - 1)
        });
        if let (MapNumber::Built(number), true) = (number, is_late) {
            self.late.entry(number).or_default().push(op);
        }
        number
    }

    fn add_short(&mut self, load: Op, map: TensorMap) {
        // A kernel that is given its maps should not have to build one for this.
        if matches!(self.all.numbers[&load], MapNumber::Built(_)) || self.all.given.len() < self.room {
            let number = self.add(load, map);
            self.all.short.insert(load, number);
        }
    }
}

pub fn collect(
    r: &Request,
    pipelines: &Pipelines,
    stores: &Choices<TmaStore>,
    has_producer: bool,
) -> TensorMaps {
    let loads =
        || r.all(OpKind::LoadView).filter_map(|op| Some((op, pipelines.buffers.get(&op)?.map.as_ref()?)));
    let stores = r.ops().filter_map(|op| Some((op, &stores.get(op)?.map)));
    let (all, known, late) = Default::default();
    let room = room_for_maps(r).filter(|_| r.target.is_native()).unwrap_or(0);
    let mut collector = Collector { r, all, known, late, room };
    for (op, map) in loads().chain(stores) {
        let number = collector.add(op, map.clone());
        collector.all.numbers.insert(op, number);
    }
    for (load, map) in loads().filter(|_| has_producer) {
        short_maps::choose(r, pipelines, load, map)
            .into_iter()
            .for_each(|map| collector.add_short(load, map));
    }
    let Collector { mut all, late, .. } = collector;
    late.into_iter().for_each(|(map, loads)| all.build_late(r, map, &loads));
    all
}
