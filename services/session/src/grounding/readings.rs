//! What a node has read of its live sessions, within one bound for them all. The least recently used makes way.

use std::sync::{Mutex, MutexGuard};

use afterword_kit::{Head, Locked};
use afterword_knowledge::rules::Concordance;
use hashlink::LinkedHashMap;

const MAX_BYTES: usize = 128 << 20;

pub(super) struct Reading {
    pub(super) concordance: Concordance,
    /// The session's when the reading began. It holds for as long as the session only extends this.
    pub(super) head: Head,
    /// The position of the last message read.
    pub(super) through: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Readings(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The latest last.
    readings: LinkedHashMap<String, Reading>,
    bytes: usize,
}

impl Readings {
    pub(super) fn take(&self, key: &str) -> Option<Reading> {
        let mut kept = self.lock();
        kept.readings.remove(key).inspect(|reading| kept.bytes -= reading.concordance.bytes())
    }

    pub(super) fn keep(&self, key: &str, reading: Reading) {
        let mut kept = self.lock();
        kept.bytes += reading.concordance.bytes();
        if let Some(other) = kept.readings.insert(key.to_owned(), reading) {
            kept.bytes -= other.concordance.bytes();
        }
        while kept.bytes > MAX_BYTES
            && let Some((_, oldest)) = kept.readings.pop_front()
        {
            kept.bytes -= oldest.concordance.bytes();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.locked()
    }
}

#[cfg(test)]
mod tests {
    use afterword_proto::v1::Attachment;

    use super::*;

    /// One that takes a third of the room.
    fn large() -> Reading {
        let file = Attachment { size: MAX_BYTES as u64 / 3 * 2, ..Attachment::default() };
        let concordance = Concordance::default().begin_file(&file).finish();
        Reading { concordance, head: Head::default(), through: None }
    }

    #[test]
    fn the_least_recently_used_reading_makes_way() {
        let readings = Readings::default();
        ["a", "b", "c", "a", "d"].into_iter().for_each(|key| readings.keep(key, large()));
        let kept = ["a", "b", "c", "d"].map(|key| readings.take(key).is_some());
        assert_eq!(kept, [true, false, true, true]);
    }
}
