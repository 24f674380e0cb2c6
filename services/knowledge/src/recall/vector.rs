//! An embedding in a byte for each dimension, which moves a cosine by about a thousandth.

/// Of length 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    /// What 1 among the values stands for.
    scale: f32,
    values: Box<[i8]>,
}

impl Vector {
    #[expect(clippy::cast_possible_truncation, reason = "each value is scaled to fit")]
    pub fn new(exact: &[f32]) -> Self {
        let scale =
            exact.iter().fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs())) / 127.0;
        Self { scale, values: exact.iter().map(|value| (value / scale).round() as i8).collect() }
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (scale, values) = bytes.split_first_chunk()?;
        Some(Self {
            scale: f32::from_le_bytes(*scale),
            values: values.iter().map(|byte| byte.cast_signed()).collect(),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let values = self.values.iter().map(|value| value.cast_unsigned());
        self.scale.to_le_bytes().into_iter().chain(values).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.values.len()
    }

    pub(super) fn cosine(&self, other: &Self) -> f32 {
        let dot = |a: &[i8], b: &[i8]| -> i32 {
            a.iter().zip(b).map(|(a, b)| i32::from(*a) * i32::from(*b)).sum()
        };
        // In blocks of a known length, it compiles to vector instructions that are over twice as fast.
        let ((own, own_rest), (others, others_rest)) =
            (self.values.as_chunks::<32>(), other.values.as_chunks::<32>());
        let blocks: i32 = own.iter().zip(others).map(|(a, b)| dot(a, b)).sum();
        (blocks + dot(own_rest, others_rest)) as f32 * self.scale * other.scale
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_stored_vector_keeps_its_cosines(pair in vec(vec(-1.0..1.0_f32, 400), 2)) {
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let [a, b] = [&pair[0], &pair[1]].map(|v| Vec::from_iter(v.iter().map(|x| x / dot(v, v).sqrt())));
            let stored = Vector::from_bytes(&Vector::new(&a).to_bytes()).unwrap();
            prop_assert!((stored.cosine(&Vector::new(&b)) - dot(&a, &b)).abs() < 0.002);
        }
    }
}
