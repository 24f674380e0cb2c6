//! The scripted model as a program, for the test stack. `docs/operations.md` says what it answers.

use std::time::Duration;

use afterword_harness::model::{Reply, Request, ScriptedModel};
use serde_json::json;

#[tokio::main]
async fn main() {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".to_owned());
    let model = ScriptedModel::start_on(&address).await;
    model.always(answer);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        model.forget_requests();
    }
}

fn answer(request: &Request) -> Reply {
    if request.follows_calls() {
        return Reply::text("Done.");
    }
    if request.is_for_review() {
        return review(request);
    }
    // Prompts that got no answer are joined to the next.
    let prompt = request.last_text().rsplit("\n\n").next().unwrap_or_default();
    match prompt.split_once(' ').unwrap_or((prompt, "")) {
        ("!slow", seconds) => (1..=seconds.parse().unwrap_or(60))
            .fold(Reply::default(), |reply, count| {
                reply.and_text(&format!("{count} ")).pause(Duration::from_secs(1))
            }),
        ("!fail", _) => Reply::status(400, "the prompt asked for a failure"),
        ("!think", text) => Reply::think("Let me think.").and_text(&format!("re: {text}")),
        ("!search", text) => Reply::call("session_search", &json!({"query": text})),
        ("!system", _) => Reply::text(request.system()),
        _ => Reply::text(&format!("re: {prompt}")),
    }
}

/// Proposes each line of the user's that begins with "I ", as it stands.
fn review(request: &Request) -> Reply {
    let messages = request.messages().iter().filter(|message| message["role"] == "user");
    let lines = messages.filter_map(|message| message["content"].as_str()).flat_map(str::lines);
    lines.filter(|line| line.starts_with("I ")).take(16).fold(
        Reply::text("Reviewed."),
        |reply, line| {
            let arguments =
                json!({"action": "add", "target": "user", "content": line, "evidence": line});
            reply.and_call("memory", &arguments.to_string())
        },
    )
}
