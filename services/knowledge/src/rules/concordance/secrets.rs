//! The secrets that a conversation gives, kept so that they can be recognised and not read.

use std::collections::{BTreeSet, HashSet};

use afterword_kit::steps;

use super::sieve::Fingerprint;
use crate::rules::secret::secrets;

/// A longer secret is known by its beginning.
const MAX_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Secrets {
    known: HashSet<Fingerprint>,
    lengths: BTreeSet<usize>,
}

impl Secrets {
    pub(super) fn gather(&mut self, text: &str) {
        for secret in secrets(text).map(str::to_lowercase) {
            let beginning = &secret.as_bytes()[..secret.len().min(MAX_BYTES)];
            self.known.insert(Fingerprint::of(beginning));
            self.lengths.insert(beginning.len());
        }
    }

    /// Anywhere, also inside a word, and in any case.
    pub(super) fn any_in(&self, text: &str) -> bool {
        let text = steps::over(text).to_lowercase();
        let stretches = self.lengths.iter().flat_map(|length| text.as_bytes().windows(*length));
        stretches
            .inspect(|_| steps::take(1))
            .any(|stretch| self.known.contains(&Fingerprint::of(stretch)))
    }

    pub(super) fn bytes(&self) -> usize {
        self.known.capacity() * size_of::<Fingerprint>()
    }
}
