//! Seeded random numbers for training. The same history must give the same model on any platform.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

/// A named algorithm, whose stream is fixed. That of `rand`'s `StdRng`, and its distributions, may change
/// between versions.
pub(super) struct Rng(Xoshiro256PlusPlus);

impl Default for Rng {
    fn default() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(0))
    }
}

impl Rng {
    /// From 0 up to, and not including, 1.
    pub fn uniform(&mut self) -> f64 {
        const BITS: u32 = f64::MANTISSA_DIGITS;
        (self.0.next_u64() >> (u64::BITS - BITS)) as f64 / (1u64 << BITS) as f64
    }

    /// Uniform, with a mean of 0 and a standard deviation of 1.
    pub fn standardised(&mut self) -> f32 {
        (12.0_f64.sqrt() * (self.uniform() - 0.5)) as f32
    }

    pub fn index_below(&mut self, count: usize) -> usize {
        (self.uniform() * count as f64) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_of_the_library_does_not_change_the_stream() {
        let mut rng = Rng::default();
        assert_eq!([(); 3].map(|()| rng.index_below(1_000_000)), [324_575, 382_239, 359_617]);
    }
}
