//! Side runs, automatic titles among them. They go on beside any turn, and add no message.

use std::sync::Arc;

use afterword_kit::{Error, Reason, Result, text::preview};
use afterword_proto::{
    internal::v1::RunRecord,
    v1::{Part, RunKind},
};

use super::{Change, Ending};

const MAX_SIDE_RUNS: usize = 8;
const TITLE_CHARS: usize = 80;

impl Change {
    pub(crate) fn start_side_run(&mut self, kind: RunKind, text: String) -> Result<String> {
        if self.state.side.len() >= MAX_SIDE_RUNS {
            let message = format!(
                "the session has {MAX_SIDE_RUNS} side runs; wait for one to end, or cancel it"
            );
            return Err(Error::new(Reason::QueueFull, message));
        }
        let mut run = RunRecord { prompt: vec![Part::text(text)], ..self.new_run(kind) };
        self.start_attempt(&mut run);
        let run_id = run.run_id.clone();
        self.state.side.push(Arc::new(run));
        Ok(run_id)
    }

    /// Asks for a title, once, as a turn completes.
    pub(crate) fn request_title(&mut self) {
        let prompt = self.state.detail.activity.clone().unwrap_or_default().turn_preview;
        let exchange = format!("user: {prompt}\nassistant: {}", self.state.standing.preview);
        if !self.state.detail.titled && self.start_side_run(RunKind::Title, exchange).is_ok() {
            self.state.detail.titled = true;
        }
    }

    pub(crate) fn end_side_run(&mut self, run_id: &str, ending: Ending) {
        let Some(place) = self.state.side.iter().position(|run| run.run_id == run_id) else {
            return;
        };
        let mut run = Arc::unwrap_or_clone(self.state.side.remove(place));
        let (state, error, made) = ending.split();
        run.summary =
            Part::joined_text(&made.and_then(|made| made.reply).unwrap_or_default().parts);
        if run.kind() == RunKind::Title {
            self.take_title(&run.summary);
        }
        self.end(run, state, error);
    }

    /// A title that the user set meanwhile stays. If the model gave none, the next turn asks again.
    fn take_title(&mut self, answer: &str) {
        if !self.state.detail.title.is_empty() {
            return;
        }
        let line = answer
            .lines()
            .map(|line| line.trim_matches([' ', '"', '*', '#', '.']))
            .find(|l| !l.is_empty());
        self.state.detail.titled = false;
        self.update(line.map(|line| preview(line, TITLE_CHARS)), None, None);
    }
}
