//! A turn's life: admitted, started, given messages, and ended with nothing left dangling.

use std::{mem::take, sync::Arc};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{MessageRecord, NewMessage, RunRecord, event_record::Kind as Event},
    v1::{Part, Role, RunError, RunKind, RunState, ToolResult, Visibility, WhenBusy, part::Kind},
};

use super::{Change, state};
use crate::route::session_busy;

/// After this long no provider's cache is warm, so the prompt may take in what was learned meanwhile.
const KNOWLEDGE_REFRESH_MICROS: i64 = 3600 * 1_000_000;

pub(crate) enum Ending {
    Completed(NewMessage),
    Failed(RunError),
    Cancelled,
    Interrupted,
}

impl Change {
    /// Queues a prompt, which starts in this same change if the session is idle.
    pub(crate) fn submit(
        &mut self,
        text: String,
        when_busy: WhenBusy,
        max_queued: usize,
    ) -> Result<String> {
        let busy = self.state.is_busy();
        match when_busy {
            WhenBusy::Reject if busy => return Err(session_busy()),
            WhenBusy::Reject | WhenBusy::Queue | WhenBusy::Unspecified => {}
        }
        if busy && self.state.queue.len() >= max_queued {
            let advice = "wait for a turn to end, or cancel a queued one";
            let message = format!("the session has {max_queued} prompts waiting; {advice}");
            return Err(Error::new(Reason::QueueFull, message));
        }
        let run = RunRecord { prompt: vec![Part::text(text)], ..self.new_run(RunKind::Turn) };
        if busy {
            self.emit(Event::RunQueued(state::queued(&run)));
            self.save(&run);
        }
        let run_id = run.run_id.clone();
        self.state.queue.push_back(Arc::new(run));
        Ok(run_id)
    }

    pub(super) fn start_turn(&mut self, mut run: RunRecord) {
        let detail = &mut self.state.detail;
        let is_cold = |last: i64| self.now.saturating_sub(last) > KNOWLEDGE_REFRESH_MICROS;
        self.refresh_knowledge |= detail.last_message_at.is_none_or(is_cold);
        detail.turn_id.clone_from(&run.run_id);
        detail.turn_ordinal += 1;
        detail.activity.get_or_insert_default().turn_preview = state::prompt_preview(&run.prompt);

        let prompt = take(&mut run.prompt);
        self.start_attempt(&mut run);
        self.say(Role::User, prompt, false);
        self.state.turn = Some(run);
    }

    /// Stores the running turn's draft, so that a crash keeps what the user has seen.
    pub(crate) fn checkpoint(&mut self) {
        if let Some(turn) = &self.state.turn {
            self.runs.insert(turn.number, turn.clone());
        }
    }

    /// A finished message in mid-turn. It replaces the draft.
    pub(crate) fn add_step(&mut self, message: NewMessage) {
        let Some(turn) = &mut self.state.turn else { return };
        turn.draft_text.clear();
        turn.draft_reasoning.clear();
        for part in &message.parts {
            match &part.kind {
                Some(Kind::ToolCall(call)) => turn.open_call_ids.push(call.call_id.clone()),
                Some(Kind::ToolResult(result)) => {
                    turn.open_call_ids.retain(|id| *id != result.call_id)
                }
                _ => {}
            }
        }
        // A worker speaks for the agent and its tools, and never for the user.
        let role = if message.role() == Role::Tool { Role::Tool } else { Role::Assistant };
        self.say(role, message.parts, false);
        self.checkpoint();
    }

    /// Ends the running turn, if there is one. Text that has streamed is kept, and open calls are closed.
    pub(crate) fn end_turn(&mut self, ending: Ending) {
        let Some(mut run) = self.state.turn.take() else { return };
        for call_id in take(&mut run.open_call_ids) {
            self.say(
                Role::Tool,
                vec![Kind::ToolResult(ToolResult::unknown(call_id)).into()],
                false,
            );
        }
        let draft = [
            Some(take(&mut run.draft_reasoning))
                .filter(|text| !text.is_empty())
                .map(Kind::Reasoning),
            Some(take(&mut run.draft_text)).filter(|text| !text.is_empty()).map(Kind::Text),
        ];
        let draft: Vec<Part> = draft.into_iter().flatten().map(Part::from).collect();

        let (state, error, parts) = match ending {
            Ending::Completed(reply) => (RunState::Completed, None, reply.parts),
            Ending::Failed(error) => (RunState::Failed, Some(error), draft),
            Ending::Cancelled => (RunState::Cancelled, None, draft),
            Ending::Interrupted => (RunState::Interrupted, None, draft),
        };
        let completed = state == RunState::Completed;
        if completed || !parts.is_empty() {
            run.reply_position = Some(self.say(Role::Assistant, parts, !completed));
        }
        self.end(run, state, error);
    }

    /// The prompt stays on the run, and never enters the transcript.
    pub(super) fn cancel_queued(&mut self, run_id: &str) {
        let place = self.state.queue.iter().position(|run| run.run_id == run_id);
        if let Some(run) = place.and_then(|place| self.state.queue.remove(place)) {
            self.end(Arc::unwrap_or_clone(run), RunState::Cancelled, None);
        }
    }

    /// Adds a message to the newest turn.
    fn say(&mut self, role: Role, parts: Vec<Part>, interrupted: bool) -> u64 {
        let position = self.append(MessageRecord {
            role: role.into(),
            parts,
            turn_id: self.state.detail.turn_id.clone(),
            turn_ordinal: self.state.detail.turn_ordinal,
            visibility: Visibility::Normal.into(),
            interrupted,
            created_at: self.now,
            ..MessageRecord::default()
        });
        self.emit(Event::MessageAdded(position));
        position
    }
}
