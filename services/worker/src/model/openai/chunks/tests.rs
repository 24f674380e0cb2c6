use afterword_kit::Reason;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

fn assemble(events: impl IntoIterator<Item = Value>) -> Result<Reply, Failure> {
    let mut assembler = Assembler::default();
    for event in events {
        assembler.push(&event.as_str().map_or_else(|| event.to_string(), str::to_owned))?;
    }
    assembler.finish()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

/// Checks the names and arguments that these pieces add up to, and that the ids are usable.
#[track_caller]
fn check_calls(pieces: &[Value], expected: &[(&str, &str)]) {
    let events = pieces.iter().map(|piece| delta(json!({"tool_calls": [piece]})));
    let reply = assemble(events.chain([json!("[DONE]")])).unwrap();
    let calls: Vec<_> = reply.message.parts.iter().filter_map(Part::as_tool_call).collect();
    assert_eq!(calls.iter().map(|c| (&*c.name, &*c.arguments)).collect::<Vec<_>>(), expected);
    let ids: std::collections::HashSet<_> = calls.iter().map(|call| &call.call_id).collect();
    assert!(ids.len() == calls.len() && !ids.contains(&String::new()));
}

#[test]
fn interleaved_calls_are_told_apart_by_index() {
    check_calls(
        &[
            json!({"index": 1, "id": "x", "function": {"name": "a", "arguments": "{ \"k\""}}),
            json!({"index": 2, "id": "y", "function": {"name": "b", "arguments": "{}"}}),
            json!({"index": 1, "function": {"arguments": ":1}"}}),
            json!({"index": 1, "id": "x", "function": {"name": "a", "arguments": ""}}),
        ],
        &[("a", "{ \"k\":1}"), ("b", "{}")],
    );
}

#[test]
fn calls_that_share_an_index_or_have_none_are_still_told_apart() {
    check_calls(
        &[
            json!({"index": 0, "id": "", "function": {"name": "a", "arguments": "{}"}}),
            json!({"index": 0, "function": {"name": "b", "arguments": {"k": 1}}}),
            json!({"id": "x", "function": {"name": "c", "arguments": "{"}}),
            json!({"id": "y", "function": {"name": "d", "arguments": "{}"}}),
        ],
        &[("a", "{}"), ("b", "{\"k\":1}"), ("c", "{"), ("d", "{}")],
    );
}

#[test]
fn a_reply_needs_a_finish_reason_or_done() {
    let text = || delta(json!({"content": "hi"}));
    assert_eq!(assemble([text()]).unwrap_err().reason, Reason::ModelStreamCut);
    assert!(assemble([text(), json!("[DONE]")]).is_ok());
    assert!(assemble([text(), json!({"choices": [{"finish_reason": "stop"}]})]).is_ok());
}

#[test]
fn the_last_usage_counts() {
    let usage = |tokens: u64| json!({"usage": {"prompt_tokens": 5, "completion_tokens": tokens}});
    let reply = assemble([usage(1), usage(2), json!({"usage": null}), json!("[DONE]")]).unwrap();
    assert_eq!((reply.usage.input_tokens, reply.usage.output_tokens), (5, 2));
}

#[test]
fn an_error_after_a_good_status_fails_the_reply() {
    let failure = assemble([json!({"error": {"code": 429, "message": "slow down"}})]).unwrap_err();
    assert_eq!(
        (failure.reason, &*failure.detail),
        (Reason::ModelRateLimited, "HTTP 429: slow down")
    );
}

#[test]
fn an_endless_reply_is_stopped() {
    let endless = std::iter::repeat(delta(json!({"content": "a".repeat(1 << 20)})));
    assert_eq!(assemble(endless).unwrap_err().reason, Reason::ModelRejected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn text_and_arguments_come_out_as_they_went_in(pieces in vec(any::<String>(), 1..6)) {
        let events = pieces.iter().enumerate().map(|(number, piece)| {
            let function = json!({"name": (number == 0).then_some("tool"), "arguments": piece});
            delta(json!({"content": piece, "tool_calls": [{"index": 0, "function": function}]}))
        });
        let parts = assemble(events.chain([json!("[DONE]")])).unwrap().message.parts;
        prop_assert_eq!(Part::joined_text(&parts), pieces.concat());
        prop_assert_eq!(&parts.iter().find_map(Part::as_tool_call).unwrap().arguments, &pieces.concat());
    }
}
