//! A run's record has the fields of every kind. Each kind reads and writes only its own.

use afterword_kit::{Error, Result, RunId};
use afterword_proto::{
    internal::v1::RunRecord,
    v1::{Part, RunKind, RunState},
};

use super::{lacks, required};
use crate::run::{Compaction, Draft, Life, Manner, Review, Run, SideKind, SideRun, Turn};

impl TryFrom<RunRecord> for Run {
    type Error = Error;

    fn try_from(record: RunRecord) -> Result<Self> {
        let (kind, state) = (record.kind(), record.state());
        let life = Life {
            id: required(RunId::parse(&record.run_id).ok(), "a run's id")?,
            number: record.number,
            state: required((state != RunState::Unspecified).then_some(state), "a run's state")?,
            attempt: record.attempt,
            created_at: record.created_at,
            started_at: record.started_at,
            ended_at: record.ended_at,
            usage: record.usage.unwrap_or_default(),
            error: record.error,
            warnings: record.warnings,
        };
        let side = |life, kind, answer| {
            Self::Side(SideRun { life, kind, prompt: Part::joined_text(&record.prompt), answer })
        };
        Ok(match kind {
            RunKind::Turn => Self::Turn(Turn {
                life,
                prompt: record.prompt,
                manner: Manner {
                    moa: record.moa,
                    sampling: record.sampling.map(Box::new),
                    automatic: record.automatic,
                    schedule_id: record.schedule_id,
                },
                steers: record.steers,
                steered_into: RunId::parse_optional(&record.steered_into_run_id)
                    .map_err(|_| lacks("a steered turn's id"))?,
                draft: Draft { text: record.draft_text, reasoning: record.draft_reasoning },
                open_call_ids: record.open_call_ids,
                approvals: record.approvals,
                approval_digests: record.approval_digests,
                reply_position: record.reply_position,
                recovery: record.recovery.unwrap_or_default(),
                children: record.children,
                relayed: record.relayed_approvals,
            }),
            RunKind::Review | RunKind::Curation => Self::Review(Review {
                life,
                automatic: record.automatic,
                passes: record.passes,
                findings: record.findings.unwrap_or_default(),
                attempts_lost: record.attempts_lost,
                summary: record.summary,
                changeset_id: record.changeset_id,
            }),
            RunKind::Compaction => {
                Self::Compaction(Compaction { life, focus: record.focus, report: record.summary })
            }
            RunKind::Background => side(life, SideKind::Background, record.summary),
            RunKind::Aside => side(life, SideKind::Aside, record.summary),
            RunKind::Title => side(life, SideKind::Title, record.summary),
            RunKind::Check => side(life, SideKind::Check, record.summary),
            RunKind::Unspecified => return Err(lacks("a run's kind")),
        })
    }
}

impl From<Run> for RunRecord {
    fn from(run: Run) -> Self {
        let shared = |life: Life, kind: RunKind| Self {
            run_id: life.id.into(),
            number: life.number,
            kind: kind.into(),
            state: life.state.into(),
            attempt: life.attempt,
            created_at: life.created_at,
            started_at: life.started_at,
            ended_at: life.ended_at,
            usage: Some(life.usage),
            error: life.error,
            warnings: life.warnings,
            ..Self::default()
        };
        match run {
            Run::Turn(turn) => Self {
                prompt: turn.prompt,
                moa: turn.manner.moa,
                sampling: turn.manner.sampling.map(|sampling| *sampling),
                steers: turn.steers,
                steered_into_run_id: turn.steered_into.map_or_else(String::new, String::from),
                draft_text: turn.draft.text,
                draft_reasoning: turn.draft.reasoning,
                open_call_ids: turn.open_call_ids,
                approvals: turn.approvals,
                approval_digests: turn.approval_digests,
                reply_position: turn.reply_position,
                automatic: turn.manner.automatic,
                schedule_id: turn.manner.schedule_id,
                recovery: Some(turn.recovery),
                children: turn.children,
                relayed_approvals: turn.relayed,
                ..shared(turn.life, RunKind::Turn)
            },
            Run::Review(review) => {
                let kind = review.kind();
                Self {
                    automatic: review.automatic,
                    passes: review.passes,
                    findings: Some(review.findings),
                    attempts_lost: review.attempts_lost,
                    summary: review.summary,
                    changeset_id: review.changeset_id,
                    ..shared(review.life, kind)
                }
            }
            Run::Compaction(Compaction { life, focus, report }) => {
                Self { focus, summary: report, ..shared(life, RunKind::Compaction) }
            }
            Run::Side(SideRun { life, kind, prompt, answer }) => Self {
                prompt: vec![Part::text(prompt)],
                summary: answer,
                ..shared(life, kind.into())
            },
        }
    }
}
