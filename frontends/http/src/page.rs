//! The web page's files, which are in the binary as they are in `page/`.

use axum::{
    extract::Path,
    response::{Html, IntoResponse, Response},
};
use http::{StatusCode, header::CONTENT_TYPE};

macro_rules! files {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("../page/", $name)))),+] };
}

const FILES: &[(&str, &str)] = files![
    "activity.js",
    "api.js",
    "app.js",
    "approvals.js",
    "base.css",
    "chat.css",
    "chat.js",
    "composer.js",
    "dom.js",
    "edits.js",
    "icon.svg",
    "inbox.js",
    "knowledge.css",
    "markdown.js",
    "memories.js",
    "memory.js",
    "messages.js",
    "recall.js",
    "schedules.js",
    "sidebar.js",
    "sign-in.js",
    "skills.js",
    "transcript.js"
];

pub(crate) async fn index() -> Html<&'static str> {
    Html(include_str!("../page/index.html"))
}

pub(crate) async fn file(Path(name): Path<String>) -> Response {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(CONTENT_TYPE, media_type)], *content).into_response()
}
