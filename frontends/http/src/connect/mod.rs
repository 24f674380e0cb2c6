//! Every public RPC by the Connect protocol, from its descriptors. A plain JSON body works too, also for a stream.
//!
//! A request's body is read only when the RPC asks for it, so after its token and the limit on calls have been checked.

mod codec;
pub(crate) mod failure;

use std::{convert::Infallible, future::ready, time::Duration};

use afterword_kit::Error;
use axum::{
    body::Body,
    extract::{Path, Request},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use http::{HeaderMap, Method, StatusCode, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use prost_reflect::MethodDescriptor;
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status, Streaming};
use tower::ServiceExt;

use self::codec::{Codec, END_OF_STREAM, Undecoded, envelope};
use crate::{body, caller::Caller};

type Messages = BoxStream<'static, Result<Bytes, Status>>;

pub(crate) async fn call(
    caller: Caller,
    Path((service, name)): Path<(String, String)>,
    request: Request,
) -> Response {
    let service =
        caller.gateway.descriptors.get_service_by_name(&format!("afterword.v1.{service}"));
    let Some(method) =
        service.and_then(|service| service.methods().find(|method| method.name() == name))
    else {
        return no_such_path(request.method(), request.uri().path());
    };
    let codec = Codec::of(body::media_type(request.headers()));
    let is_streamed = method.is_server_streaming();
    let messages = open(caller, method, codec, request).await;
    match messages {
        messages if codec.is_enveloped => {
            enveloped(codec, messages.unwrap_or_else(|status| stream::iter([Err(status)]).boxed()))
        }
        Err(status) => failure::response(&status),
        Ok(messages) if is_streamed => lines(messages),
        Ok(messages) => match messages.try_collect::<Vec<_>>().await {
            Ok(mut whole) => {
                ([(CONTENT_TYPE, codec.media_type())], whole.pop().unwrap_or_default())
                    .into_response()
            }
            Err(status) => failure::response(&status),
        },
    }
}

pub(crate) fn no_such_path(method: &Method, path: &str) -> Response {
    let (code, advice) = match path.starts_with("/afterword.v1.") && method != Method::POST {
        true => (StatusCode::METHOD_NOT_ALLOWED, "an RPC is a POST"),
        false => (StatusCode::NOT_FOUND, "there is no such path"),
    };
    let message = format!(
        "{advice}; try POST /afterword.v1.SessionService/ListSessions, or GET / for the page"
    );
    (code, body::json(&failure::describe(&Status::new(Code::Unimplemented, message))))
        .into_response()
}

/// Makes the call, and gives its responses in the client's codec.
async fn open(
    caller: Caller,
    method: MethodDescriptor,
    codec: Codec,
    request: Request,
) -> Result<Messages, Status> {
    let (mut head, given) = request.into_parts();
    body::require_uncompressed(&head.headers)?;
    if method.is_server_streaming() && !codec.is_json && !codec.is_enveloped {
        return Err(Error::invalid(
            "content-type",
            "must be application/connect+proto for a stream",
        )
        .into());
    }
    let deadline = deadline(&head.headers)?;
    let (max_bytes, input) = (caller.gateway.max_request_bytes, method.input());
    let sender = caller.clone();
    let translated = async move {
        let _room = sender.room(body::may_be_large(&given)).await;
        let given = body::read(given, body::json_limit(max_bytes)).await?;
        let frames =
            body::convert(given.len(), move || codec.to_grpc(&input, given, max_bytes)).await??;
        Ok::<_, Status>(Frame::data(frames))
    };
    head.headers.clear();
    head.headers.insert(CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    let request = http::Request::from_parts(
        head,
        tonic::body::Body::new(StreamBody::new(stream::once(translated))),
    );

    let Ok(answer) = within(deadline, caller.oneshot(request)).await?;
    if let Some(status) =
        Status::from_header_map(answer.headers()).filter(|status| status.code() != Code::Ok)
    {
        return Err(status);
    }
    let responses = Streaming::new_response(
        Undecoded,
        answer.into_body(),
        StatusCode::OK,
        None,
        Some(usize::MAX),
    );
    let next = move |mut responses: Streaming<Bytes>| {
        let output = method.output();
        async move {
            let Some(message) = within(deadline, responses.message()).await?? else {
                return Ok(None);
            };
            let message =
                body::convert(message.len(), move || codec.to_client(output, message)).await??;
            Ok(Some((message, responses)))
        }
    };
    Ok(stream::try_unfold(responses, next).boxed())
}

fn deadline(headers: &HeaderMap) -> Result<Option<Instant>, Error> {
    const NAME: &str = "connect-timeout-ms";
    let Some(given) = headers.get(NAME) else { return Ok(None) };
    let millis = given.to_str().ok().and_then(|millis| millis.parse().ok());
    let millis = millis.ok_or_else(|| Error::invalid(NAME, "is no number of milliseconds"))?;
    Ok(Instant::now().checked_add(Duration::from_millis(millis)))
}

async fn within<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Result<T, Status> {
    let Some(deadline) = deadline else { return Ok(work.await) };
    timeout_at(deadline, work)
        .await
        .map_err(|_| Status::deadline_exceeded("the call's own timeout is over"))
}

/// A Connect stream is always a success to HTTP. Its last message says how it ended.
fn enveloped(codec: Codec, messages: Messages) -> Response {
    let frames = stream::unfold(Some(messages), async |messages| {
        let mut messages = messages?;
        let end = match messages.next().await {
            Some(Ok(message)) => return Some((envelope(0, &message), Some(messages))),
            Some(Err(status)) => json!({"error": failure::describe(&status)}),
            None => json!({}),
        };
        Some((envelope(END_OF_STREAM, end.to_string().as_bytes()), None))
    });
    ([(CONTENT_TYPE, codec.media_type())], Body::from_stream(frames.map(Ok::<_, Infallible>)))
        .into_response()
}

/// A stream for `curl`: each message is a line, and so is an error.
fn lines(messages: Messages) -> Response {
    let line = |message: Result<Bytes, Status>| {
        let json = message.unwrap_or_else(|status| {
            json!({"error": failure::describe(&status)}).to_string().into()
        });
        ready(Ok::<_, Infallible>([&json[..], b"\n"].concat()))
    };
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(messages.then(line)))
        .into_response()
}
