//! Stands where a model would, to see what a turn sends it. It makes the call that it is given, and refuses every
//! other request, so no reply is waited or paid for.

use afterword_client::{Client, v1::*};
use anyhow::{Context, Result};
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use url::Url;

pub(super) const MODEL: &str = "listener";

pub(super) struct Listener {
    pub(super) url: Url,
    last: watch::Receiver<String>,
    /// Its next answer, as a stream.
    next: watch::Sender<Option<String>>,
}

impl Listener {
    pub(super) async fn start() -> Result<Self> {
        let (socket, (heard, last)) =
            (TcpListener::bind("127.0.0.1:0").await?, watch::channel(String::new()));
        let url = format!("http://{}", socket.local_addr()?).parse()?;
        let next = watch::Sender::new(None::<String>);
        let answers = next.clone();
        let hear = async move |body: String| {
            heard.send_replace(body);
            let answer = answers.send_replace(None).ok_or(StatusCode::BAD_REQUEST);
            answer.map(|events| ([(CONTENT_TYPE, "text/event-stream")], events))
        };
        tokio::spawn(
            axum::serve(socket, Router::new().route("/chat/completions", post(hear))).into_future(),
        );
        Ok(Self { url, last, next })
    }

    /// Has it answer the next request with a call to `memory`.
    pub(super) fn calls_memory(&self, arguments: &Value) {
        let function = json!({"name": "memory", "arguments": arguments.to_string()});
        let delta = json!({"tool_calls": [{"index": 0, "id": "call", "function": function}]});
        let chunk =
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]});
        self.next.send_replace(Some(format!("data: {chunk}\n\ndata: [DONE]\n\n")));
    }

    /// All the text that a new session sends with this prompt.
    pub(super) async fn request(
        &self,
        client: &Client,
        profile: &str,
        prompt: &str,
    ) -> Result<String> {
        let profile = || profile.to_owned();
        let new = CreateSessionRequest {
            profile: profile(),
            model: MODEL.to_owned(),
            ..Default::default()
        };
        let session_id = client.call(new).await?.session.context("no session was made")?.session_id;
        let submit = SubmitRequest {
            profile: profile(),
            session_id: session_id.clone(),
            text: prompt.to_owned(),
            ..Default::default()
        };
        let run_id = client.call(submit).await?.run_id;
        client.call(WaitRunRequest { profile: profile(), session_id, run_id }).await?;
        let body: Value =
            serde_json::from_str(&self.last.borrow()).context("a turn sent no request")?;
        let texts = body["messages"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|message| message["content"].as_str());
        Some(texts.collect::<String>())
            .filter(|text| text.ends_with(prompt))
            .context("a turn sent no request")
    }
}
