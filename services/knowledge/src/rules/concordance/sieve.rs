//! Ways to remember text without keeping it.

use std::hash::{DefaultHasher, Hash, Hasher};

use afterword_kit::steps;

/// With ten bits for each member, this many let under 1% of strangers through.
const PROBES: u64 = 6;

/// Stands for a text. It is the same on every reading, so a decision does not depend on which one it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    pub(super) fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// A Bloom filter: a set that never forgets a member, and now and then takes a stranger for one.
pub(super) struct Sieve(Box<[u8]>);

impl Sieve {
    pub(super) fn new(bytes: usize) -> Self {
        Self(vec![0; bytes.max(8)].into())
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len()
    }

    pub(super) fn insert(&mut self, member: Fingerprint) {
        for (byte, bit) in places(member, self.bytes()) {
            self.0[byte] |= bit;
        }
    }

    pub(super) fn may_hold(&self, member: Fingerprint) -> bool {
        places(member, self.bytes()).all(|(byte, bit)| self.0[byte] & bit != 0)
    }
}

fn places(Fingerprint(hash): Fingerprint, bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    steps::take(1);
    (0..PROBES).map(move |probe| {
        let place = hash.wrapping_add(probe.wrapping_mul(hash.rotate_left(32)));
        ((place / 8 % bytes as u64) as usize, 1 << (place % 8))
    })
}
