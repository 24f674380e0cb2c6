//! Compactions. Each is a record beside the messages, so it changes no row and an undo can void it.

use afterword_kit::{RunId, timestamp};
use afterword_proto::{
    internal::v1::CompactionRecord,
    v1::{Compaction, HistoryCause},
};

use super::{Change, Ending, state::Active};
use crate::run::{self, Run};

impl Change {
    pub(crate) fn compact(&mut self, focus: String) -> RunId {
        let run = run::Compaction { life: self.new_life(), focus, report: String::new() };
        self.activate(Active::Compaction(run), String::new())
    }

    pub(super) fn end_compaction(&mut self, mut run: run::Compaction, ending: Ending) {
        let (state, error, made) = ending.split();
        run.report = match made.map(|made| made.compaction) {
            Some(Some(compaction)) => {
                self.add_compaction(compaction);
                "The earlier turns are now sent to the model as a summary."
            }
            Some(None) => "Nothing to compact: only the latest turn is being sent verbatim.",
            None => "Nothing was compacted.",
        }
        .to_owned();
        self.end(Run::Compaction(run), state, error);
    }

    /// From a compaction run, or from a turn that needed the room.
    pub(crate) fn add_compaction(&mut self, compaction: Compaction) {
        self.record_compaction(Compaction { created_at: Some(timestamp(self.now)), ..compaction });
        // The provider's cache is lost anyway.
        self.commit.refresh_knowledge = true;
        self.announce(HistoryCause::Compaction);
    }

    pub(super) fn record_compaction(&mut self, compaction: Compaction) {
        self.rewrite();
        let revision = self.state.session.head.revision.0;
        self.commit.compactions.push(CompactionRecord { revision, compaction: Some(compaction) });
    }
}
