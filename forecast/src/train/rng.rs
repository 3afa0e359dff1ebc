//! Seeded random numbers for training. The same history must give the same model on any platform.

/// SplitMix64.
#[derive(Default)]
pub(super) struct Rng(u64);

impl Rng {
    /// From 0 up to, and not including, 1.
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform, with a mean of 0 and a standard deviation of 1.
    pub fn standardised(&mut self) -> f32 {
        (12.0_f64.sqrt() * (self.uniform() - 0.5)) as f32
    }

    pub fn index_below(&mut self, count: usize) -> usize {
        (self.uniform() * count as f64) as usize
    }
}
