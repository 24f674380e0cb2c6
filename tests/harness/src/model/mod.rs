//! A model server that answers from a script, records what it is asked, and is as strict as the strictest
//! provider. It speaks all three dialects, and under `/NAME/v1` it also has the rules of the provider of that name.

mod anthropic;
mod openai;
mod question;
mod reply;
mod request;
mod responses;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::Response,
    routing::post,
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

pub use self::{
    reply::{Gate, Reply},
    request::Request,
};
use crate::soon;

type Rule = Box<dyn Fn(&Request) -> Reply + Send>;

struct Script {
    replies: Mutex<VecDeque<Reply>>,
    /// Answers when the replies have run out.
    rule: Mutex<Rule>,
    requests: watch::Sender<Vec<Request>>,
    violations: Mutex<Vec<String>>,
    /// What it says of itself, by path.
    pages: Mutex<HashMap<String, Value>>,
}

pub struct ScriptedModel {
    url: String,
    script: Arc<Script>,
    _server: AbortOnDropHandle<()>,
}

impl ScriptedModel {
    /// Without a script, it answers a prompt with `re: ` and that prompt.
    pub async fn start() -> Self {
        Self::start_on("127.0.0.1:0").await
    }

    pub async fn start_on(address: &str) -> Self {
        let script = Arc::new(Script {
            replies: Mutex::default(),
            rule: Mutex::new(Box::new(|request| {
                Reply::text(&format!("re: {}", request.last_text()))
            })),
            requests: watch::Sender::default(),
            violations: Mutex::default(),
            pages: Mutex::default(),
        });
        let listener = TcpListener::bind(address).await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = Router::new()
            .route("/v1/chat/completions", post(answer))
            .route("/{provider}/v1/chat/completions", post(answer))
            .route("/v1/responses", post(answer))
            .route("/{provider}/v1/responses", post(answer))
            .route("/anthropic/v1/messages", post(answer))
            .fallback(page);
        let router = router.layer(DefaultBodyLimit::disable()).with_state(Arc::clone(&script));
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, script, _server: AbortOnDropHandle::new(server) }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Queues the answers to the next requests.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.script.replies.lock().unwrap().extend(replies);
    }

    /// Answers every request that the script does not.
    pub fn always(&self, rule: impl Fn(&Request) -> Reply + Send + 'static) {
        *self.script.rule.lock().unwrap() = Box::new(rule);
    }

    /// Answers at a path that is no model's, such as `/v1/models`.
    pub fn publish(&self, path: &str, page: Value) {
        self.script.pages.lock().unwrap().insert(path.to_owned(), page);
    }

    /// Has the next reply stream `text` and then wait at the gate that is returned.
    pub fn stall_after(&self, text: &str) -> Gate {
        let gate = Gate::default();
        self.script([Reply::text(text).wait(&gate)]);
        gate
    }

    pub fn requests(&self) -> Vec<Request> {
        self.script.requests.borrow().clone()
    }

    /// For a model that runs for long.
    pub fn forget_requests(&self) {
        self.script.requests.send_modify(Vec::clear);
    }

    pub fn last_request(&self) -> Request {
        self.script.requests.borrow().last().expect("the model was asked something").clone()
    }

    /// Waits for the request with this index.
    pub async fn request(&self, index: usize) -> Request {
        let mut requests = self.script.requests.subscribe();
        soon("a model request", requests.wait_for(|all| all.len() > index)).await.unwrap()[index]
            .clone()
    }
}

impl Drop for ScriptedModel {
    /// An invalid request fails its test, even one that expected the run to fail.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(*self.script.violations.lock().unwrap(), [""; 0], "invalid model requests");
        }
    }
}

async fn page(State(script): State<Arc<Script>>, uri: Uri) -> Result<String, StatusCode> {
    let pages = script.pages.lock().unwrap();
    pages.get(uri.path()).map(Value::to_string).ok_or(StatusCode::NOT_FOUND)
}

async fn answer(
    State(script): State<Arc<Script>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Request::new(uri.path(), &headers, &body);
    let reply = match request.check() {
        Ok(()) => {
            let scripted = script.replies.lock().unwrap().pop_front();
            scripted.unwrap_or_else(|| script.rule.lock().unwrap()(&request))
        }
        Err(violation) => {
            script.violations.lock().unwrap().push(violation.clone());
            Reply::status(400, &violation)
        }
    };
    let response = reply.into_response(&request);
    script.requests.send_modify(|requests| requests.push(request));
    response
}
