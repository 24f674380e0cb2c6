//! What a worker's reviews have shown of whether a model drives tools. Without it, a review only asks more.

use std::sync::atomic::{AtomicI8, Ordering::Relaxed};

/// Three windows with a proposal make a model trusted, and two that it slept through rule it out.
const TRUSTED: i8 = 3;
const RULED_OUT: i8 = -4;

#[derive(Default)]
pub(crate) struct Aptitude(AtomicI8);

impl Aptitude {
    /// Its silence means that there is nothing to save.
    pub(crate) fn is_trusted(&self) -> bool {
        self.0.load(Relaxed) >= TRUSTED
    }

    pub(crate) fn is_ruled_out(&self) -> bool {
        self.0.load(Relaxed) <= RULED_OUT
    }

    /// It has called a tool with a real quote.
    pub(crate) fn took_part(&self) {
        self.add(1);
    }

    /// It called none where there was something to save.
    pub(crate) fn missed(&self) {
        self.add(-2);
    }

    fn add(&self, points: i8) {
        self.0.update(Relaxed, Relaxed, |score| (score + points).clamp(RULED_OUT, TRUSTED));
    }
}
