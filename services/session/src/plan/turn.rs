//! A turn's life: admitted, started, given messages, and ended with nothing left dangling.

use std::{mem::take, sync::Arc};

use afterword_kit::{Error, Reason, Result, RunId};
use afterword_proto::{
    internal::v1::{
        EditRecord, KnowledgeChange, MessageRecord, NewMessage, Recollection, Sources,
        event_record::Kind as Event,
    },
    v1::{Part, Role, RunKind, ToolResult, Visibility, WhenBusy, part::Kind},
};

use super::{
    Change, Ending,
    state::{self, Active},
};
use crate::{
    route::session_busy,
    run::{Draft, Manner, Run, Turn},
};

/// After this long no provider's cache is warm, so the prompt may take in what was learned meanwhile.
const KNOWLEDGE_REFRESH_MICROS: i64 = 3600 * 1_000_000;

const NOT_APPROVED: &str = "Not run: the turn ended, and the user had not approved this call.";

impl Change {
    pub(crate) fn submit(
        &mut self,
        mut prompt: Vec<Part>,
        when_busy: WhenBusy,
        manner: Manner,
        max_queued: usize,
    ) -> Result<RunId> {
        self.require_conversation()?;
        self.keep_attachments(&mut prompt);
        let mut turn = Turn::new(self.new_life(), prompt, manner);
        match when_busy {
            _ if !self.state.is_busy() => Ok(self.start_turn(turn)),
            WhenBusy::Reject => Err(session_busy()),
            WhenBusy::Interrupt => {
                self.end_active(Ending::Interrupted);
                Ok(self.start_turn(turn))
            }
            _ if self.state.queue.len() + self.state.steered.len() >= max_queued => {
                let advice = "wait for a turn to end, or cancel a queued one";
                let message = format!("the session has {max_queued} prompts waiting; {advice}");
                Err(Error::new(Reason::QueueFull, message))
            }
            WhenBusy::Queue | WhenBusy::Steer | WhenBusy::Unspecified => {
                turn.steers = when_busy == WhenBusy::Steer;
                let run_id = turn.life.id.clone();
                self.emit(Event::RunQueued(state::queued(&turn)));
                self.save(Run::Turn(turn.clone()));
                self.state.enqueue(turn);
                Ok(run_id)
            }
        }
    }

    pub(super) fn start_turn(&mut self, mut turn: Turn) -> RunId {
        let is_cold = |last: i64| self.now.saturating_sub(last) > KNOWLEDGE_REFRESH_MICROS;
        self.commit.refresh_knowledge |= self.state.session.last_message_at.is_none_or(is_cold);
        self.state.marks().turns += 1;
        let standing = &mut self.state.session.standing;
        standing.turn_id = turn.life.id.to_string();
        standing.turn_ordinal = standing.turn_ordinal.saturating_add(1);

        let prompt = take(&mut turn.prompt);
        let run_id = self.activate(Active::Turn(turn), state::preview_of(&prompt));
        self.say(said(Role::User, prompt));
        run_id
    }

    /// A finished message in mid-turn. It replaces the draft.
    pub(crate) fn add_step(&mut self, mut message: NewMessage) {
        let Some(turn) = self.state.turn_mut() else { return };
        turn.draft = Draft::default();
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
            (turn.open_call_ids.is_empty() && !message.is_last_step).then(|| turn.life.id.clone());
        self.state.marks().tool_steps +=
            u32::from(message.parts.iter().any(|part| part.as_tool_call().is_some()));
        self.commit.used_skill = take(&mut message.used_skill);
        self.commit.sources = message.sources.take();
        // A worker speaks for the agent and its tools, and never for the user.
        let role = if message.role() == Role::Tool { Role::Tool } else { Role::Assistant };
        self.say(said(role, message.parts));
        self.checkpoint();
        if let Some(turn_run_id) = between_steps {
            self.take_steering(&turn_run_id);
        }
    }

    pub(crate) fn recollect(&mut self, recollection: Recollection) {
        self.commit.recollection = Some(recollection);
    }

    /// What the running call has proposed. It is linked to the edits that it repeats now, in case it gets no result.
    pub(crate) fn learn(&mut self, change: KnowledgeChange, edit_ids: Vec<String>) {
        let running = self.state.turn().and_then(|turn| turn.open_call_ids.first()).cloned();
        self.commit.sources =
            running.map(|open_call_id| Sources { edit_ids, open_call_id, ..Sources::default() });
        self.state.session.owes_check |= change.edits.iter().any(EditRecord::is_unchecked);
        self.commit.knowledge = Some(change);
    }

    /// Steering that comes too late for this stays at the front of the queue, and is the next turn.
    fn take_steering(&mut self, turn_run_id: &RunId) {
        while let Some(run) = self.state.queue.pop_front_if(|run| run.steers) {
            let mut run =
                Turn { steered_into: Some(turn_run_id.clone()), ..Arc::unwrap_or_clone(run) };
            let prompt = take(&mut run.prompt);
            self.start_attempt(&mut run.life, RunKind::Turn);
            self.save(Run::Turn(run.clone()));
            self.say_steering(prompt);
            self.state.steered.push(run);
        }
    }

    pub(super) fn say_steering(&mut self, parts: Vec<Part>) {
        self.say(MessageRecord { steering: true, ..said(Role::User, parts) });
    }

    /// Text that has streamed is kept, and open calls are closed.
    pub(super) fn end_turn(&mut self, mut run: Turn, ending: Ending) {
        self.state.session.quiet_since = Some(self.now);
        self.state.check_rests = false;
        let not_run = self.lapse_approvals(&mut run);
        for call_id in take(&mut run.open_call_ids) {
            let result = match not_run.contains(&call_id) {
                true => ToolResult { call_id, text: NOT_APPROVED.to_owned(), failed: true },
                false => ToolResult::unknown(call_id),
            };
            self.say(said(Role::Tool, vec![Kind::ToolResult(result).into()]));
        }
        let Draft { text, reasoning } = take(&mut run.draft);
        let streamed = |text: String| Some(text).filter(|text| !text.is_empty());
        let draft = [streamed(reasoning).map(Kind::Reasoning), streamed(text).map(Kind::Text)];
        let draft: Vec<Part> = draft.into_iter().flatten().map(Part::from).collect();

        let (state, error, made) = ending.split();
        let reply = match made {
            Some(made) => Some(said(Role::Assistant, made.reply.unwrap_or_default().parts)),
            None if draft.is_empty() => None,
            None => Some(MessageRecord { interrupted: true, ..said(Role::Assistant, draft) }),
        };
        let reply_position = reply.map(|reply| self.say(reply));
        for run in [run].into_iter().chain(take(&mut self.state.steered)) {
            self.end(Run::Turn(Turn { reply_position, ..run }), state, error.clone());
        }
    }

    /// Adds a message to the newest turn.
    fn say(&mut self, message: MessageRecord) -> u64 {
        let position = self.append(MessageRecord {
            turn_id: self.state.session.standing.turn_id.clone(),
            turn_ordinal: self.state.session.standing.turn_ordinal,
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
