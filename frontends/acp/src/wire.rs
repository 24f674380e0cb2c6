//! JSON-RPC 2.0, one message a line, in both directions.

use std::{
    collections::HashMap,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering},
    },
};

use afterword_kit::Locked;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWriteExt, Stdout},
    sync::oneshot,
};

#[derive(Debug, Serialize)]
pub(super) struct Fault {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

impl Fault {
    pub(super) const PARSE: i32 = -32700;
    pub(super) const INVALID_REQUEST: i32 = -32600;
    pub(super) const NO_METHOD: i32 = -32601;
    pub(super) const INVALID_PARAMS: i32 = -32602;
    pub(super) const INTERNAL: i32 = -32603;
    const NOT_FOUND: i32 = -32002;

    pub(super) fn new(code: i32, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: None }
    }

    pub(super) fn with_reason(self, reason: Option<&str>) -> Self {
        Self { data: reason.map(|reason| json!({"reason": reason})), ..self }
    }
}

impl From<afterword_client::Error> for Fault {
    fn from(error: afterword_client::Error) -> Self {
        let code = match error.code {
            tonic::Code::InvalidArgument => Self::INVALID_PARAMS,
            tonic::Code::NotFound => Self::NOT_FOUND,
            _ => Self::INTERNAL,
        };
        Self::new(code, &error).with_reason(error.reason.map(|reason| reason.name()))
    }
}

/// The other end.
pub(super) struct Editor {
    output: tokio::sync::Mutex<Stdout>,
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
}

impl Editor {
    pub(super) fn new() -> Self {
        Self { output: tokio::io::stdout().into(), last_id: 0.into(), waiting: Mutex::default() }
    }

    pub(super) async fn respond(&self, id: Value, outcome: Result<Value, Fault>) {
        self.send(match outcome {
            Ok(result) => json!({"id": id, "result": result}),
            Err(fault) => json!({"id": id, "error": fault}),
        })
        .await;
    }

    pub(super) async fn update(&self, session_id: &str, update: Value) {
        self.send(json!({"method": "session/update", "params": {"sessionId": session_id, "update": update}})).await;
    }

    /// Sends a request. What it returns waits for the result, which is null after an error.
    pub(super) async fn ask(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Value> + use<> {
        let (id, (reply, result)) =
            (self.last_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.waiting().retain(|_, reply| !reply.is_closed());
        self.waiting().insert(id, reply);
        self.send(json!({"id": id, "method": method, "params": params})).await;
        async { result.await.unwrap_or_default() }
    }

    pub(super) fn hear(&self, id: &Value, result: Value) {
        if let Some(reply) = id.as_u64().and_then(|id| self.waiting().remove(&id)) {
            let _ = reply.send(result);
        }
    }

    async fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let mut output = self.output.lock().await;
        // An editor that has gone closes the input too, which ends the bridge.
        let _ = output.write_all(format!("{message}\n").as_bytes()).await;
        let _ = output.flush().await;
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Value>>> {
        self.waiting.locked()
    }
}
