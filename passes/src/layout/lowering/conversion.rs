//! How a tile gets from one layout to another.

use tegula_ir::{Op, Value};

use crate::layout::Layout;

/// More shuffles or selects than this cost more than a trip through shared memory.
const MAX_SHUFFLES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each thread has its new elements already, and picks them from its registers.
    Select,
    /// Lanes of one warp pass them to each other.
    Shuffle,
    SharedMemory,
}

impl Method {
    /// The cheapest that reaches.
    pub fn between(from: &Layout, to: &Layout) -> Method {
        let dealt_out = from.register_mask() & !to.register_mask();
        if from.covers(to) {
            Method::Select
        } else if from.warp_covers(to) && to.per_thread() << dealt_out.count_ones() <= MAX_SHUFFLES {
            Method::Shuffle
        } else {
            Method::SharedMemory
        }
    }
}

/// A move of a tile between threads.
#[derive(Clone, Copy, Debug)]
pub struct Conversion {
    /// The op that needs it.
    pub op: Op,
    pub value: Value,
    pub from: Layout,
    pub to: Layout,
    pub method: Method,
}

impl Conversion {
    /// `None` if no element changes threads.
    pub(super) fn new(op: Op, value: Value, from: Layout, to: Layout) -> Option<Conversion> {
        let method = Method::between(&from, &to);
        (method != Method::Select).then_some(Conversion { op, value, from, to, method })
    }
}
