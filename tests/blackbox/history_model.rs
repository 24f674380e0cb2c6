//! Random operations on two profiles that share session ids, checked after every step against a plain model.
//!
//! The seeds are fixed. `TEST_SEEDS=500` runs that many in their place.

use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::prelude::*;

const STEPS: usize = 70;

#[derive(Clone, Copy, Debug)]
enum Op {
    Submit,
    Cancel,
    /// A turn that leaves its prompt, and no reply.
    Fail,
    Undo(u32),
    Redo,
    /// Of the nth prompt on display, counting round.
    Edit(usize),
    Retry,
    Fork,
    Compact,
    Reset,
    Evict,
    Restart,
}

fn op() -> impl Strategy<Value = Op> {
    prop_oneof![
        10 => Just(Op::Submit),
        2 => Just(Op::Cancel),
        3 => Just(Op::Fail),
        5 => (1..4u32).prop_map(Op::Undo),
        4 => Just(Op::Redo),
        2 => (0..9usize).prop_map(Op::Edit),
        2 => Just(Op::Retry),
        1 => Just(Op::Fork),
        4 => Just(Op::Compact),
        1 => Just(Op::Reset),
        1 => Just(Op::Evict),
        1 => Just(Op::Restart),
    ]
}

#[derive(Clone, Debug)]
struct Row {
    text: String,
    by_user: bool,
    /// The step that hid it.
    hidden_by: Option<usize>,
}

#[derive(Clone, Debug)]
struct Summary {
    text: String,
    /// It stands for the rows before this index.
    covers: usize,
    hidden_by: Option<usize>,
}

/// What a session should be.
#[derive(Clone, Debug, Default)]
struct Model {
    rows: Vec<Row>,
    summaries: Vec<Summary>,
    reset_at: usize,
    undos: Vec<usize>,
}

impl Model {
    fn active(&self, from: usize) -> impl Iterator<Item = (usize, &Row)> {
        self.rows.iter().enumerate().skip(from).filter(|(_, row)| row.hidden_by.is_none())
    }

    fn prompts(&self, from: usize) -> Vec<usize> {
        self.active(from).filter(|(_, row)| row.by_user).map(|(index, _)| index).collect()
    }

    fn summary(&self) -> Option<&Summary> {
        self.summaries.iter().rfind(|s| s.hidden_by.is_none()).filter(|s| s.covers > self.reset_at)
    }

    fn context_start(&self) -> usize {
        self.summary().map_or(self.reset_at, |summary| summary.covers)
    }

    /// What the model should be sent, the summary first.
    fn context(&self) -> Vec<String> {
        let summary = self.summary().map(|summary| summary.text.clone());
        summary
            .into_iter()
            .chain(self.active(self.context_start()).map(|(_, row)| row.text.clone()))
            .collect()
    }

    fn say(&mut self, text: &str, by_user: bool) {
        self.undos.clear();
        self.rows.push(Row { text: text.into(), by_user, hidden_by: None });
    }

    /// Hides the rows `from` an index on, and the summaries of any of their turns.
    fn hide(&mut self, from: usize, step: usize) {
        let turn = self.prompts(0).into_iter().rfind(|prompt| *prompt <= from).unwrap();
        let rows = self.rows[from..].iter_mut().map(|row| &mut row.hidden_by);
        let summaries =
            self.summaries.iter_mut().filter(|s| s.covers > turn).map(|s| &mut s.hidden_by);
        rows.chain(summaries).for_each(|hidden_by| *hidden_by = hidden_by.or(Some(step)));
    }

    fn restore(&mut self, step: usize) {
        let rows = self.rows.iter_mut().map(|row| &mut row.hidden_by);
        for hidden_by in rows.chain(self.summaries.iter_mut().map(|summary| &mut summary.hidden_by))
        {
            hidden_by.take_if(|by| *by == step);
        }
    }

    fn fork(&self) -> Self {
        let renumber = |index| self.active(0).filter(|(old, _)| *old < index).count();
        let live = self.summaries.iter().filter(|summary| summary.hidden_by.is_none());
        Self {
            rows: self.active(0).map(|(_, row)| row.clone()).collect(),
            summaries: live
                .map(|summary| Summary { covers: renumber(summary.covers), ..summary.clone() })
                .collect(),
            reset_at: renumber(self.reset_at),
            undos: Vec::new(),
        }
    }
}

struct Subject {
    chat: Chat,
    model: Model,
    /// The audit view's ids so far, which must never change.
    ids: Vec<String>,
}

impl Subject {
    async fn check(&mut self) {
        let audit = self.chat.messages(MessageView::Audit).await;
        let expected: Vec<_> =
            self.model.rows.iter().map(|row| (&row.text, row.hidden_by.is_some())).collect();
        assert_eq!(audit.iter().map(|m| (&m.text, m.rewound)).collect::<Vec<_>>(), expected);
        let ids: Vec<_> = audit.into_iter().map(|message| message.message_id).collect();
        assert!(ids.starts_with(&self.ids));
        self.ids = ids;

        let display = self.chat.messages(MessageView::Display).await;
        let mut ordinal = 0;
        let shown = self.model.active(self.model.reset_at).map(|(_, row)| {
            ordinal += u32::from(row.by_user);
            (&row.text, ordinal)
        });
        assert_eq!(
            display.iter().map(|m| (&m.text, m.turn_ordinal)).collect::<Vec<_>>(),
            shown.collect::<Vec<_>>()
        );
        let session = self.chat.get().await;
        let preview = display.last().map_or("", |message| &message.text);
        assert_eq!((session.message_count as usize, &*session.preview), (display.len(), preview));
    }

    /// Checks the request of a turn that has started, and adds its reply.
    fn answered(&mut self, stack: &Stack, reply: &str) {
        let request = stack.model.last_request();
        let texts = request
            .texts()
            .into_iter()
            .filter(|text| !["Understood.", "(no reply)"].contains(text));
        assert_eq!(
            texts.map(|text| text.lines().last().unwrap()).collect::<Vec<_>>(),
            self.model.context()
        );
        self.model.say(reply, false);
    }

    /// Returns a fork, if it made one.
    async fn take(&mut self, stack: &Stack, op: Op, step: usize) -> Option<Self> {
        let (chat, prompt, reply) = (self.chat.clone(), format!("q{step}"), format!("a{step}"));
        let answer = reply.clone();
        stack.model.always(move |_| Reply::text(&answer));
        let prompts = self.model.prompts(self.model.reset_at);
        match (op, prompts.last()) {
            (Op::Submit, _) => {
                chat.say(&prompt).await;
                self.model.say(&prompt, true);
                self.answered(stack, &reply);
            }
            (Op::Cancel, _) => {
                chat.cancel(&stalled_turn(stack, &chat, &prompt).await.0).await;
                self.model.say(&prompt, true);
                self.answered(stack, "partial");
            }
            (Op::Fail, _) => {
                stack.model.script([Reply::status(400, "no")]);
                chat.failure(&chat.submit(&prompt).await).await;
                self.model.say(&prompt, true);
            }
            (Op::Undo(_), None) => drop(refused(chat.exec("/undo").await, Reason::NothingToUndo)),
            (Op::Retry | Op::Edit(_), None) => {
                drop(refused(chat.exec("/retry").await, Reason::NothingToUndo))
            }
            (Op::Undo(turns), Some(_)) => {
                let from = prompts[prompts.len().saturating_sub(turns as usize)];
                let undone = chat.undo(turns).await;
                assert_eq!(undone.prefill, self.model.rows[from].text);
                assert_eq!(undone.rewound_count as usize, self.model.active(from).count());
                self.model.hide(from, step);
                self.model.undos.push(step);
            }
            (Op::Redo, _) => match self.model.undos.pop() {
                Some(undo) => chat.exec("/redo").await.map(|_| self.model.restore(undo)).unwrap(),
                None => drop(refused(chat.exec("/redo").await, Reason::NothingToRedo)),
            },
            (Op::Edit(nth), Some(_)) => {
                let from = prompts[nth % prompts.len()];
                chat.finish(&chat.try_edit(&self.ids[from], &prompt).await.unwrap().run_id).await;
                self.model.hide(from, step);
                self.model.say(&prompt, true);
                self.answered(stack, &reply);
            }
            (Op::Retry, Some(&last)) => {
                chat.finish(&chat.exec("/retry").await.unwrap().run_id).await;
                self.model.hide(last + 1, step);
                self.answered(stack, &reply);
            }
            (Op::Fork, _) => {
                return Some(Self {
                    chat: chat.fork("").await,
                    model: self.model.fork(),
                    ids: Vec::new(),
                });
            }
            (Op::Compact, _) => {
                chat.finish(&chat.start_compaction("").await).await;
                // The last two turns stay verbatim, or the last alone if there are only two.
                if let [_, .., kept, _] | [_, kept] =
                    self.model.prompts(self.model.context_start())[..]
                {
                    let covers = self
                        .model
                        .active(0)
                        .map(|(index, _)| index + 1)
                        .filter(|end| *end <= kept)
                        .last();
                    self.model.summaries.push(Summary {
                        text: reply,
                        covers: covers.unwrap(),
                        hidden_by: None,
                    });
                }
            }
            (Op::Reset, _) => {
                chat.exec("/reset").await.unwrap();
                (self.model.reset_at, self.model.undos) = (self.model.rows.len(), Vec::new());
            }
            (Op::Evict, _) => call!(chat, close_session, CloseSessionRequest {}).map(drop).unwrap(),
            (Op::Restart, _) => {}
        }
        None
    }
}

async fn run(seed: u64) {
    let mut runner =
        TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let steps = proptest::collection::vec((0..100usize, op()), STEPS)
        .new_tree(&mut runner)
        .unwrap()
        .current();

    let mut stack = start().await;
    let home = stack.chat("s").await;
    let work = home.api.create_profile("work").await.create("s").await;
    let mut subjects = Vec::from([home, work].map(|chat| Subject {
        chat,
        model: Model::default(),
        ids: Vec::new(),
    }));
    for (step, (pick, op)) in steps.into_iter().enumerate() {
        // Mostly the two that share an id, so that their histories grow deep.
        let pick = if pick < 80 { pick % 2 } else { pick % subjects.len() };
        println!("seed {seed}, step {step}: {op:?} on session {pick}");
        if let Op::Restart = op {
            stack.crash_and_restart().await;
            let client = stack.api().await.client;
            subjects.iter_mut().for_each(|subject| subject.chat.api.client = client.clone());
        }
        let fork = subjects[pick].take(&stack, op, step).await;
        subjects.extend(fork);
        for subject in &mut subjects {
            subject.check().await;
        }
    }
}

#[tokio::test]
async fn the_display_the_audit_view_and_the_models_request_match_a_plain_model_after_every_step() {
    for seed in 0..std::env::var("TEST_SEEDS").map_or(5, |seeds| seeds.parse().unwrap()) {
        run(seed).await;
    }
}
