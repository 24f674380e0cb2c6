//! Codex's rollouts. A file only grows. Older versions mark a rollback in it and copy a parent into its fork; newer ones
//! begin another file for either, which names the file and the row that it goes on from.

mod files;
mod items;

use std::{collections::HashSet, fs::File};

use anyhow::{Result, ensure};

pub use self::files::find;
use self::{files::Part, items::Typed};
use super::{
    Conversation, Header, Journal, Sink, conversation::Slot, journal, object::Object, row::unknown,
    values::Span,
};

/// Rows that hold nothing of a conversation.
const BOOKKEEPING: [&str; 3] = ["turn_context", "world_state", "token_usage_record"];

pub async fn read(sink: &mut impl Sink, journal: &Journal) -> Result<()> {
    let (meta, parts) = files::parts(journal)?;
    if meta.is_by_an_agent {
        sink.tally("threads that an agent or a schedule began");
        sink.progress(0, journal.bytes());
        return Ok(());
    }
    let mut survey = Survey { header: meta.header, ..Survey::default() };
    for (file, part) in parts.iter().enumerate() {
        journal::each_row(sink, &part.path, |sink, row, span| {
            survey.note(sink, row, (file, span), part)
        })?;
    }
    let slots = survey.slots();
    ensure!(!slots.is_empty() || !survey.has_unknown, "it has no message of a kind that is known");
    let Survey { header, marks, typed, .. } = survey;
    let files: Vec<_> =
        parts.iter().map(|part| File::open(&part.path)).collect::<Result<_, _>>()?;
    let read = |place: usize, row: &mut _| {
        let Mark { file, span, steers, .. } = marks[place];
        journal::revisit(&files[file], span, row, |source, row| {
            items::read(source, &typed, row);
            if steers {
                row.steering();
            }
        })
    };
    let header = Header { title: journal.title.clone(), ..header };
    sink.take(Conversation::new(header, slots, read), journal.bytes()).await
}

/// What a first reading finds.
#[derive(Default)]
struct Survey {
    header: Header,
    marks: Vec<Mark>,
    typed: Typed,
    /// The texts of the items in the user's name.
    items: HashSet<u64>,
    has_unknown: bool,
}

struct Mark {
    file: usize,
    span: Span,
    kind: MarkKind,
    is_abandoned: bool,
    steers: bool,
}

enum MarkKind {
    /// With its texts. The model is sent it, and it is a prompt if an event says that the user typed one of them.
    UserItem(Vec<u64>),
    UserEvent(u64),
    OtherItem,
    TurnStart,
    TurnEnd,
    Rollback(usize),
}

impl Survey {
    fn note(
        &mut self,
        sink: &mut impl Sink,
        row: &Object<'_>,
        (file, span): (usize, Span),
        part: &Part,
    ) {
        let is_abandoned = part.stands_below.is_some_and(|end| row.get::<u64>("ordinal") >= end);
        if is_abandoned && !part.is_own {
            return;
        }
        let (kind, payload) = items::unwrapped(row);
        let payload = payload.as_ref().unwrap_or(row);
        let kind = match (&*kind, &*payload.text("type")) {
            ("session_meta", _) => {
                // A fork has its parent's rows, and so its mark until it sets its own.
                if payload.has("memory_mode") {
                    self.header.is_private = payload.text("memory_mode") == "disabled";
                }
                return;
            }
            ("event_msg", "task_started" | "turn_started") => MarkKind::TurnStart,
            ("event_msg", "task_complete" | "turn_complete" | "turn_aborted") => MarkKind::TurnEnd,
            ("event_msg", "thread_rolled_back") => MarkKind::Rollback(payload.get("num_turns")),
            ("event_msg", _) => match items::typed_text(payload) {
                Some(text) => MarkKind::UserEvent(self.typed.insert(&text)),
                None => return,
            },
            ("response_item", "message") if payload.text("role") == "user" => {
                let texts = items::hashes(payload);
                self.items.extend(&texts);
                MarkKind::UserItem(texts)
            }
            ("response_item" | "compacted", _) => MarkKind::OtherItem,
            (kind, _) if BOOKKEEPING.contains(&kind) => return,
            (kind, _) => {
                self.has_unknown = true;
                return sink.tally(&unknown("rows", kind));
            }
        };
        self.marks.push(Mark { file, span, kind, is_abandoned, steers: false });
    }

    /// Applies the rollbacks, and takes each prompt once.
    fn slots(&mut self) -> Vec<Slot> {
        // The slots at which the turns that stand begin, and whether the turn that has started has had its prompt.
        let (mut slots, mut turns, mut is_prompted) = (Vec::<Slot>::new(), Vec::new(), None);
        // Those that stand, so that no rollback walks over what an earlier one has abandoned.
        let mut standing = Vec::new();
        for (row, mark) in self.marks.iter_mut().enumerate() {
            let is_prompt = match &mark.kind {
                MarkKind::UserItem(texts) => self.typed.has_any(texts),
                MarkKind::UserEvent(text) if self.items.contains(text) => continue,
                MarkKind::UserEvent(_) => true,
                MarkKind::OtherItem => false,
                kind @ (MarkKind::TurnStart | MarkKind::TurnEnd) => {
                    is_prompted = matches!(kind, MarkKind::TurnStart).then_some(false);
                    continue;
                }
                MarkKind::Rollback(count) => {
                    let from = turns.drain(turns.len().saturating_sub(*count)..).next();
                    let gone = standing.drain(from.unwrap_or(standing.len())..);
                    gone.for_each(|slot: usize| slots[slot].is_abandoned = true);
                    is_prompted = None;
                    continue;
                }
            };
            mark.steers = is_prompt && is_prompted == Some(true);
            if is_prompt {
                is_prompted = is_prompted.map(|_| true);
            }
            if !mark.is_abandoned {
                turns.extend((is_prompt && !mark.steers).then_some(standing.len()));
                standing.push(slots.len());
            }
            slots.push(Slot { row, is_abandoned: mark.is_abandoned, goes_on: true });
        }
        slots
    }
}
