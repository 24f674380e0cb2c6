use afterword_kit::{Reason, SessionId};
use afterword_proto::{
    internal::v1::{Findings, LaunchPolicy, Pass, RunRecord, SessionRecord},
    v1::{Approval, Part, RunError, RunKind, Usage, Warning},
};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{run::Run, session::Session};

prop_compose! {
    /// With a value in each field that its kind has.
    fn run_records()(
        kind in 1..=8,
        state in 1..=6,
        [run_id, a, b, c, d, e, f] in prop::array::uniform("[a-z]{1,8}"),
        (number, attempt, attempts_lost, requests, reply_position) in any::<(u64, u32, u32, u64, Option<u64>)>(),
        (created_at, started_at, ended_at) in any::<(i64, Option<i64>, Option<i64>)>(),
        [yes, no] in any::<[bool; 2]>(),
    ) -> RunRecord {
        let shared = RunRecord {
            run_id, number, kind, state, attempt, created_at, started_at, ended_at,
            usage: Some(Usage { requests, ..Usage::default() }),
            error: yes.then(RunError::default),
            warnings: vec![Warning::default()],
            ..RunRecord::default()
        };
        match shared.kind() {
            RunKind::Turn => RunRecord {
                prompt: vec![Part::text(a)], moa: yes, steers: no, steered_into_run_id: b,
                draft_text: c, draft_reasoning: d, open_call_ids: vec![e], reply_position,
                approvals: vec![Approval { tool: f.clone(), ..Approval::default() }],
                relayed_approvals: vec![Approval { summary: f.clone(), ..Approval::default() }],
                children: vec![afterword_proto::internal::v1::Child { call_id: f.clone(), ..Default::default() }],
                recovery: Some(afterword_proto::internal::v1::Recovery { attempts_lost, ..Default::default() }),
                automatic: no, schedule_id: f,
                ..shared
            },
            RunKind::Review => RunRecord {
                automatic: yes, attempts_lost, summary: a, changeset_id: b,
                passes: vec![Pass { focus: c, ..Pass::default() }],
                findings: Some(Findings { budget_spent: no, ..Findings::default() }),
                ..shared
            },
            RunKind::Curation => RunRecord {
                automatic: yes, attempts_lost, summary: a, changeset_id: b,
                findings: Some(Findings { inspected: attempt, ..Findings::default() }),
                ..shared
            },
            RunKind::Compaction => RunRecord { focus: a, summary: b, ..shared },
            _ => RunRecord { prompt: vec![Part::text(a)], summary: b, ..shared },
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_run_is_written_as_it_was_read(record in run_records()) {
        prop_assert_eq!(Run::try_from(record.clone()).map(RunRecord::from), Ok(record));
    }

    #[test]
    fn a_run_that_lacks_what_it_needs_is_refused(record in run_records(), unknown in prop_oneof![Just(0), 100..200]) {
        for damaged in [
            RunRecord { run_id: String::new(), ..record.clone() },
            RunRecord { kind: unknown, ..record.clone() },
            RunRecord { state: unknown, ..record },
        ] {
            prop_assert_eq!(Run::try_from(damaged).unwrap_err().reason, Reason::StoreUnavailable);
        }
    }
}

#[test]
fn a_session_that_lacks_what_it_needs_is_refused() {
    let new = Session::new(SessionId::fresh(), String::new(), LaunchPolicy::default(), 0);
    let whole = SessionRecord::from(new);
    for damaged in [
        SessionRecord { head: None, ..whole.clone() },
        SessionRecord { detail: Some(Default::default()), ..whole },
    ] {
        assert!(Session::try_from(damaged).is_err());
    }
}
