//! Curation: what it makes of each thing that the model may find, and that every way back still works afterwards.

mod chores;
mod reversal;
mod runs;

use afterword_harness::model::Request;

use crate::prelude::*;

/// Notes on bees say the same, Porto outdates Ghent, `; ` parts facts, and the dentist is seen once.
fn judge(request: &Request) -> Reply {
    let note = ["Note", "Before", "Old"].map(|input| request.input(input)).concat();
    let (new, is_outdated) = (request.input("New"), note.contains("Ghent"));
    let answer = match request.question().unwrap_or_default() {
        "split" => json!({"facts": Vec::from_iter(note.split("; "))}),
        "compare" if note.contains("bees") && new.contains("bees") => json!({"verdict": "same"}),
        "compare" if is_outdated && new.contains("Porto") => json!({"verdict": "changed"}),
        "standing" | "overtaken" if is_outdated => json!({"verdict": "untrue"}),
        "instead" if is_outdated => json!({"verdict": "instead"}),
        "ending" if note.contains("dentist") => {
            json!({"kind": "appointment", "last_day": note.rsplit(' ').next()})
        }
        "when" if request.input("Sentence").contains("asthma") => {
            json!({"topics": "running, pets"})
        }
        _ => return Reply::agreeable(request),
    };
    Reply::text(&answer.to_string())
}

async fn open(setup: Setup) -> (Stack, Api) {
    let stack = setup.start().await;
    stack.model.always(judge);
    let api = stack.api().await;
    (stack, api)
}

async fn begin(api: &Api) -> (Chat, CurateResponse) {
    let request = request!(CurateRequest { profile: &api.profile });
    let started = api.client.sessions().curate(request).await.unwrap().into_inner();
    (api.session(&started.session_id), started)
}

async fn curate(api: &Api) -> Run {
    let (curations, started) = begin(api).await;
    curations.finish(&started.run_id).await
}

async fn texts(api: &Api) -> Vec<String> {
    let mut texts = api.memory_texts().await;
    texts.sort();
    texts
}

async fn taught_on_4_march_2025(stack: &Stack, session_id: &str, words: &str) {
    let (chat, day) =
        (stack.api().await.session(session_id), prost_types::Timestamp::date(2025, 3, 4).unwrap());
    let said = request!(Message { role: Role::User, text: words, created_at: day });
    chat.try_import(vec![said], false).await.unwrap();
    review(stack, &chat, [Reply::remember(words, words)]).await;
}

/// One session has taught a memory, and another has added to it.
async fn taught_twice(stack: &Stack) -> [Chat; 2] {
    let (first, _) = taught(stack, "first", "I play qwertzu").await;
    let second = first.api.import("second", &["I grow zyxwvu"]).await;
    let (id, content) = (&first.api.memories().await[0].memory_id, "I play qwertzu; I grow zyxwvu");
    let replace =
        json!({"action": "replace", "id": id, "content": content, "evidence": "I grow zyxwvu"});
    review(stack, &second, [Reply::call("memory", &replace)]).await;
    assert_eq!(texts(&first.api).await, [content]);
    [first, second]
}
