//! The tensor maps that a kernel builds. Accesses with the same tensor and box share one.

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind};

use super::choice::Choices;
use super::copies::TensorMap;
use super::pipelines::Pipelines;
use super::request::Request;
use super::tma_stores::TmaStore;

#[derive(Default)]
pub struct TensorMaps {
    pub maps: Vec<TensorMap>,
    /// Which of them each access by TMA uses.
    pub numbers: FxHashMap<Op, usize>,
}

pub fn collect(r: &Request, pipelines: &Pipelines, stores: &Choices<TmaStore>) -> TensorMaps {
    let loads =
        r.all(OpKind::LoadView).filter_map(|op| Some((op, pipelines.buffers.get(&op)?.map.as_ref()?)));
    let stores = r.ops().filter_map(|op| Some((op, &stores.get(op)?.map)));
    let (mut all, mut known) = (TensorMaps::default(), FxHashMap::default());
    for (op, map) in loads.chain(stores) {
        let number = *known.entry(map).or_insert_with(|| {
            all.maps.push(map.clone());
            all.maps.len() - 1
        });
        all.numbers.insert(op, number);
    }
    all
}
