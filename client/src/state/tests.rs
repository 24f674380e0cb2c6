//! A small server's history is delivered with items dropped, repeated and late.

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use super::*;
use crate::v1::{event::Kind, watch_response::Item, *};

const PAGE: usize = 3;

/// The server's state after one event, and the deltas that follow it.
#[derive(Clone, Default)]
struct Moment {
    row: Session,
    event: Event,
    deltas: Vec<Delta>,
    approvals: Vec<Approval>,
    display: Vec<Message>,
}

impl Moment {
    fn snapshot(&self) -> Input {
        let snapshot = Snapshot {
            session: Some(self.row.clone()),
            approvals: self.approvals.clone(),
            ..Default::default()
        };
        Input::Watch(Item::Snapshot(snapshot))
    }

    /// A token is how many messages come before its page's end.
    fn page(&self, token: Option<&str>) -> ListMessagesResponse {
        let end = token.map_or(usize::MAX, |token| token.parse().unwrap()).min(self.display.len());
        let start = end.saturating_sub(PAGE);
        ListMessagesResponse {
            messages: self.display[start..end].iter().rev().cloned().collect(),
            next_page_token: if start > 0 { start.to_string() } else { String::new() },
            event_seq: self.row.event_seq,
            revision: 0,
        }
    }

    fn watched(&self) -> impl Iterator<Item = Input> {
        let deltas = self.deltas.iter().cloned().map(Item::TextDelta);
        [Item::Event(self.event.clone())].into_iter().chain(deltas).map(Input::Watch)
    }
}

/// Each choice is the next thing that happens, of those that can.
fn history(choices: &[u8]) -> Vec<Moment> {
    let mut moments = vec![Moment::default()];
    moments[0].row.set_status(SessionStatus::Idle);
    for (seq, choice) in (1..).zip(choices) {
        let mut now = Moment { deltas: Vec::new(), ..moments.last().unwrap().clone() };
        let (run_id, id) = (now.row.active_run_id.clone(), seq.to_string());
        let kind = match (run_id.is_empty(), now.approvals.pop(), choice % 6) {
            (true, _, 0) => {
                now.display.truncate(now.display.len().saturating_sub(usize::from(choice / 64)));
                Kind::HistoryChanged(HistoryChanged {
                    cause: HistoryCause::Undo.into(),
                    revision: seq,
                })
            }
            (true, ..) => {
                now.row.active_run_id.clone_from(&id);
                now.deltas = [(0, "é"), (2, "b")]
                    .map(|(offset, text)| Delta {
                        run_id: id.clone(),
                        attempt: 1,
                        offset,
                        text: text.into(),
                    })
                    .into();
                Kind::RunStarted(RunStarted { run_id: id, kind: RunKind::Turn.into(), attempt: 1 })
            }
            (_, Some(approval), _) => Kind::ApprovalResolved(approval),
            (_, _, 0) => {
                now.approvals.push(Approval { approval_id: id, run_id, ..Default::default() });
                Kind::ApprovalRequested(now.approvals[0].clone())
            }
            (_, _, 1 | 2) => {
                now.row.active_run_id.clear();
                Kind::RunEnded(Run { run_id, ..Default::default() })
            }
            _ => {
                let (role, visibility) = (Role::Assistant.into(), Visibility::Normal.into());
                now.display.push(Message {
                    message_id: id,
                    turn_id: run_id,
                    role,
                    visibility,
                    ..Default::default()
                });
                Kind::MessageAdded(now.display.last().unwrap().clone())
            }
        };
        now.row.event_seq = seq;
        now.row.set_status(match (now.row.active_run_id.is_empty(), now.approvals.is_empty()) {
            (true, _) => SessionStatus::Idle,
            (false, true) => SessionStatus::Running,
            (false, false) => SessionStatus::Waiting,
        });
        moments.push(Moment { event: Event { seq, created_at: None, kind: Some(kind) }, ..now });
    }
    moments
}

/// Whatever it shows, the server had at some time.
fn assert_truthful(state: &SessionState, moments: &[Moment]) {
    let truth = &moments[usize::try_from(state.session().event_seq).unwrap()].row;
    assert_eq!(
        (state.session().status(), &state.session().active_run_id),
        (truth.status(), &truth.active_run_id)
    );
    assert_eq!(state.is_busy(), truth.status() != SessionStatus::Idle);
    if !state.is_busy() {
        assert!(state.draft().is_none() && state.approvals().count() == 0);
    }
    assert!(state.draft().is_none_or(|draft| "éb".starts_with(&draft.text)));
    assert!(moments.iter().any(|moment| moment.display.ends_with(state.messages())));
}

fn fetch_what_it_needs(state: &mut SessionState, now: &Moment) {
    if state.needs().snapshot {
        state.apply(now.snapshot());
    }
    if state.needs().newest_page {
        state.apply(Input::NewestPage(now.page(None)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

    #[test]
    fn with_items_dropped_repeated_and_late_it_never_lies_or_goes_back_and_ends_up_right(
        choices in prop::collection::vec(any::<u8>(), 1..40),
        mishaps in prop::collection::vec((0..12u8, any::<Index>()), 40),
    ) {
        let moments = history(&choices);
        let mut state = SessionState::default();
        state.apply(moments[0].snapshot());
        for (now, (mishap, earlier)) in (1..moments.len()).zip(mishaps) {
            let (moment, earlier) = (&moments[now], earlier.get(&moments[..=now]));
            let mut inputs: Vec<_> = moment.watched().collect();
            match mishap {
                0 => inputs.clear(),
                1 => drop(inputs.remove(inputs.len() / 2)),
                2 => inputs.extend_from_within(..),
                3 => inputs.extend(earlier.watched()),
                4 => inputs.push(earlier.snapshot()),
                5 => inputs.push(Input::Row(earlier.row.clone())),
                6 => inputs.insert(0, Input::Row(moment.row.clone())),
                7 => inputs.push(Input::NewestPage(earlier.page(None))),
                8 => inputs.extend(state.older_page_token().map(|token| {
                    Input::OlderPage { token: token.into(), page: earlier.page(Some(token)) }
                })),
                _ => fetch_what_it_needs(&mut state, &moments[now - 1]),
            }
            for input in inputs {
                let before = state.session().event_seq;
                state.apply(input);
                prop_assert!(state.session().event_seq >= before);
                assert_truthful(&state, &moments);
            }
        }

        // As when a watch reconnects.
        let last = moments.last().unwrap();
        state.apply(last.snapshot());
        state.apply(Input::Watch(Item::CaughtUp(CaughtUp { seq: last.row.event_seq })));
        fetch_what_it_needs(&mut state, last);
        while let Some(token) = state.older_page_token() {
            state.apply(Input::OlderPage { token: token.into(), page: last.page(Some(token)) });
        }
        prop_assert_eq!((state.session(), state.messages()), (&last.row, &last.display[..]));
        prop_assert!(state.approvals().eq(&last.approvals) && state.needs() == Needs::default());
    }

    #[test]
    fn a_watch_that_misses_nothing_keeps_it_right_with_a_fetch_only_after_an_undo(
        choices in prop::collection::vec(any::<u8>(), 1..40),
    ) {
        let moments = history(&choices);
        let mut state = SessionState::default();
        state.apply(moments[0].snapshot());
        fetch_what_it_needs(&mut state, &moments[0]);
        for moment in &moments[1..] {
            moment.watched().for_each(|input| state.apply(input));
            let newest_page = matches!(moment.event.kind, Some(Kind::HistoryChanged(_)));
            prop_assert_eq!(state.needs(), Needs { newest_page, snapshot: false });
            fetch_what_it_needs(&mut state, moment);
            prop_assert!(state.session() == &moment.row && state.messages().last() == moment.display.last());
            prop_assert!(state.approvals().eq(&moment.approvals));
            prop_assert!(moment.deltas.is_empty() || state.draft().unwrap().text == "éb");
        }
    }

    #[test]
    fn a_list_keeps_the_newest_row_of_each_session_in_any_order_of_arrival(
        arrivals in prop::collection::vec((0..4u8, 0..6u8, any::<bool>()), 0..30),
    ) {
        let row = |id: u8, seq: u8| Session {
            session_id: id.to_string(),
            event_seq: seq.into(),
            updated_at: Some(prost_types::Timestamp { seconds: i64::from(seq) * 4 + i64::from(id), nanos: 0 }),
            ..Default::default()
        };
        let (mut list, mut newest) = (SessionList::default(), std::collections::BTreeMap::new());
        for (id, seq, in_snapshot) in arrivals {
            newest.entry(id).and_modify(|newest| *newest = seq.max(*newest)).or_insert(seq);
            let sessions = newest.keys().map(|other| row(*other, if *other == id { seq } else { 0 })).collect();
            list.apply(match in_snapshot {
                true => watch_sessions_response::Item::Snapshot(SessionsSnapshot { sessions, first: true, last: true }),
                false => watch_sessions_response::Item::Changed(row(id, seq)),
            });
            let mut expected: Vec<_> = newest.iter().map(|(id, seq)| row(*id, *seq)).collect();
            expected.sort_by_key(|row| -row.updated_at.unwrap().seconds);
            prop_assert_eq!(list.rows(), expected);
        }
    }
}

/// A turn that has streamed, runs a tool and waits for an approval.
fn in_mid_turn() -> (SessionState, Session) {
    let (moments, mut state) = (history(&[1, 0]), SessionState::default());
    state.apply(moments[0].snapshot());
    state.apply(Input::NewestPage(moments[0].page(None)));
    moments[1..].iter().flat_map(Moment::watched).for_each(|input| state.apply(input));
    state.apply(Input::Watch(Item::ToolProgress(ToolProgress {
        run_id: "1".into(),
        ..Default::default()
    })));
    assert!(
        state.draft().is_some()
            && state.approvals().count() == 1
            && state.running_tools().count() == 1
    );
    (state, moments[2].row.clone())
}

fn idle_at(event_seq: u64) -> Input {
    Input::Row(Session { status: SessionStatus::Idle.into(), event_seq, ..Default::default() })
}

#[test]
fn an_idle_row_clears_the_turn_and_reloads_but_spares_a_prompt_that_is_not_acknowledged() {
    let (mut state, _) = in_mid_turn();
    for id in ["acknowledged", "not yet"] {
        state.apply(Input::Sending { request_id: id.into(), text: id.into() });
    }
    state.apply(Input::Sent { request_id: "acknowledged".into(), run_id: "9".into() });
    state.apply(idle_at(7));
    assert!(
        state.draft().is_none()
            && state.approvals().count() == 0
            && state.running_tools().count() == 0
    );
    assert_eq!(state.outgoing().map(|prompt| &*prompt.text).collect::<Vec<_>>(), ["not yet"]);
    assert!(state.needs().newest_page && state.is_busy());
    state.apply(Input::SendFailed { request_id: "not yet".into() });
    assert!(!state.is_busy());
}

#[test]
fn the_status_follows_an_owner_that_dies_and_comes_back_without_an_event() {
    let (mut state, waiting) = in_mid_turn();
    state.apply(idle_at(waiting.event_seq));
    assert!(!state.is_busy());
    state.apply(Input::Row(waiting));
    assert!(state.is_busy() && state.approvals().count() == 1);
}

#[test]
fn a_prompt_is_shown_once_whether_its_message_or_its_acknowledgement_comes_first() {
    let (role, visibility) = (Role::User.into(), Visibility::Normal.into());
    let message =
        Message { text: "hi".into(), turn_id: "r".into(), role, visibility, ..Default::default() };
    let added = Input::Watch(Item::Event(Event {
        seq: 3,
        created_at: None,
        kind: Some(Kind::MessageAdded(message)),
    }));
    let sent = Input::Sent { request_id: "q".into(), run_id: "r".into() };
    for order in [[added.clone(), sent.clone()], [sent, added]] {
        let (mut state, _) = in_mid_turn();
        for input in
            [Input::Sending { request_id: "q".into(), text: "hi".into() }].into_iter().chain(order)
        {
            state.apply(input);
            assert_eq!(state.messages().len() + state.outgoing().count(), 1);
        }
    }
}
