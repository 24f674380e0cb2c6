//! What the public port speaks beside gRPC.

mod browsers;
mod completions;
mod connect;
mod listings;
mod outside;
mod sessions;

use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::prelude::*;

/// A client of one stack.
#[derive(Clone)]
struct Http {
    client: reqwest::Client,
    origin: String,
    token: String,
    headers: Vec<(&'static str, String)>,
}

struct Answer {
    status: u16,
    session_id: String,
    body: Value,
}

impl Http {
    fn to(stack: &Stack) -> Self {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        Self {
            client,
            origin: format!("http://{}", stack.address()),
            token: stack.token(),
            headers: Vec::new(),
        }
    }

    fn with(&self, name: &'static str, value: &str) -> Self {
        let mut with = self.clone();
        with.headers.push((name, value.to_owned()));
        with
    }

    fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    fn request(&self, method: http::Method, path: &str) -> RequestBuilder {
        let request =
            self.client.request(method, format!("{}{path}", self.origin)).bearer_auth(&self.token);
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    async fn get(&self, path: &str) -> Response {
        soon("an answer", self.request(http::Method::GET, path).send()).await.unwrap()
    }

    async fn send(&self, path: &str, body: impl Into<reqwest::Body>) -> Response {
        soon("an answer", self.request(http::Method::POST, path).body(body).send()).await.unwrap()
    }

    async fn post(&self, path: &str, body: &Value) -> Answer {
        Answer::of(self.send(path, body.to_string()).await).await
    }

    /// `name` is such as `SessionService/Submit`.
    async fn rpc(&self, name: &str, body: Value) -> Answer {
        self.post(&format!("/afterword.v1.{name}"), &body).await
    }

    async fn complete(&self, body: Value) -> Answer {
        self.post(COMPLETIONS, &body).await
    }

    /// The user and the assistant say these in turn.
    async fn chat(&self, texts: &[&str]) -> Answer {
        self.complete(asking(texts, json!({}))).await
    }

    async fn new_token(&self, more: Value) -> Self {
        let created = self.rpc("AdminService/CreateToken", more).await;
        self.with_token(created.body["secret"].as_str().unwrap())
    }
}

impl Answer {
    async fn of(response: Response) -> Self {
        let session_id = response
            .headers()
            .get("x-afterword-session")
            .map_or("", |id| id.to_str().unwrap())
            .to_owned();
        let (status, body) =
            (response.status().as_u16(), soon("a body", response.bytes()).await.unwrap());
        Self { status, session_id, body: serde_json::from_slice(&body).unwrap_or_default() }
    }

    #[track_caller]
    fn text(&self) -> &str {
        self.body["choices"][0]["message"]["content"]
            .as_str()
            .unwrap_or_else(|| panic!("{}", self.body))
    }

    /// Connect's reason, or OpenAI's code.
    fn failure(&self) -> (u16, &str) {
        let named = self.body["details"][0]["debug"]["reason"]
            .as_str()
            .or(self.body["error"]["code"].as_str());
        (self.status, named.unwrap_or_default())
    }
}

const COMPLETIONS: &str = "/v1/chat/completions";

fn asking(texts: &[&str], mut more: Value) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    more["messages"] =
        roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect();
    more
}

async fn started() -> (Stack, Http) {
    let stack = start().await;
    let http = Http::to(&stack);
    (stack, http)
}

/// Reads a stream up to some text, and gives all that has come.
async fn until(response: &mut Response, wanted: &str) -> String {
    let mut heard = String::new();
    while !heard.contains(wanted) {
        let chunk =
            soon(wanted, response.chunk()).await.unwrap().unwrap_or_else(|| panic!("{heard}"));
        heard.push_str(&String::from_utf8_lossy(&chunk));
    }
    heard
}

async fn session_count(http: &Http) -> usize {
    http.rpc("SessionService/ListSessions", json!({})).await.body["sessions"]
        .as_array()
        .map_or(0, Vec::len)
}
