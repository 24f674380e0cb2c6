//! What OpenAI's chat completions add to a turn. The three ways take turns, so that the machine's drift meets each alike.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::{
    corpus::MESSAGE_BYTES,
    lab::Lab,
    meter::{milliseconds, percentile},
    rows::Figure,
};

/// As in the row for gRPC, each session has nine timed turns, with histories from 12 messages to 28.
pub(super) async fn beside_grpc(lab: &Lab) -> Result<Vec<Figure>> {
    let (server, frontend) = lab.start().await?;
    let (client, token) = (reqwest::Client::builder().no_proxy().build()?, server.token()?);
    let post = || {
        client.post(format!("http://{}/v1/chat/completions", server.address())).bearer_auth(&token)
    };
    let mut times = [(); 3].map(|()| Vec::new());
    for number in 0..lab.size(40, 1) {
        let opening = || lab.corpus.span(10 * number, 10);
        let mut chat = frontend.open(&frontend.import(opening()).await?).await?;
        let mut apps = [format!("named-{number}"), String::new()].map(|name| App {
            name,
            session_id: None,
            texts: opening().map(str::to_owned).collect(),
        });
        for turn in 0..=9 {
            let (prompt, start) = (lab.corpus.prompt(turn), Instant::now());
            chat.turn(prompt).await?;
            let took = [
                milliseconds(start.elapsed()),
                apps[0].turn(post(), prompt).await?,
                apps[1].turn(post(), prompt).await?,
            ];
            if turn == 0 {
                frontend.await_index().await?;
            } else {
                times.iter_mut().zip(took).for_each(|(times, took)| times.push(took));
            }
        }
    }
    let [grpc, named, unnamed] = times.map(|mut times| percentile(&mut times, 50));
    let figure = |row, own: f64| {
        Figure::new(row, own - grpc).with_note(format!("{own:.2} ms and {grpc:.2} ms"))
    };
    Ok(vec![figure("completions-named", named), figure("completions-unnamed", unnamed)])
}

/// A chat app, which keeps its conversation.
struct App {
    name: String,
    session_id: Option<String>,
    texts: Vec<String>,
}

impl App {
    /// Gives the milliseconds from sending to the stream's end.
    async fn turn(&mut self, post: RequestBuilder, prompt: &str) -> Result<f64> {
        self.texts.push(prompt.to_owned());
        let roles = ["user", "assistant"].into_iter().cycle();
        let messages = Vec::from_iter(
            roles.zip(&self.texts).map(|(role, text)| json!({"role": role, "content": text})),
        );
        let post = post
            .header("x-afterword-session", &self.name)
            .body(json!({"messages": messages, "stream": true}).to_string());

        let start = Instant::now();
        let response = post.send().await?.error_for_status()?;
        let session_id = response
            .headers()
            .get("x-afterword-session")
            .context("no session")?
            .to_str()?
            .to_owned();
        let (events, took) = (response.text().await?, milliseconds(start.elapsed()));

        let chunks = events
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        let reply: String = chunks
            .filter_map(|chunk| Some(chunk["choices"][0]["delta"]["content"].as_str()?.to_owned()))
            .collect();
        ensure!(
            reply.len() == MESSAGE_BYTES && events.ends_with("[DONE]\n\n"),
            "a reply streamed as {events}"
        );
        ensure!(
            *self.session_id.get_or_insert_with(|| session_id.clone()) == session_id,
            "a chat changed its session"
        );
        self.texts.push(reply);
        Ok(took)
    }
}
