//! The source of every choice.

/// Reads choices from a recipe, a byte each. Zero is the simplest choice, and all that follows the recipe's end.
pub(crate) struct Dice<'a> {
    recipe: &'a [u8],
    used: usize,
}

impl<'a> Dice<'a> {
    pub(crate) fn new(recipe: &'a [u8]) -> Dice<'a> {
        Dice { recipe, used: 0 }
    }

    /// The part of the recipe that has been read.
    pub(crate) fn used(&self) -> &'a [u8] {
        &self.recipe[..self.used.min(self.recipe.len())]
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.used += 1;
        usize::from(self.recipe.get(self.used - 1).copied().unwrap_or(0)) % bound
    }

    pub(crate) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// A permutation of `0..length`.
    pub(crate) fn order(&mut self, length: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..length).collect();
        (1..length).for_each(|last| order.swap(last, last - self.below(last + 1)));
        order
    }
}

/// A fast generator of bulk data (SplitMix64).
pub(crate) struct Noise(pub u64);

impl Noise {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}
