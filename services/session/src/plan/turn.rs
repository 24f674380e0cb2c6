//! A turn's life: admitted, started, given messages, and ended with nothing left dangling.

use std::{mem::take, sync::Arc};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{MessageRecord, NewMessage, RunRecord, event_record::Kind as Event},
    v1::{Part, Role, RunKind, RunState, ToolResult, Visibility, WhenBusy, part::Kind},
};

use super::{Change, Ending, state};
use crate::route::session_busy;

/// After this long no provider's cache is warm, so the prompt may take in what was learned meanwhile.
const KNOWLEDGE_REFRESH_MICROS: i64 = 3600 * 1_000_000;

const NOT_APPROVED: &str = "Not run: the turn ended, and the user had not approved this call.";

impl Change {
    pub(crate) fn submit(
        &mut self,
        mut prompt: Vec<Part>,
        when_busy: WhenBusy,
        moa: bool,
        max_queued: usize,
    ) -> Result<String> {
        self.keep_attachments(&mut prompt);
        let run = RunRecord { prompt, moa, ..self.new_run(RunKind::Turn) };
        let run_id = run.run_id.clone();
        match when_busy {
            _ if !self.state.is_busy() => self.start_turn(run),
            WhenBusy::Reject => return Err(session_busy()),
            WhenBusy::Interrupt => {
                self.end_active(Ending::Interrupted);
                self.start_turn(run);
            }
            _ if self.state.queue.len() + self.state.steered.len() >= max_queued => {
                let advice = "wait for a turn to end, or cancel a queued one";
                let message = format!("the session has {max_queued} prompts waiting; {advice}");
                return Err(Error::new(Reason::QueueFull, message));
            }
            WhenBusy::Queue | WhenBusy::Steer | WhenBusy::Unspecified => {
                let run = RunRecord { steers: when_busy == WhenBusy::Steer, ..run };
                self.emit(Event::RunQueued(state::queued(&run)));
                self.save(&run);
                self.state.enqueue(run);
            }
        }
        Ok(run_id)
    }

    pub(super) fn start_turn(&mut self, mut run: RunRecord) {
        let is_cold = |last: i64| self.now.saturating_sub(last) > KNOWLEDGE_REFRESH_MICROS;
        self.commit.refresh_knowledge |= self.state.detail.last_message_at.is_none_or(is_cold);
        self.state.marks().turns += 1;
        let standing = &mut self.state.standing;
        standing.turn_id.clone_from(&run.run_id);
        standing.turn_ordinal = standing.turn_ordinal.saturating_add(1);

        let prompt = take(&mut run.prompt);
        self.activate(run, state::preview_of(&prompt));
        self.say(said(Role::User, prompt));
    }

    /// Stores the running turn's draft, so that a crash keeps what the user has seen.
    pub(crate) fn checkpoint(&mut self) {
        if let Some(turn) = &self.state.active {
            self.runs.insert(turn.number, turn.clone());
        }
    }

    /// A finished message in mid-turn. It replaces the draft.
    pub(crate) fn add_step(&mut self, mut message: NewMessage) {
        let Some(turn) = self.state.turn_mut() else { return };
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
        let between_steps =
            (turn.open_call_ids.is_empty() && !message.is_last_step).then(|| turn.run_id.clone());
        self.state.marks().tool_steps +=
            u32::from(message.parts.iter().any(|part| part.as_tool_call().is_some()));
        self.commit.used_skill = take(&mut message.used_skill);
        // A worker speaks for the agent and its tools, and never for the user.
        let role = if message.role() == Role::Tool { Role::Tool } else { Role::Assistant };
        self.say(said(role, message.parts));
        self.checkpoint();
        if let Some(turn_run_id) = between_steps {
            self.take_steering(&turn_run_id);
        }
    }

    /// Steering that comes too late for this stays at the front of the queue, and is the next turn.
    fn take_steering(&mut self, turn_run_id: &str) {
        while let Some(run) = self.state.queue.pop_front_if(|run| run.steers) {
            let mut run = RunRecord {
                steered_into_run_id: turn_run_id.to_owned(),
                ..Arc::unwrap_or_clone(run)
            };
            let prompt = take(&mut run.prompt);
            self.start_attempt(&mut run);
            self.say_steering(prompt);
            self.state.steered.push(run);
        }
    }

    pub(super) fn say_steering(&mut self, parts: Vec<Part>) {
        self.say(MessageRecord { steering: true, ..said(Role::User, parts) });
    }

    /// Text that has streamed is kept, and open calls are closed.
    pub(super) fn end_turn(&mut self, mut run: RunRecord, ending: Ending) {
        self.state.row.quiet_since = Some(self.now);
        let not_run = self.lapse_approvals(&mut run);
        for call_id in take(&mut run.open_call_ids) {
            let result = match not_run.contains(&call_id) {
                true => ToolResult { call_id, text: NOT_APPROVED.to_owned(), failed: true },
                false => ToolResult::unknown(call_id),
            };
            self.say(said(Role::Tool, vec![Kind::ToolResult(result).into()]));
        }
        let draft = [
            Some(take(&mut run.draft_reasoning))
                .filter(|text| !text.is_empty())
                .map(Kind::Reasoning),
            Some(take(&mut run.draft_text)).filter(|text| !text.is_empty()).map(Kind::Text),
        ];
        let draft: Vec<Part> = draft.into_iter().flatten().map(Part::from).collect();

        let (state, error, made) = ending.split();
        let reply = match made {
            Some(made) => Some(said(Role::Assistant, made.reply.unwrap_or_default().parts)),
            None if draft.is_empty() => None,
            None => Some(MessageRecord { interrupted: true, ..said(Role::Assistant, draft) }),
        };
        let reply_position = reply.map(|reply| self.say(reply));
        for run in [run].into_iter().chain(take(&mut self.state.steered)) {
            self.end(RunRecord { reply_position, ..run }, state, error.clone());
        }
    }

    /// The prompt stays on the run, and never enters the transcript.
    pub(super) fn cancel_queued(&mut self, run_id: &str) {
        let place = self.state.queue.iter().position(|run| run.run_id == run_id);
        if let Some(run) = place.and_then(|place| self.state.queue.remove(place)) {
            self.end(Arc::unwrap_or_clone(run), RunState::Cancelled, None);
        }
    }

    /// Adds a message to the newest turn.
    fn say(&mut self, message: MessageRecord) -> u64 {
        let position = self.append(MessageRecord {
            turn_id: self.state.standing.turn_id.clone(),
            turn_ordinal: self.state.standing.turn_ordinal,
            created_at: self.now,
            ..message
        });
        self.emit(Event::MessageAdded(position));
        position
    }
}

fn said(role: Role, parts: Vec<Part>) -> MessageRecord {
    MessageRecord {
        role: role.into(),
        parts,
        visibility: Visibility::Normal.into(),
        ..MessageRecord::default()
    }
}
