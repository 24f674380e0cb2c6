//! gRPC-Web.

use axum::{
    Router,
    response::Html,
    routing::{get, post},
};
use tokio::{net::TcpListener, process::Child, sync::mpsc, task::JoinSet};

use crate::prelude::*;

/// An empty ListSessions: its HTTP status and its headers, if it was answered at all.
async fn list(stack: &Stack, origin: &str, token: &str) -> Option<(u16, http::HeaderMap)> {
    let url = format!("http://{}/afterword.v1.SessionService/ListSessions", stack.address());
    let request = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .post(url)
        .body(vec![0; 5])
        .bearer_auth(token);
    let response = request
        .header("content-type", "application/grpc-web")
        .header("origin", origin)
        .send()
        .await
        .ok()?;
    Some((response.status().as_u16(), response.headers().clone()))
}

#[tokio::test]
async fn it_is_off_by_default_and_then_only_for_listed_origins_with_the_token() {
    let stack = start().await;
    assert_eq!(list(&stack, "tauri://localhost", &stack.token()).await.unwrap().0, 403);

    let stack =
        setup().set("web_origins", "tauri://localhost, HTTPS://App.Example:443/").start().await;
    for origin in ["tauri://localhost", "https://app.example"] {
        let (status, headers) = list(&stack, origin, &stack.token()).await.unwrap();
        assert!(
            status == 200
                && headers["access-control-allow-origin"] == origin
                && !headers.contains_key("grpc-status")
        );
        assert_eq!(list(&stack, origin, "wrong").await.unwrap().1["grpc-status"], "16");
    }
    for origin in ["https://app.example.evil", "http://app.example", "null"] {
        assert_eq!(list(&stack, origin, &stack.token()).await.unwrap().0, 403, "{origin}");
    }
    stack.chat("s").await.say("plain gRPC still works").await;
}

#[tokio::test]
async fn a_wildcard_or_no_auth_stops_the_start() {
    for (origin, flag, cause) in [
        ("*", "--role=session,transcript,worker", "not an origin"),
        ("http://a", "--no-auth", "needs the token"),
    ] {
        assert!(
            fail(&setup().set("web_origins", origin).prepare().await, &["serve", flag])
                .await
                .contains(cause)
        );
    }
}

/// A site that has the page, and passes on what that reports.
async fn site(servers: &mut JoinSet<()>) -> (String, mpsc::UnboundedReceiver<String>) {
    let (listener, (reports, heard)) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let router = Router::new()
        .route("/", get(Html(include_str!("../outside/page.html"))))
        .route("/report", post(async move |text: String| drop(reports.send(text))));
    servers.spawn(async { axum::serve(listener, router).await.unwrap() });
    (origin, heard)
}

fn browse(stack: &Stack, origin: &str, profile: &str) -> Child {
    let mut chromium = beside(stack, "chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--remote-debugging-port=0",
        "--no-proxy-server",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]);
    chromium.arg(format!("--user-data-dir={profile}")).arg(format!(
        "{origin}/?server={}&token={}",
        stack.address(),
        stack.token()
    ));
    chromium.stderr(std::process::Stdio::null()).spawn().unwrap()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_page_streams_a_reply_and_the_same_page_at_another_origin_is_refused() {
    let mut servers = JoinSet::new();
    let ((allowed, mut heard), (other, mut heard_from_other)) =
        (site(&mut servers).await, site(&mut servers).await);
    let stack = setup().set("web_origins", &allowed).start().await;
    let (chat, gate) = (stack.chat("s").await, Gate::default());
    stack.model.script([Reply::text("Hel").wait(&gate).and_text("lo")]);

    let browser = browse(&stack, &allowed, "first");
    for expected in ["without the token: status 16", "delta: Hel"] {
        assert_eq!(soon("a report", heard.recv()).await.unwrap(), expected);
    }
    gate.open();
    assert_eq!(soon("a report", heard.recv()).await.unwrap(), "delta: lo");
    drop(browser);

    let _browser = browse(&stack, &other, "second");
    soon("a report", heard_from_other.recv()).await;
    assert_eq!(
        soon("a report", heard_from_other.recv()).await.unwrap(),
        "refused: TypeError: Failed to fetch"
    );
    assert_eq!(chat.texts().await.iter().filter(|text| *text == "from a page").count(), 1);
}
