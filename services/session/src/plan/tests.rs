//! Drives a session through random lives, and checks what it wrote against the invariants.

use std::{collections::BTreeMap, time::Duration};

use afterword_knowledge::rules::Lesson;
use afterword_proto::{
    internal::v1::{Ended, LaunchPolicy, NewMessage, RunRecord, SessionRecord},
    v1::{Part, RunError, ToolCall, ToolResult, WhenBusy, part::Kind},
};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::{
    options::{AutoReview, Patience},
    run::SideKind,
};

#[derive(Clone, Copy, Debug)]
enum Step {
    Submit(WhenBusy),
    Refine(&'static str),
    Compact,
    SideRun,
    ToolAnswers,
    Cancel,
    CancelLast,
    CallTool,
    Succeed,
    Lose,
    /// With the seconds for which a turn would go on.
    Crash(u64),
}

/// What a store would hold.
#[derive(Default)]
struct Disk {
    session: SessionRecord,
    runs: BTreeMap<u64, RunRecord>,
    messages: Vec<MessageRecord>,
    events: Vec<EventRecord>,
}

impl Disk {
    fn commit(&mut self, mut change: Change) -> State {
        change.review_if_due(AutoReview { turns: 3, tool_steps: 2, ..AutoReview::default() });
        change.schedule();
        let (commit, state) = change.into_commit();
        for run in commit.runs {
            let earlier = self.runs.insert(run.number, run);
            assert!(
                earlier.is_none_or(|run| run.state().is_open()),
                "an ended run was written again"
            );
        }
        self.session = commit.session.unwrap();
        self.messages.extend(commit.messages);
        self.events.extend(commit.events);
        state
    }

    fn load(&self) -> State {
        let open = self.runs.values().filter(|run| run.state().is_open());
        let open = open.map(|run| run.clone().try_into().unwrap());
        State::new(self.session.clone().try_into().unwrap(), open.collect())
    }
}

fn take_step(disk: &mut Disk, state: &State, step: Step) -> State {
    let mut change = Change::new(state, 0);
    let assistant = |part| NewMessage::new(Role::Assistant, vec![part]);
    match step {
        Step::Submit(when_busy) => {
            if change.submit(vec![Part::text("hi")], when_busy, Default::default(), 2).is_err() {
                return state.clone();
            }
        }
        Step::SideRun => drop(change.start_side_run(SideKind::Aside, "hm".into())),
        Step::ToolAnswers => {
            if let Some(call_id) = state.turn().and_then(|run| run.open_call_ids.first()) {
                let parts = vec![Kind::ToolResult(ToolResult::unknown(call_id.clone())).into()];
                change.add_step(NewMessage::new(Role::Tool, parts));
            }
        }
        Step::Refine(_) | Step::Compact if state.is_busy() => {}
        Step::Compact => drop(change.compact(String::new())),
        Step::Refine(focus) => drop(change.refine(focus.into())),
        Step::Cancel => drop(change.cancel(None)),
        Step::CancelLast => drop(change.cancel(state.open_runs().last().map(|run| &run.id))),
        Step::CallTool => {
            let call = ToolCall { call_id: new_id(), ..Default::default() };
            change.add_step(assistant(Kind::ToolCall(call).into()));
        }
        Step::Succeed if state.is_busy() => change.end_active(Ended::default().into()),
        Step::Succeed if !state.side.is_empty() => {
            change.end_side_run(&state.side[0].life.id, Ended::default().into())
        }
        Step::Succeed if state.is_last_pass() => change.finish_review(Lesson::default()),
        Step::Succeed => change.finish_pass(),
        Step::Lose if state.turn().is_some() => change.lose_turn_attempt(Ending::Interrupted),
        Step::Lose if state.is_busy() => change.end_active(Ending::Failed(RunError::default())),
        Step::Lose => change.lose_review_attempt(RunError::default()),
        Step::Crash(resume_secs) => {
            change = Change::new(&disk.load(), 0);
            change.recover(Patience {
                resume: Duration::from_secs(resume_secs),
                scheduled_approval: Duration::ZERO,
            });
        }
    }
    disk.commit(change)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_run_ends_once_and_memory_agrees_with_the_disk(steps in vec(select(&[
        Step::Submit(WhenBusy::Queue), Step::Submit(WhenBusy::Steer), Step::Submit(WhenBusy::Interrupt),
        Step::Compact, Step::SideRun, Step::ToolAnswers,
        Step::Refine(""), Step::Refine("tools"), Step::Cancel, Step::CancelLast,
        Step::CallTool, Step::Succeed, Step::Lose, Step::Crash(0), Step::Crash(1),
    ][..]), 0..40)) {
        let mut disk = Disk::default();
        let new = Session::new(SessionId::fresh(), String::new(), LaunchPolicy::default(), 0);
        let mut state = disk.commit(Change::create(new, 0));
        for step in steps {
            state = take_step(&mut disk, &state, step);
            let runs = |state: State| (state.active, state.steered, state.queue, state.review, state.side);
            prop_assert!(runs(state.clone()) == runs(disk.load()));
            prop_assert_eq!(&SessionRecord::from(disk.load().session), &disk.session);
            let has_work = state.open_runs().count() > state.side.len();
            prop_assert_eq!(state.running().count() - state.side.len(), usize::from(has_work));
        }
        for _ in 0..20 {
            state = take_step(&mut disk, &state, Step::Succeed);
        }

        prop_assert!(!disk.session.has_open_runs);
        for number in disk.runs.keys() {
            let ends = disk.events.iter().filter(|e| e.kind == Some(Event::RunEnded(*number)));
            prop_assert_eq!(ends.count(), 1);
        }
        prop_assert!(disk.events.iter().map(|event| event.seq).eq(1..=state.head().event_seq.0));
        prop_assert!(disk.messages.iter().map(|m| m.position).eq(1..=state.head().revision.0));
        let parts = || disk.messages.iter().flat_map(|message| &message.parts);
        let calls = parts().filter_map(Part::as_tool_call).map(|call| &call.call_id);
        prop_assert!(calls.eq(parts().filter_map(Part::as_tool_result).map(|result| &result.call_id)));
    }
}

#[test]
fn a_prompt_takes_in_new_knowledge_only_when_no_cache_can_be_warm() {
    let new = Session::new(SessionId::fresh(), String::new(), LaunchPolicy::default(), 0);
    let mut state = Change::create(new, 0).into_commit().1;
    let mut refreshes_at = |minute: i64| {
        let mut change = Change::new(&state, minute * 60_000_000);
        change.submit(vec![Part::text("hi")], WhenBusy::Queue, Default::default(), 1).unwrap();
        change.schedule();
        change.end_active(Ending::Cancelled);
        let commit;
        (commit, state) = change.into_commit();
        commit.refresh_knowledge
    };
    assert_eq!([1, 2, 61, 122].map(&mut refreshes_at), [true, false, false, true]);
}
