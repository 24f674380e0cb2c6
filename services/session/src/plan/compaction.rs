//! Compactions. Each is a record beside the messages, so it changes no row and an undo can void it.

use afterword_kit::timestamp;
use afterword_proto::{
    internal::v1::{CompactionRecord, RunRecord},
    v1::{Compaction, HistoryCause, RunKind},
};

use super::{Change, Ending};

impl Change {
    pub(crate) fn compact(&mut self, focus: String) -> String {
        let run = RunRecord { focus, ..self.new_run(RunKind::Compaction) };
        let run_id = run.run_id.clone();
        self.activate(run, String::new());
        run_id
    }

    pub(super) fn end_compaction(&mut self, mut run: RunRecord, ending: Ending) {
        let (state, error, made) = ending.split();
        run.summary = match made.map(|made| made.compaction) {
            Some(Some(compaction)) => {
                self.add_compaction(compaction);
                "The earlier turns are now sent to the model as a summary."
            }
            Some(None) => "Nothing to compact: only the latest turn is being sent verbatim.",
            None => "Nothing was compacted.",
        }
        .to_owned();
        self.end(run, state, error);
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
        let revision = self.state.head.revision.0;
        self.commit.compactions.push(CompactionRecord { revision, compaction: Some(compaction) });
    }
}
