//! The model's replies in the Responses API, which is all that Codex speaks.

use serde_json::{Value, json};

/// It says `walled` only if it cannot write beside its folder.
const COMMAND: &str = "true 2>/dev/null >../outside || echo wal''led";

/// The events of a message that comes in these deltas.
pub(crate) fn message<'a>(deltas: impl Iterator<Item = &'a str> + Clone) -> String {
    let item = |text: String| {
        let content = [json!({"type": "output_text", "text": text})];
        json!({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    };
    let delta = |text| event("output_text.delta", json!({"item_id": "msg_1", "delta": text}));
    event("output_item.added", json!({"item": item(String::new())}))
        + &deltas.clone().map(delta).collect::<String>()
        + &event("output_item.done", json!({"item": item(deltas.collect())}))
}

/// Calls the shell, by whichever name it is offered. `None` once that has shown its walls.
pub(crate) fn command(request: &Value, number: usize) -> Option<String> {
    let last = request["input"].as_array().and_then(|input| input.last()).unwrap_or(&Value::Null);
    if last["type"] == "function_call_output" {
        // An empty reply fails the turn.
        return (!last["output"].to_string().contains("walled")).then(String::new);
    }
    let mut tools = request["tools"].as_array().into_iter().flatten();
    let (name, arguments) = match tools.any(|tool| tool["name"] == "exec_command") {
        true => ("exec_command", json!({"cmd": COMMAND, "login": false})),
        false => ("shell", json!({"command": COMMAND})),
    };
    let (call_id, arguments) = (format!("call_{number}"), arguments.to_string());
    let item =
        json!({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments});
    Some(event("output_item.done", json!({"item": item})))
}

pub(crate) fn ending(input: usize, output: usize) -> String {
    let usage =
        json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output});
    event("completed", json!({"response": {"id": "resp_1", "usage": usage}}))
}

fn event(kind: &str, mut fields: Value) -> String {
    (fields["type"], fields["output_index"]) = (format!("response.{kind}").into(), 0.into());
    format!("data: {fields}\n\n")
}
