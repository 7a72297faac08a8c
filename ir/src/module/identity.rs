//! When two modules are the same.

use std::hash::{Hash, Hasher};

use super::{Module, Region, Value};
use crate::Type;

/// Feeds a hasher all that a module says, with values and types numbered in the order in which they are met.
struct Contents<'a, H> {
    m: &'a Module,
    state: &'a mut H,
    /// By value and by type: its number, from 1.
    values: Vec<u32>,
    types: Vec<u32>,
    counts: [u32; 2],
}

impl<H: Hasher> Contents<'_, H> {
    fn module(&mut self) {
        let m = self.m;
        (m.globals().len(), m.entries().len()).hash(self.state);
        for global in m.globals() {
            (&global.name, &global.value, global.alignment, global.constant, global.visibility)
                .hash(self.state);
            self.ty(global.ty);
        }
        for entry in m.entries() {
            (&entry.name, &entry.hints, entry.results.as_ref().map(Vec::len)).hash(self.state);
            entry.results.iter().flatten().for_each(|&ty| self.ty(ty));
            self.region(entry.body);
            m.args(entry.body).iter().for_each(|parameter| entry.divisors.get(parameter).hash(self.state));
            for op in m.walk(entry.body) {
                (m.kind(op).info().opcode, m.attrs(op)).hash(self.state);
                for (_, group) in m.groups(op) {
                    group.len().hash(self.state);
                    group.iter().for_each(|operand| self.values[operand.index()].hash(self.state));
                }
                self.define(m.results(op));
                m.regions(op).iter().for_each(|&region| self.region(region));
            }
        }
    }

    /// A region's ops follow in the walk, so their number tells where it ends.
    fn region(&mut self, region: Region) {
        self.m.ops(region).count().hash(self.state);
        self.define(self.m.args(region));
    }

    fn define(&mut self, values: &[Value]) {
        values.len().hash(self.state);
        for &value in values {
            self.counts[0] += 1;
            self.values[value.index()] = self.counts[0];
            self.ty(self.m.ty(value));
        }
    }

    fn ty(&mut self, ty: Type) {
        self.types[ty.index()].hash(self.state);
        if self.types[ty.index()] == 0 {
            self.counts[1] += 1;
            self.types[ty.index()] = self.counts[1];
            self.m.type_data(ty).hash(self.state);
        }
    }
}

/// Keeps all that it is fed.
#[derive(Default)]
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl Module {
    /// Bytes that two modules share exactly when they are equal, to key a cache with a hash of your choice. They may
    /// differ between releases and platforms.
    pub fn identity(&self) -> Vec<u8> {
        let mut transcript = Transcript::default();
        self.hash(&mut transcript);
        transcript.0
    }

    /// A number that equal modules share, and that unequal ones share only by rare chance or by design. It is the same
    /// in every run of one build.
    ///
    /// ```
    /// let parse = |name: &str| tegula_ir::parse(&format!("entry @k(%{name}: tile<f32>) {{\n negf %{name} : _ }}"));
    /// let (one, other) = (parse("x")?, parse("renamed")?);
    /// assert!(one == other && one.fingerprint() == other.fingerprint());
    /// # Ok::<(), tegula_ir::Diagnostic>(())
    /// ```
    pub fn fingerprint(&self) -> u128 {
        let identity = self.identity();
        let half = |salt: u8| {
            let mut hasher = std::hash::DefaultHasher::new();
            (salt, &identity).hash(&mut hasher);
            u128::from(hasher.finish())
        };
        half(0) << 64 | half(1)
    }
}

impl Hash for Module {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (values, types) = (vec![0; self.value_count()], vec![0; self.type_count()]);
        Contents { m: self, state, values, types, counts: [0; 2] }.module();
    }
}

/// Modules are equal when they have the same globals and entries, op for op. How they were made does not count, nor
/// do locations, the module's own name, or its producer.
impl PartialEq for Module {
    fn eq(&self, other: &Module) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Module {}
