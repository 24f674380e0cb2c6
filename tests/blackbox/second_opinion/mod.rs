//! The second opinion: what becomes of a proposal, and of its neighbours, for each thing that the model may find.

mod corrections;
mod findings;
mod forgetting;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use afterword_harness::model::Request;
use serde_json::Value;

use crate::prelude::*;

/// A stack whose model makes the scripted calls, and answers each question by what the test has told it.
struct Court {
    stack: Stack,
    api: Api,
    calls: Arc<Mutex<VecDeque<Reply>>>,
}

/// Answers some questions. Any other gets an agreeable answer.
type Judge = fn(&str, &Request) -> Option<Reply>;

fn answer(answer: &Value) -> Reply {
    Reply::text(&answer.to_string())
}

fn verdict(verdict: &str) -> Option<Reply> {
    Some(answer(&json!({"verdict": verdict})))
}

/// A note that ends in `!` is one that the user's message outdates, whichever way the model is asked.
fn marked(name: &str, request: &Request) -> Option<Reply> {
    let note = ["Note", "Before", "Old"].map(|input| request.input(input)).concat();
    match name {
        "split" => Some(answer(&json!({"facts": Vec::from_iter(note.split("; "))}))),
        _ if !note.contains('!') => None,
        "compare" => verdict("changed"),
        "standing" | "overtaken" => verdict("untrue"),
        "instead" => verdict("instead"),
        _ => None,
    }
}

impl Court {
    async fn open(judge: Judge) -> Self {
        let stack = setup().set("learning.second_opinion", true).set("review_mode", "tools");
        let (stack, calls) =
            (stack.set("models.scripted.retries", 0).start().await, Arc::default());
        let court = Self { api: stack.api().await, stack, calls };
        court.appoint(judge);
        court
    }

    fn appoint(&self, judge: impl Fn(&str, &Request) -> Option<Reply> + Send + 'static) {
        let calls = Arc::clone(&self.calls);
        self.stack.model.always(move |request| {
            let given = match request.question() {
                Some(name) => judge(name, request),
                None => calls.lock().unwrap().pop_front(),
            };
            given.unwrap_or_else(|| Reply::agreeable(request))
        });
    }

    fn will_call(&self, calls: impl IntoIterator<Item = Reply>) {
        self.calls.lock().unwrap().extend(calls);
    }

    /// Reviews a new session with this call.
    async fn review(&self, said: &[&str], call: Reply) -> (Chat, Run) {
        let chat = self.api.import(&format!("s{}", self.api.changesets().await.len()), said).await;
        self.will_call([call]);
        let run = chat.refine("").await;
        (chat, run)
    }

    /// A turn with these calls, and then its check.
    async fn turn(&self, chat: &Chat, prompt: &str, calls: impl IntoIterator<Item = Reply>) -> Run {
        let before = checks(chat).await.len();
        self.will_call(calls);
        chat.say(prompt).await;
        eventually("the check", async || checks(chat).await.into_iter().nth(before)).await
    }

    async fn latest(&self) -> Vec<Edit> {
        self.api.changesets().await.remove(0).edits
    }
}

/// Those that have ended.
async fn checks(chat: &Chat) -> Vec<Run> {
    let ended = chat.events().await.into_iter().filter_map(|event| match event.kind? {
        event::Kind::RunEnded(run) => Some(run),
        _ => None,
    });
    ended.filter(|run| run.kind() == RunKind::Check).collect()
}

fn remove(memory: &Memory, evidence: &str) -> Reply {
    Reply::call(
        "memory",
        &json!({"action": "remove", "id": memory.memory_id, "evidence": evidence}),
    )
}
