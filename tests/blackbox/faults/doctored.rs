//! The checker can fail: a real, sound history is spoiled in each way that it looks for.

use std::time::Instant;

use super::{
    assert_sound,
    checker::{Broken, History, Record, Told, violations},
    clients::Workload,
    model::TICK,
    with_workload,
};
use crate::prelude::*;

/// A session with an undone turn, and the place of that turn's prompt.
fn undone(history: &mut History) -> (&mut Record, usize) {
    let place = |record: &Record| record.audit.iter().position(|message| message.rewound);
    history
        .sessions
        .iter_mut()
        .find_map(|record| place(record).map(|place| (record, place)))
        .unwrap()
}

fn end_of_a_run(record: &Record) -> usize {
    record
        .events
        .iter()
        .position(|event| matches!(event.kind, Some(event::Kind::RunEnded(_))))
        .unwrap()
}

fn changesets(history: &mut History) -> &mut Vec<Changeset> {
    history
        .knowledge
        .iter_mut()
        .map(|knowledge| &mut knowledge.changesets)
        .find(|all| !all.is_empty())
        .unwrap()
}

fn having(history: &mut History, has: fn(&Record) -> bool) -> &mut Record {
    history.sessions.iter_mut().find(|record| has(record)).unwrap()
}

fn with_children(history: &mut History) -> &mut Record {
    having(history, |record| !record.children.is_empty())
}

/// A session with a schedule that recurs, and the place of one of its prompts.
fn ticking(history: &mut History) -> (&mut Record, usize) {
    let record = having(history, |record| record.schedules.iter().any(|one| one.firing_count > 1));
    let place = record.audit.iter().position(|message| message.text == TICK).unwrap();
    (record, place)
}

fn kinds(events: &mut [Event]) -> impl Iterator<Item = &mut event::Kind> {
    events.iter_mut().filter_map(|event| event.kind.as_mut())
}

fn give_up_a_turn(events: &mut [Event]) {
    let turn = kinds(events).find_map(|kind| match kind {
        event::Kind::RunEnded(run) if run.kind() == RunKind::Turn => Some(run),
        _ => None,
    });
    turn.unwrap().set_state(RunState::Interrupted);
}

type Doctor = fn(&mut History);

const DOCTORS: &[(Broken, Doctor)] = &[
    (Broken::Lost, |history| {
        let (record, place) = undone(history);
        record.audit.drain(..=place);
    }),
    (Broken::Lost, |history| undone(history).0.audit[1].text.push('!')),
    (Broken::Lost, |history| {
        undone(history).0.told.retain(|told| !matches!(told, Told::Hidden { .. }))
    }),
    (Broken::Doubled, |history| undone(history).0.audit.extend_from_within(..)),
    (Broken::NeverAcknowledged, |history| {
        undone(history).0.told.retain(|told| !matches!(told, Told::Stored { .. }))
    }),
    (Broken::UndoneReturned, |history| {
        let (record, place) = undone(history);
        record.audit[place].rewound = false;
    }),
    (Broken::UndoneReturned, |history| {
        let (record, place) = undone(history);
        record.told.push(Told::Displayed {
            asked_at: Instant::now(),
            messages: vec![record.audit[place].clone()],
        });
    }),
    (Broken::NeverAcknowledged, |history| {
        history.sessions[0].runs.push(request!(Run { run_id: "again", kind: RunKind::Review }))
    }),
    (Broken::PartialChangeset, |history| {
        let edit = request!(Edit { content: "has no memory", outcome: EditOutcome::Applied });
        changesets(history)[0].edits.push(edit);
    }),
    (Broken::ToolRanTwice, |history| history.tool_calls.extend_from_within(..1)),
    (Broken::NotOneEnd, |history| {
        let (record, _) = undone(history);
        record.events.remove(end_of_a_run(record));
    }),
    (Broken::NotOneEnd, |history| {
        let (record, _) = undone(history);
        record.events.push(record.events[end_of_a_run(record)].clone());
    }),
    (Broken::NotOneEnd, |history| {
        undone(history).0.runs.iter_mut().for_each(|run| run.set_state(RunState::Failed))
    }),
    (Broken::WatchGap, |history| drop(undone(history).0.watched.remove(1))),
    (Broken::WatchGap, |history| undone(history).0.watched.extend_from_within(..1)),
    (Broken::PartialChangeset, |history| changesets(history)[0].edits.truncate(1)),
    (Broken::PartialChangeset, |history| drop(changesets(history).pop())),
    (Broken::ProfilesMixed, |history| history.sessions[0].profile = "birch"),
    (Broken::ProfilesMixed, |history| history.mixed_requests.push(String::new())),
    (Broken::ProfilesMixed, |history| {
        history.knowledge[0].memories.push(request!(Memory { content: "I grow birchs0p0grow" }));
    }),
    (Broken::TurnGivenUp, |history| give_up_a_turn(&mut undone(history).0.events)),
    (Broken::TurnGivenUp, |history| give_up_a_turn(&mut with_children(history).children[0].events)),
    (Broken::ApprovalLost, |history| {
        for kind in
            with_children(history).children.iter_mut().flat_map(|child| kinds(&mut child.events))
        {
            if let event::Kind::ApprovalResolved(approval) = kind {
                approval.set_state(ApprovalState::Lapsed);
            }
        }
    }),
    (Broken::ApprovalLost, |history| {
        with_children(history)
            .events
            .retain(|event| !matches!(event.kind, Some(event::Kind::ApprovalResolved(_))))
    }),
    (Broken::ChildAstray, |history| drop(with_children(history).children.pop())),
    (Broken::ChildAstray, |history| with_children(history).children.extend_from_within(..1)),
    (Broken::ChildAstray, |history| with_children(history).children[0].runs[0].text.push('!')),
    (Broken::ChildAstray, |history| with_children(history).children[0].audit[0].rewound ^= true),
    (Broken::FiringLost, |history| {
        history.sessions[0].told.push(Told::Scheduled { prompt: "never".into() })
    }),
    (Broken::FiringLost, |history| {
        let (record, place) = ticking(history);
        record.audit.remove(place);
    }),
    (Broken::FiringDoubled, |history| {
        let (record, place) = ticking(history);
        record.audit.extend_from_within(place..=place);
    }),
    (Broken::FiringsOverlap, |history| ticking(history).0.runs.reverse()),
];

#[tokio::test]
async fn the_checker_finds_each_kind_of_violation() {
    let tools = ToolServer::start().await;
    let stack = with_workload(&tools).start().await;
    let workload = Workload::start(&stack, vec![stack.api().await], 7).await;
    workload.until_progress().await;
    let sound = workload.finish(&tools).await;
    assert_sound(&sound);
    for (number, (expected, doctor)) in DOCTORS.iter().enumerate() {
        let mut history = sound.clone();
        doctor(&mut history);
        let found = violations(&history);
        assert!(found.iter().any(|(broken, _)| broken == expected), "number {number}: {found:?}");
    }
}
