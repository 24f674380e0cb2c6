//! What a request's headers say of it.

use afterword_kit::blob;
use http::HeaderMap;

use super::failure::Failure;

pub(crate) const SESSION_HEADER: &str = "x-afterword-session";

pub(super) struct Labels {
    pub(super) profile: String,
    /// Of a new session.
    pub(super) project: String,
    pub(super) name: Option<Name>,
    /// Its `Idempotency-Key`.
    pub(super) key: Option<String>,
    /// OpenAI's libraries say when they send a request again.
    pub(super) is_retry: bool,
    /// The app asks for itself, as Open WebUI can be set to say.
    pub(super) is_task: bool,
    /// A chat that its user wants nothing kept of.
    pub(super) is_temporary: bool,
}

pub(super) struct Name {
    pub(super) session_id: String,
    /// Its client is known to send all of a conversation, every time.
    pub(super) sends_all: bool,
}

impl Labels {
    pub(super) fn read(headers: &HeaderMap) -> Result<Self, Failure> {
        let text = |name: &str| {
            let given = headers.get(name).map_or(&[][..], |value| value.as_bytes());
            str::from_utf8(given)
                .map(str::to_owned)
                .map_err(|_| Failure::invalid(name, "is not UTF-8"))
        };
        let given = |name| text(name).map(|text| Some(text).filter(|text| !text.is_empty()));
        let own = given(SESSION_HEADER)?.map(|session_id| Name { session_id, sends_all: false });
        let of_open_webui = given("x-openwebui-chat-id")?;
        Ok(Self {
            profile: text("x-afterword-profile")?,
            project: text("x-afterword-project")?,
            is_temporary: of_open_webui
                .as_ref()
                .is_some_and(|id| id == "local" || id.starts_with("local:")),
            name: own.or(of_open_webui
                .map(|id| Name { session_id: format!("open-webui-{id}"), sends_all: true })),
            key: given("idempotency-key")?,
            is_retry: given("x-stainless-retry-count")?.is_some_and(|count| count != "0"),
            is_task: given("x-openwebui-task")?
                .is_some_and(|task| !matches!(&*task, "None" | "{{TASK}}")),
        })
    }

    pub(super) fn is_from_open_webui(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.sends_all)
    }

    /// A key counts within one session, so that its use in another cannot pass for a repeat.
    pub(super) fn request_id(&self, session_id: &str) -> Option<String> {
        self.key.as_ref().map(|key| blob::id(format!("{session_id}\0{key}").as_bytes()))
    }
}
