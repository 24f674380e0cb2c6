use std::time::Duration;

use afterword_proto::{internal::v1::attempt_response::Item, v1::Part};
use futures::{Stream, StreamExt, stream, stream::BoxStream};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use super::*;
use crate::model::{
    Reply,
    failure::{Failure, Fault},
    stream::ReplyStream,
};

const DIALECTS: [Dialect; 3] = [Dialect::Chat, Dialect::Responses, Dialect::Anthropic];

const IDLE: Duration = Duration::from_secs(60);

/// The deltas and the reply, on a clock that skips every wait.
fn read(
    assembler: Box<dyn Assembler>,
    bytes: impl Stream<Item = Vec<u8>> + Send + 'static,
) -> (Vec<Item>, Result<Reply, Failure>) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let mut deltas = Vec::new();
    let reply = runtime.block_on(async {
        let mut stream = ReplyStream::new(bytes.map(|bytes| Ok(bytes.into())), assembler, IDLE);
        while let Some(items) = stream.next().await? {
            deltas.extend(items);
        }
        stream.finish()
    });
    (deltas, reply)
}

/// A string is sent as it is, and any other value as JSON.
pub(super) fn assemble(
    assembler: impl Assembler + 'static,
    events: impl IntoIterator<Item = Value, IntoIter: Send + 'static>,
) -> Result<Reply, Failure> {
    read(Box::new(assembler), stream::iter(events).map(|event| frame(&event, "\n").into())).1
}

/// The text that streamed, and the reply.
pub(super) fn shown(
    assembler: impl Assembler + 'static,
    events: impl IntoIterator<Item = Value, IntoIter: Send + 'static>,
) -> (String, Reply) {
    let bytes = stream::iter(events).map(|event| frame(&event, "\n").into());
    let (deltas, reply) = read(Box::new(assembler), bytes);
    let text = |delta| if let Item::TextDelta(text) = delta { Some(text) } else { None };
    (deltas.into_iter().filter_map(text).collect(), reply.unwrap())
}

fn frame(event: &Value, newline: &str) -> String {
    format!(
        "data: {}{newline}{newline}",
        event.as_str().map_or_else(|| event.to_string(), str::to_owned)
    )
}

fn assembler(dialect: Dialect) -> Box<dyn Assembler> {
    match dialect {
        Dialect::Chat => Box::new(chat::Chunks::default()),
        Dialect::Responses => Box::new(responses::Events::default()),
        Dialect::Anthropic => Box::new(anthropic::Events::default()),
    }
}

/// A reply whose reasoning, text and arguments are each made of these pieces.
fn events(dialect: Dialect, pieces: &[String]) -> Vec<Value> {
    if dialect == Dialect::Chat {
        let delta = |(number, piece): (usize, &String)| {
            let call = json!({"index": 0, "function": {"name": (number == 0).then_some("f"), "arguments": piece}});
            json!({"choices": [{"delta": {"reasoning": piece, "content": piece, "tool_calls": [call]}}]})
        };
        return pieces.iter().enumerate().map(delta).chain([json!("[DONE]")]).collect();
    }
    let mut events = Vec::new();
    if dialect == Dialect::Responses {
        for (kind, field) in [
            ("reasoning", "reasoning_text"),
            ("message", "output_text"),
            ("function_call", "function_call_arguments"),
        ] {
            events.push(
                json!({"type": "response.output_item.added", "item": {"type": kind, "name": "f"}}),
            );
            events.extend(
                pieces.iter().map(
                    |piece| json!({"type": format!("response.{field}.delta"), "delta": piece}),
                ),
            );
        }
        events.push(json!({"type": "response.completed"}));
        return events;
    }
    for (index, (kind, field)) in
        [("thinking", "thinking"), ("text", "text"), ("tool_use", "partial_json")]
            .into_iter()
            .enumerate()
    {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": {"type": kind, "name": "f"}}));
        events.extend(pieces.iter().map(
            |piece| json!({"type": "content_block_delta", "index": index, "delta": {field: piece}}),
        ));
    }
    events.push(json!({"type": "message_stop"}));
    events
}

#[test]
fn a_stream_that_never_ends_fails_whatever_it_sends() {
    for dialect in DIALECTS {
        let fault = |bytes: BoxStream<'static, Vec<u8>>| {
            read(assembler(dialect), bytes).1.unwrap_err().fault
        };
        let slowly = |text: &'static str| {
            stream::repeat(text)
                .then(async |text| {
                    tokio::time::sleep(IDLE / 10).await;
                    text.into()
                })
                .boxed()
        };
        assert_eq!(fault(stream::pending().boxed()), Fault::Cut);
        assert_eq!(fault(slowly(": still here\n\n")), Fault::Cut);
        assert_eq!(fault(slowly("data: {}\n\n")), Fault::Cut);
        assert_eq!(fault(stream::repeat(vec![b'a'; 1 << 20]).boxed()), Fault::Cut);

        let mut events = events(dialect, &["a".repeat(1 << 18), "a".repeat(1 << 18)]).into_iter();
        let (first, more) = (events.next().unwrap(), events.next().unwrap());
        assert_eq!(
            fault(
                stream::iter([first])
                    .chain(stream::repeat(more))
                    .map(|event| frame(&event, "\n").into())
                    .boxed()
            ),
            Fault::Rejected
        );
    }
}

#[test]
fn a_whole_reply_is_not_lost_to_a_server_that_keeps_the_stream_open() {
    let last =
        frame(&json!({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]}), "\n");
    let reply =
        read(assembler(Dialect::Chat), stream::iter([last.into()]).chain(stream::pending()))
            .1
            .unwrap();
    assert_eq!(reply.message.parts, [Part::text("hi")]);
}

/// What `events` has none of.
const RARER_EVENTS: [&str; 3] = [
    r#"data: {"choices": [{"index": 0, "delta": {"content": [{"type": "text", "text": "<think>a</think>b"}], "refusal": null, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "a", "signature": "s"}]}}]}

data: {"choices": [{"delta": {"tool_calls": [{"index": 1, "id": "c", "function": {"name": "f", "arguments": {"a": 1}}}]}, "finish_reason": "length"}], "error": null}

data: {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2, "cost": 0.1, "prompt_tokens_details": {"cached_tokens": 3}}}

"#,
    r#"data: {"type": "response.reasoning_summary_part.added", "output_index": 0, "item_id": "r"}

data: {"type": "response.output_item.done", "output_index": 0, "item": {"type": "reasoning", "id": "r", "encrypted_content": "x", "summary": [{"text": "a"}]}}

data: {"type": "response.output_text.delta", "output_index": 1, "item_id": "m", "delta": "é"}

data: {"type": "response.incomplete", "response": {"error": null, "incomplete_details": {"reason": "max_output_tokens"}, "usage": {"input_tokens": 5, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 3}}, "output": [{"type": "message", "id": "m", "content": [{"type": "output_text", "text": "éb"}]}, {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}]}}

"#,
    r#"data: {"type": "message_start", "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 1}}}

data: {"type": "content_block_start", "index": 0, "content_block": {"type": "redacted_thinking", "data": "x"}}

data: {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "s"}}

data: {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}}}

data: {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 2}}

data: {"type": "message_stop"}

"#,
];

#[test]
fn fuzzed_streams_give_a_reply_or_a_failure() {
    for (dialect, rarer) in DIALECTS.into_iter().zip(RARER_EVENTS) {
        let pieces = ["é".into(), "{\"b\": 1}".into()];
        let usual: String =
            events(dialect, &pieces).iter().map(|event| frame(event, "\n")).collect();
        afterword_fuzz::fuzz(dialect.name(), &[&usual, rarer], |bytes| {
            let chunks = Vec::from_iter(bytes.chunks(61).map(<[u8]>::to_vec));
            let reply = read(assembler(dialect), stream::iter(chunks))
                .1
                .map_err(|failure| failure.detail)?;
            assert!(reply.calls().all(|call| !call.name.is_empty() && !call.call_id.is_empty()));
            Ok(format!("{} {}", reply.message.parts.len(), reply.calls().count()))
        });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_stream_reads_the_same_however_its_bytes_are_split(
        dialect in select(&DIALECTS[..]),
        pieces in vec(any::<String>(), 1..5),
        newline in select(vec!["\n", "\r\n", "\r"]),
        step in 1..40usize,
    ) {
        let framed = |event| format!(": a comment{newline}event: some{newline}{}", frame(event, newline));
        let bytes = events(dialect, &pieces).iter().map(framed).collect::<String>().into_bytes();
        let outcome = |step: usize| {
            let (deltas, reply) = read(assembler(dialect), stream::iter(bytes.chunks(step).map(<[u8]>::to_vec).collect::<Vec<_>>()));
            let reply = reply.unwrap();
            (deltas, Part::joined_text(&reply.message.parts), reply.calls().map(|call| call.arguments.clone()).collect::<Vec<_>>())
        };
        let whole = outcome(bytes.len());
        prop_assert_eq!((&whole.1, &whole.2[..]), (&pieces.concat(), &[pieces.concat()][..]));
        prop_assert_eq!(&outcome(step), &whole);
        prop_assert_eq!(&outcome(1), &whole);
    }

    #[test]
    fn a_damaged_stream_gives_a_reply_or_a_failure_and_a_cut_one_never_a_reply(dialect in select(&DIALECTS[..]), at: Index, byte: u8) {
        let events = events(dialect, &["é".into(), "b".into()]);
        let mut bytes = events.iter().map(|event| frame(event, "\n")).collect::<String>().into_bytes();
        let at = at.index(bytes.len() - 2);
        prop_assert!(read(assembler(dialect), stream::iter([bytes[..at].to_vec()])).1.is_err());
        bytes[at] = byte;
        if let Err(failure) = read(assembler(dialect), stream::iter([bytes])).1 {
            prop_assert!(matches!(failure.fault, Fault::Cut | Fault::Rejected));
        }
    }
}
