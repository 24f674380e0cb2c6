//! `afterword acp`: the agent's side of the Agent Client Protocol, version 1, over the public API.
//!
//! The protocol's own crate is not used. It turns on `serde_json`'s `preserve_order` for the whole binary, and the
//! worker counts on sorted keys to give equal tool schemas equal bytes. It also queues what it sends without a bound.

mod bridge;
mod content;
mod prompt;
mod wire;

use std::{collections::HashMap, sync::Arc};

use afterword_client::{Client, v1::ListCommandsRequest};
use afterword_kit::json::mended;
use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use self::{
    bridge::{Bridge, Opened, Params},
    wire::{Editor, Fault},
};

/// Serves until the editor closes the input. Runs that are open then go on at the server.
pub async fn run(client: Client, profile: String) -> Result<()> {
    let bridge =
        Arc::new(Bridge { client, profile, editor: Editor::new(), hosts: Default::default() });
    // What cancels each session's prompts.
    let mut cancels = HashMap::<String, CancellationToken>::new();
    let (mut lines, mut requests) =
        (BufReader::new(tokio::io::stdin()).split(b'\n'), JoinSet::new());
    while let Some(line) = lines.next_segment().await? {
        while requests.try_join_next().is_some() {}
        if line.trim_ascii().is_empty() {
            continue;
        }
        let parsed = str::from_utf8(&line)
            .map_err(serde::de::Error::custom)
            .and_then(|line| serde_json::from_str(&mended(line)));
        let mut message = match parsed {
            Ok(Value::Object(message)) => message,
            other => {
                let fault = other.map_or_else(
                    |error| Fault::new(Fault::PARSE, error),
                    |_| Fault::new(Fault::INVALID_REQUEST, "not an object"),
                );
                bridge.editor.respond(Value::Null, Err(fault)).await;
                continue;
            }
        };
        let params = message.remove("params").unwrap_or_default();
        // It is looked up here, in the order of the input, so that a cancel cannot overtake its prompt.
        let session_id = params["sessionId"].as_str().unwrap_or_default().to_owned();
        match (message.remove("id"), message.remove("method")) {
            (Some(id), Some(Value::String(method))) => {
                let cancel = cancels.entry(session_id).or_default().clone();
                requests.spawn(answer(Arc::clone(&bridge), id, method, params, cancel));
            }
            (Some(id), _) => bridge.editor.hear(&id, message.remove("result").unwrap_or_default()),
            (None, Some(method)) if method == "session/cancel" => {
                cancels.remove(&session_id).inspect(|prompts| prompts.cancel());
            }
            (None, _) => {}
        }
    }
    // A script may have sent its last request just before it closed the input.
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), requests.join_all()).await;
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), bridge.close()).await;
    Ok(())
}

async fn answer(
    bridge: Arc<Bridge>,
    id: Value,
    method: String,
    params: Value,
    cancel: CancellationToken,
) {
    let mut opened = None;
    let outcome = async {
        match method.as_str() {
            "initialize" => Ok(capabilities()),
            "session/new" => {
                let Opened { session, .. } =
                    opened.insert(Box::pin(bridge.create(parse(params)?)).await?);
                Ok(
                    json!({"sessionId": session.session_id, "configOptions": bridge.options(session).await}),
                )
            }
            "session/load" => {
                let Opened { session, .. } =
                    opened.insert(Box::pin(bridge.load(parse(params)?)).await?);
                Ok(json!({"configOptions": bridge.options(session).await}))
            }
            "session/set_config_option" => bridge.set_option(parse(params)?).await,
            "session/list" => bridge.list(parse(params)?).await,
            "session/prompt" => {
                let Params { session_id, prompt, .. } = parse(params)?;
                Box::pin(prompt::run(&bridge, &session_id, prompt, cancel)).await
            }
            _ => Err(Fault::new(Fault::NO_METHOD, format!("`{method}` is not offered"))),
        }
    };
    let outcome = outcome.await;
    bridge.editor.respond(id, outcome).await;
    // Only now does the editor know the session.
    let Some(Opened { session, notes }) = opened else { return };
    let listed = bridge.client.call(ListCommandsRequest { profile: bridge.profile.clone() }).await;
    for update in
        notes.iter().map(|note| content::report(note)).chain(listed.iter().map(content::commands))
    {
        bridge.editor.update(&session.session_id, update).await;
    }
}

fn capabilities() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": {"name": "afterword", "title": "Afterword", "version": env!("CARGO_PKG_VERSION")},
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "embeddedContext": true},
            "sessionCapabilities": {"list": {}},
        },
        "authMethods": [],
    })
}

fn parse<T: DeserializeOwned + Default>(params: Value) -> Result<T, Fault> {
    let parsed = serde_json::from_value::<Option<T>>(params);
    parsed.map(Option::unwrap_or_default).map_err(|error| Fault::new(Fault::INVALID_PARAMS, error))
}
