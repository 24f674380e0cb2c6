//! Side runs, automatic titles and checks among them. They go on beside any turn, and add no message.

use std::sync::Arc;

use afterword_kit::{Error, Reason, Result, RunId, text::preview};
use afterword_proto::{
    internal::v1::KnowledgeChange,
    v1::{Part, RunState},
};

use super::{Change, Ending};
use crate::run::{Run, SideKind, SideRun};

const MAX_SIDE_RUNS: usize = 8;
const TITLE_CHARS: usize = 80;

impl Change {
    pub(crate) fn start_side_run(&mut self, kind: SideKind, prompt: String) -> Result<RunId> {
        if self.state.side.len() >= MAX_SIDE_RUNS {
            let message = format!(
                "the session has {MAX_SIDE_RUNS} side runs; wait for one to end, or cancel it"
            );
            return Err(Error::new(Reason::QueueFull, message));
        }
        let mut run = SideRun { life: self.new_life(), kind, prompt, answer: String::new() };
        let run_id = self.start_attempt(&mut run.life, kind.into());
        self.save(Run::Side(run.clone()));
        self.state.side.push(Arc::new(run));
        Ok(run_id)
    }

    /// Asks for a title, once, as a turn completes.
    pub(crate) fn request_title(&mut self) {
        let prompt = &self.state.session.activity.turn_preview;
        let exchange =
            format!("user: {prompt}\nassistant: {}", self.state.session.standing.preview);
        if !self.state.session.titled && self.start_side_run(SideKind::Title, exchange).is_ok() {
            self.state.session.titled = true;
        }
    }

    /// Asks for a second opinion on what turns have left unchecked.
    pub(super) fn check_if_owed(&mut self) {
        if self.state.session.owes_check
            && !self.state.check_rests
            && !self.state.is_checking()
            && !self.commit.erase
        {
            self.state.session.owes_check =
                self.start_side_run(SideKind::Check, String::new()).is_err();
        }
    }

    /// What a check has made of one edit.
    pub(crate) fn settle(&mut self, change: KnowledgeChange) {
        self.commit.knowledge = Some(change);
    }

    pub(crate) fn end_side_run(&mut self, run_id: &RunId, ending: Ending) {
        let Some(place) = self.state.side.iter().position(|run| run.life.id == *run_id) else {
            return;
        };
        let mut run = Arc::unwrap_or_clone(self.state.side.remove(place));
        let (state, error, made) = ending.split();
        if let Some(reply) = made.and_then(|made| made.reply) {
            run.answer = Part::joined_text(&reply.parts);
        }
        if run.kind == SideKind::Title {
            self.take_title(&run.answer);
        }
        if run.kind == SideKind::Check && state != RunState::Completed {
            self.state.session.owes_check = true;
            self.state.check_rests = state != RunState::Interrupted;
        }
        self.end(Run::Side(run), state, error);
    }

    /// A title that the user set meanwhile stays. If the model gave none, the next turn asks again.
    fn take_title(&mut self, answer: &str) {
        if !self.state.session.title.is_empty() {
            return;
        }
        let line = answer
            .lines()
            .map(|line| line.trim_matches([' ', '"', '*', '#', '.']))
            .find(|l| !l.is_empty());
        self.state.session.titled = false;
        self.update(line.map(|line| preview(line, TITLE_CHARS)), None, None);
    }
}
