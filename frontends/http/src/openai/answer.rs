//! A reply in OpenAI's form, whole or as server-sent events.

use std::convert::Infallible;

use afterword_kit::now_micros;
use afterword_proto::v1::{Usage, Warning, WarningKind};
use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{
    failure::Failure,
    pieces::{Piece, Reply},
    question::Question,
};
use crate::body;

pub(super) async fn respond(reply: Reply, question: &Question) -> Result<Response, Failure> {
    let Reply { id, model, mut pieces } = reply;
    let object = if question.is_streamed { "chat.completion.chunk" } else { "chat.completion" };
    let mut head = json!({"id": format!("chatcmpl-{id}"), "object": object, "created": now_micros() / 1_000_000, "model": model});
    if question.is_streamed {
        // Until there is one, a failure can still be an HTTP status.
        let first = pieces.try_next().await?;
        let (opening, wants_usage) =
            (chunk(&head, json!({"role": "assistant", "content": ""}), None), question.wants_usage);
        let chunks = stream::iter(first.map(Ok))
            .chain(pieces)
            .flat_map(move |piece| stream::iter(chunks(&head, piece, wants_usage)));
        let events = stream::iter([opening.to_string()])
            .chain(chunks)
            .map(|data| Ok::<_, Infallible>(Event::default().data(data)));
        return Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response());
    }

    let (mut text, mut reasoning) = (String::new(), String::new());
    while let Some(piece) = pieces.try_next().await? {
        match piece {
            Piece::Text(more) => text.push_str(&more),
            Piece::Reasoning(more) => reasoning.push_str(&more),
            Piece::End { usage, warnings } => {
                let mut message = json!({"role": "assistant", "content": text, "refusal": null});
                if !reasoning.is_empty() {
                    message["reasoning_content"] = json!(reasoning);
                }
                head["choices"] = json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(&warnings)}]);
                head["usage"] = describe(usage);
                add_warnings(&mut head, &warnings);
            }
        }
    }
    Ok(body::json(&head))
}

fn chunks(head: &Value, piece: Result<Piece, Failure>, wants_usage: bool) -> Vec<String> {
    match piece {
        Ok(Piece::Text(text)) => vec![chunk(head, json!({"content": text}), None).to_string()],
        Ok(Piece::Reasoning(text)) => {
            vec![chunk(head, json!({"reasoning_content": text}), None).to_string()]
        }
        Ok(Piece::End { usage, warnings }) => {
            let (mut last, mut counted) =
                (chunk(head, json!({}), Some(finish_reason(&warnings))), head.clone());
            add_warnings(&mut last, &warnings);
            (counted["choices"], counted["usage"]) = (json!([]), describe(usage));
            let counted = wants_usage.then(|| counted.to_string());
            [last.to_string()].into_iter().chain(counted).chain(["[DONE]".to_owned()]).collect()
        }
        Err(failure) => vec![failure.describe().to_string()],
    }
}

fn chunk(head: &Value, delta: Value, finish_reason: Option<&str>) -> Value {
    let mut chunk = head.clone();
    chunk["choices"] =
        json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason}]);
    chunk
}

fn finish_reason(warnings: &[Warning]) -> &'static str {
    if warnings.iter().any(|warning| warning.kind() == WarningKind::TokenLimit) {
        "length"
    } else {
        "stop"
    }
}

fn add_warnings(answer: &mut Value, warnings: &[Warning]) {
    if !warnings.is_empty() {
        answer["warnings"] = warnings.iter().map(|warning| &*warning.message).collect();
    }
}

fn describe(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
        "prompt_tokens_details": {"cached_tokens": usage.cached_input_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    })
}
