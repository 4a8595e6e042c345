//! Fractions that compare exactly, however large their terms.

use std::cmp::Ordering;

/// A fraction that is not negative.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    above: u128,
    below: u128,
}

impl Ratio {
    /// Nothing.
    pub const ZERO: Self = Self { above: 0, below: 1 };

    /// A negative `above` counts as 0, and a `below` that is not positive as 1.
    pub(super) fn new(above: i128, below: i128) -> Self {
        Self { above: above.max(0).unsigned_abs(), below: below.max(1).unsigned_abs() }
    }
}

impl Ord for Ratio {
    /// Where cross products would overflow, the whole parts decide, and then the inverses of what is left.
    fn cmp(&self, other: &Self) -> Ordering {
        if let Some((left, right)) = self.above.checked_mul(other.below).zip(other.above.checked_mul(self.below)) {
            return left.cmp(&right);
        }
        let [left, right] = [self, other].map(|it| Self { above: it.below, below: it.above % it.below });
        let rests =
            || if left.below == 0 || right.below == 0 { left.below.cmp(&right.below) } else { right.cmp(&left) };
        (self.above / self.below).cmp(&(other.above / other.below)).then_with(rests)
    }
}

impl PartialOrd for Ratio {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn scaling_both_terms_changes_no_comparison() {
        let mut rng = SmallRng::seed_from_u64(1);
        for _ in 0..10_000 {
            let [a, b, c, d] = [0, 1, 0, 1].map(|least| rng.random_range(least..40_i128));
            let [left, right] = [(); 2].map(|()| rng.random_range(1..1_i128 << 120));
            let scaled = Ratio::new(a * left, b * left).cmp(&Ratio::new(c * right, d * right));
            assert_eq!(scaled, (a * d).cmp(&(c * b)), "{a}/{b} and {c}/{d}");
        }
    }

    #[test]
    fn tells_apart_what_a_float_cannot() {
        let large = 1_i128 << 100;
        assert!(Ratio::new(large - 1, large) < Ratio::new(large, large + 1));
    }
}
