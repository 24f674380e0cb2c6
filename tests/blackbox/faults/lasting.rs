//! The checker's part on turns that go on, their approvals, children and schedules. Pure.

use std::collections::BTreeSet;

use afterword_kit::micros;

use super::{
    checker::{Broken, Findings, Record, Told, tally},
    model::TICK,
};
use crate::prelude::{event::Kind, *};

impl Findings {
    pub(super) fn lasting_work(&mut self, record: &Record) {
        let given_up = self.turns(&record.events);
        self.children(record, &given_up);
        self.firings(record);
    }

    /// Nobody cancels, so a turn completes unless three attempts in a row got nowhere. Gives those that did not.
    fn turns<'a>(&mut self, events: &'a [Event]) -> BTreeSet<&'a str> {
        let (mut in_a_row, mut given_up, mut asked) = (0, BTreeSet::new(), Vec::new());
        for kind in events.iter().filter_map(|event| event.kind.as_ref()) {
            match kind {
                Kind::RunStarted(run) if run.kind() == RunKind::Turn => {
                    in_a_row = if run.attempt == 1 { 1 } else { in_a_row + 1 }
                }
                Kind::MessageAdded(message) if !message.interrupted && !is_closing(message) => {
                    in_a_row = 1
                }
                Kind::ApprovalRequested(approval) => asked.push(approval),
                Kind::RunEnded(run)
                    if run.kind() == RunKind::Turn && run.state() != RunState::Completed =>
                {
                    self.unless(in_a_row >= 3, Broken::TurnGivenUp, &run.run_id);
                    given_up.insert(&*run.run_id);
                }
                _ => {}
            }
        }
        let answers = tally(events.iter().filter_map(|event| match &event.kind {
            // One that is shown in a parent is checked in its child.
            Some(Kind::ApprovalResolved(done))
                if done.state() == ApprovalState::Answered
                    || !done.child_session_id.is_empty()
                    || given_up.contains(&*done.run_id) =>
            {
                Some(&done.approval_id)
            }
            _ => None,
        }));
        let questions = tally(asked.iter().map(|approval| &approval.call_id));
        for Approval { approval_id, call_id, .. } in asked {
            self.unless(
                (questions[call_id], answers.get(approval_id)) == (1, Some(&1)),
                Broken::ApprovalLost,
                approval_id,
            );
        }
        given_up
    }

    /// Each call has one child, which answers it and is hidden with it.
    fn children(&mut self, record: &Record, given_up: &BTreeSet<&str>) {
        let parts = || {
            record
                .audit
                .iter()
                .flat_map(|message| message.parts.iter().map(move |part| (message, part)))
        };
        let mut unclaimed = Vec::from_iter(&record.children);
        for (message, call) in
            parts().filter_map(|(message, part)| Some((message, part.as_tool_call()?)))
        {
            let Some(task) = call.subject() else { continue };
            let own = Vec::from_iter(unclaimed.extract_if(.., |child| {
                child.runs[0].prompt == task
                    || child.audit.first().is_some_and(|first| first.text == task)
            }));
            if given_up.contains(&*message.turn_id) {
                continue;
            }
            let result = parts()
                .filter_map(|(_, part)| part.as_tool_result())
                .find(|result| result.call_id == call.call_id);
            let is_sound = matches!((&own[..], result), ([child], Some(result)) if child.runs.len() == 1
                && (self.turns(&child.events).len() == 1 || child.runs[0].text == result.text)
                && child.audit.iter().all(|row| row.automatic && row.rewound == message.rewound));
            self.unless(is_sound, Broken::ChildAstray, &task);
        }
        self.unless(unclaimed.is_empty(), Broken::ChildAstray, "a child without a call");
    }

    fn firings(&mut self, record: &Record) {
        let prompts =
            record.audit.iter().filter(|message| message.role() == Role::User && message.automatic);
        let mut sent = tally(prompts.map(|message| &*message.text));
        let once = record.told.iter().filter_map(|told| {
            if let Told::Scheduled { prompt } = told { Some((&**prompt, 1)) } else { None }
        });
        let recurring = record.schedules.iter().filter(|schedule| schedule.prompt == TICK);
        for (prompt, due) in once.chain(recurring.map(|schedule| (TICK, schedule.firing_count))) {
            let times = sent.remove(prompt).unwrap_or(0) as u64;
            self.unless(times >= due, Broken::FiringLost, prompt);
            self.unless(times <= due, Broken::FiringDoubled, prompt);
        }
        sent.keys().for_each(|prompt| self.unless(false, Broken::FiringDoubled, prompt));
        for Schedule { schedule_id, .. } in &record.schedules {
            // Newest first.
            let runs =
                Vec::from_iter(record.runs.iter().filter(|run| run.schedule_id == *schedule_id));
            let follows =
                |pair: &[&Run]| pair[1].ended_at.map(micros) <= pair[0].created_at.map(micros);
            self.unless(runs.windows(2).all(follows), Broken::FiringsOverlap, schedule_id);
        }
    }
}

/// A result that is written as its turn is given up.
fn is_closing(message: &Message) -> bool {
    message.text == ToolResult::UNKNOWN || message.text.starts_with("Not run: ")
}
