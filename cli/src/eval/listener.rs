//! Stands where a model would, to see what a turn sends it. It refuses every request, so no reply is waited or paid for.

use afterword_client::{Client, v1::*};
use anyhow::{Context, Result};
use axum::{Router, http::StatusCode, routing::post};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};
use url::Url;

pub(super) const MODEL: &str = "listener";

pub(super) struct Listener {
    pub(super) url: Url,
    last: watch::Receiver<String>,
}

impl Listener {
    pub(super) async fn start() -> Result<Self> {
        let (socket, (heard, last)) =
            (TcpListener::bind("127.0.0.1:0").await?, watch::channel(String::new()));
        let url = format!("http://{}", socket.local_addr()?).parse()?;
        let hear = async move |body: String| {
            heard.send_replace(body);
            StatusCode::BAD_REQUEST
        };
        tokio::spawn(
            axum::serve(socket, Router::new().route("/chat/completions", post(hear))).into_future(),
        );
        Ok(Self { url, last })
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
