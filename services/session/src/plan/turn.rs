//! A turn's life: admitted, started, given messages, and ended with nothing left dangling.

use std::{mem::take, sync::Arc};

use afterword_kit::{Error, Reason, Result, RunId};
use afterword_proto::{
    internal::v1::{
        EditRecord, KnowledgeChange, MessageRecord, NewMessage, Recollection, Sources,
        event_record::Kind as Event,
    },
    v1::{Part, Role, RunKind, RunState, ToolResult, Visibility, WhenBusy, part::Kind},
};

use super::{
    Change, Ending,
    state::{self, Active},
};
use crate::{
    route::session_busy,
    run::{Draft, Life, Manner, Run, Turn},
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
        self.keep_attachments(&mut prompt);
        self.set_unread(false);
        let turn = Turn::new(self.new_life(), prompt, manner);
        self.admit(turn, when_busy, max_queued)
    }

    /// A schedule's prompt, under the id that its firing has chosen.
    ///
    /// It has to wait for a review that is waiting or has started over, or frequent schedules could keep that from ever ending.
    pub(crate) fn fire(
        &mut self,
        schedule_id: String,
        run_id: RunId,
        prompt: String,
        max_queued: usize,
    ) -> Result<RunId> {
        let is_held_up =
            |Life { state, attempt, .. }: &Life| *state == RunState::Queued || *attempt > 1;
        if self.state.review.as_ref().is_some_and(|review| is_held_up(&review.life)) {
            return Err(session_busy());
        }
        let manner = Manner { automatic: true, schedule_id, ..Manner::default() };
        let turn =
            Turn::new(Life { id: run_id, ..self.new_life() }, vec![Part::text(prompt)], manner);
        self.admit(turn, WhenBusy::Queue, max_queued)
    }

    fn admit(&mut self, turn: Turn, when_busy: WhenBusy, max_queued: usize) -> Result<RunId> {
        self.require_conversation()?;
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
                Ok(self.queue(Turn { steers: when_busy == WhenBusy::Steer, ..turn }))
            }
        }
    }

    pub(super) fn queue(&mut self, turn: Turn) -> RunId {
        let run_id = turn.life.id.clone();
        self.emit(Event::RunQueued(state::queued(&turn)));
        self.save(Run::Turn(turn.clone()));
        self.state.enqueue(turn);
        run_id
    }

    pub(super) fn start_turn(&mut self, mut turn: Turn) -> RunId {
        let is_cold = |last: i64| self.now.saturating_sub(last) > KNOWLEDGE_REFRESH_MICROS;
        self.commit.refresh_knowledge |= self.state.session.last_message_at.is_none_or(is_cold);
        let automatic = turn.manner.automatic;
        self.state.marks().turns += u32::from(!automatic);
        let standing = &mut self.state.session.standing;
        standing.turn_id = turn.life.id.to_string();
        standing.turn_ordinal = standing.turn_ordinal.saturating_add(1);

        let prompt = take(&mut turn.prompt);
        let run_id = self.activate(Active::Turn(turn), state::preview_of(&prompt));
        self.say(said(Role::User, prompt, automatic));
        run_id
    }

    /// A finished message in mid-turn. It replaces the draft.
    pub(crate) fn add_step(&mut self, mut message: NewMessage) {
        let Some(turn) = self.state.turn_mut() else { return };
        let (automatic, has_calls) =
            (turn.manner.automatic, message.parts.iter().any(|part| part.as_tool_call().is_some()));
        turn.draft = Draft::default();
        turn.note_progress();
        turn.recovery.steps += u32::from(has_calls);
        for part in &message.parts {
            match &part.kind {
                Some(Kind::ToolCall(call)) => turn.open_call_ids.push(call.call_id.clone()),
                Some(Kind::ToolResult(result)) => {
                    turn.open_call_ids.retain(|id| *id != result.call_id)
                }
                _ => {}
            }
        }
        // What a person says during an automatic turn is a turn of its own, which can teach.
        let between_steps = (turn.open_call_ids.is_empty() && !message.is_last_step && !automatic)
            .then(|| turn.life.id.clone());
        self.state.marks().tool_steps += u32::from(has_calls && !automatic);
        self.lapse_answered();
        self.commit.used_skill = take(&mut message.used_skill);
        self.commit.sources = message.sources.take();
        // A worker speaks for the agent and its tools, and never for the user.
        let role = if message.role() == Role::Tool { Role::Tool } else { Role::Assistant };
        self.say(said(role, message.parts, automatic));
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
        self.say(MessageRecord { steering: true, ..said(Role::User, parts, false) });
    }

    /// Text that has streamed is kept, and open calls are closed.
    pub(super) fn end_turn(&mut self, mut run: Turn, ending: Ending) {
        let automatic = run.manner.automatic;
        // A schedule must not keep putting off the review of what the user has said.
        if !automatic {
            self.state.session.quiet_since = Some(self.now);
        }
        self.state.check_rests = false;
        self.lapse_approvals(&mut run);
        let not_run = run.unapproved_call_ids();
        for call_id in take(&mut run.open_call_ids) {
            let result = match not_run.contains(&call_id) {
                true => ToolResult { call_id, text: NOT_APPROVED.to_owned(), failed: true },
                false => ToolResult::unknown(call_id),
            };
            self.say(said(Role::Tool, vec![Kind::ToolResult(result).into()], automatic));
        }
        run.children
            .iter()
            .filter_map(|child| child.usage)
            .for_each(|usage| run.life.usage += usage);

        let (cut, (state, error, made)) = (run.take_draft(), ending.split());
        let reply = made
            .map(|made| said(Role::Assistant, made.reply.unwrap_or_default().parts, automatic))
            .or(cut);
        let reply_position = reply.map(|reply| self.say(reply));
        if run.is_scheduled() && !self.state.is_child() && state != RunState::Cancelled {
            self.set_unread(true);
        }
        for run in [run].into_iter().chain(take(&mut self.state.steered)) {
            self.end(Run::Turn(Turn { reply_position, ..run }), state, error.clone());
        }
    }

    /// Adds a message to the newest turn.
    pub(super) fn say(&mut self, message: MessageRecord) -> u64 {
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

impl Turn {
    /// What has streamed, as a reply that was cut short.
    pub(super) fn take_draft(&mut self) -> Option<MessageRecord> {
        let Draft { text, reasoning } = take(&mut self.draft);
        let streamed = |text: String| Some(text).filter(|text| !text.is_empty());
        let draft = [streamed(reasoning).map(Kind::Reasoning), streamed(text).map(Kind::Text)];
        let draft = Vec::from_iter(draft.into_iter().flatten().map(Part::from));
        (!draft.is_empty()).then(|| MessageRecord {
            interrupted: true,
            ..said(Role::Assistant, draft, self.manner.automatic)
        })
    }
}

fn said(role: Role, parts: Vec<Part>, automatic: bool) -> MessageRecord {
    MessageRecord {
        automatic,
        role: role.into(),
        parts,
        visibility: Visibility::Normal.into(),
        ..MessageRecord::default()
    }
}
