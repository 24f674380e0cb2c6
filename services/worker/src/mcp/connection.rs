//! One connection to an MCP server: a child process, or a session over HTTP.

use std::{collections::HashMap, io, process::Stdio, time::Duration};

use afterword_kit::describe;
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam,
        ClientCapabilities, ClientConfig, ClientRequest, Implementation, JsonObject, PingRequest,
        ProgressNotificationParam, ProtocolVersion, RequestId, ServerResult, Tool,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
        PeerRequestOptions, RunningService,
    },
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    sync::{broadcast, watch},
    time::{Instant, timeout},
};

use super::Transport;
use crate::http;

const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_LIST_PAGES: usize = 64;
const LAST_WORDS_BYTES: usize = 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// The end of what a child wrote to standard error. It may hold anything, so it is never logged.
pub(super) type LastWords = watch::Sender<Vec<u8>>;

/// Dropping it ends the child, with all that it started.
pub(super) struct Connection(RunningService<RoleClient, Handler>);

/// It declares no capability, so a server can have neither the model nor the user asked anything.
struct Handler {
    progress: broadcast::Sender<ProgressNotificationParam>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            ClientCapabilities::default(),
            Implementation::new("afterword", env!("CARGO_PKG_VERSION")),
        )
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _ = self.progress.send(progress);
    }
}

enum Refusal {
    /// It may speak only the protocol that has no handshake.
    Handshake(String),
    Other(String),
}

impl Connection {
    pub(super) async fn open(
        transport: &Transport,
        last_words: &LastWords,
    ) -> Result<Self, String> {
        match Self::open_as(ClientLifecycleMode::Initialize, transport, last_words).await {
            Ok(connection) => Ok(connection),
            Err(Refusal::Other(why)) => Err(why),
            Err(Refusal::Handshake(why)) => {
                let mode = ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                };
                Self::open_as(mode, transport, last_words).await.map_err(|_| why)
            }
        }
    }

    async fn open_as(
        mode: ClientLifecycleMode,
        transport: &Transport,
        last_words: &LastWords,
    ) -> Result<Self, Refusal> {
        let handler = Handler { progress: broadcast::Sender::new(16) };
        let service = match transport {
            Transport::Unusable(why) => return Err(Refusal::Other(why.clone())),
            Transport::Stdio { command: program, args, env, cwd } => {
                let mut command = Command::new(program);
                command.args(args).env_clear().envs(env).kill_on_drop(true);
                if let Some(cwd) = cwd {
                    command.current_dir(cwd);
                }
                let spawned = TokioChildProcess::builder(command)
                    .stderr(Stdio::piped())
                    .max_line_length(MAX_MESSAGE_BYTES)
                    .spawn();
                let (child, stderr) =
                    spawned.map_err(|error| Refusal::Other(cannot_run(program, &error)))?;
                tokio::spawn(keep_last_words(stderr, last_words.clone()));
                handler.serve_with_lifecycle(child, mode).await
            }
            Transport::Http { url, headers } => {
                let client = http::client(url, CONNECT_TIMEOUT)
                    .map_err(|error| Refusal::Other(describe(&error)))?;
                let headers = headers
                    .iter()
                    .map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
                let headers: Option<HashMap<_, _>> = headers.collect();
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.ok_or_else(|| {
                        Refusal::Other("one of its `headers` is not valid in HTTP".into())
                    })?)
                    .max_sse_event_size(MAX_MESSAGE_BYTES)
                    .max_json_response_size(MAX_MESSAGE_BYTES);
                handler
                    .serve_with_lifecycle(
                        StreamableHttpClientTransport::with_client(client, config),
                        mode,
                    )
                    .await
            }
        };
        service.map(Self).map_err(|error| match (error, transport) {
            (error, _) if error.is_authorization_required() => {
                Refusal::Other("it wants credentials; give them in its `headers`".into())
            }
            (ClientInitializeError::JsonRpcError(error), _) => {
                Refusal::Handshake(format!("it refused the handshake: {}", error.message))
            }
            (
                ClientInitializeError::ConnectionClosed(_)
                | ClientInitializeError::TransportError { .. },
                Transport::Stdio { .. },
            ) => Refusal::Other(
                "it ended as it started; `afterword doctor` shows what it said".into(),
            ),
            (ClientInitializeError::TransportError { error, .. }, _) => Refusal::Handshake(
                format!("{}; check that it is running, and its `url`", describe(&error)),
            ),
            (error, _) => Refusal::Other(describe(&error)),
        })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.0.is_transport_closed()
    }

    /// Even an error shows that it is there.
    pub(super) async fn responds(&self) -> bool {
        let ping = self.0.send_request(ClientRequest::PingRequest(PingRequest::default()));
        matches!(timeout(PING_TIMEOUT, ping).await, Ok(Ok(_) | Err(ServiceError::McpError(_))))
    }

    pub(super) async fn tools(&self) -> Result<Vec<Tool>, ServiceError> {
        Ok(self.0.list_all_tools_with_max_pages(MAX_LIST_PAGES).await?.items)
    }

    /// Dropping the call tells the server to stop.
    pub(super) async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        report: impl Fn(ProgressNotificationParam),
    ) -> Result<CallToolResult, ServiceError> {
        let mut reports = self.0.service().progress.subscribe();
        let request = CallToolRequest::new(
            CallToolRequestParams::new(name.to_owned()).with_arguments(arguments),
        );
        let handle = self
            .0
            .send_cancellable_request(
                ClientRequest::CallToolRequest(request),
                PeerRequestOptions::no_options(),
            )
            .await?;
        let (token, mut unanswered) = (
            handle.progress_token.clone(),
            Unanswered(Some((handle.peer.clone(), handle.id.clone()))),
        );
        let (mut response, mut not_before) =
            (std::pin::pin!(handle.await_response()), Instant::now());
        let response = loop {
            tokio::select! {
                response = &mut response => break response,
                progress = reports.recv() => {
                    if let Some(progress) = progress.ok().filter(|p| p.progress_token == token && Instant::now() >= not_before) {
                        not_before = Instant::now() + PROGRESS_INTERVAL;
                        report(progress);
                    }
                }
            }
        };
        unanswered.0 = None;
        match response? {
            ServerResult::CallToolResult(result) => Ok(result),
            _ => Err(ServiceError::UnexpectedResponse),
        }
    }

    /// Gives a child a moment to end by itself.
    pub(super) async fn close(mut self) {
        let _ = self.0.close().await;
    }
}

/// Cancels a request when it is dropped.
struct Unanswered(Option<(Peer<RoleClient>, RequestId)>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some((peer, id)) = self.0.take() {
            tokio::spawn(async move {
                timeout(
                    PING_TIMEOUT,
                    peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)),
                )
                .await
            });
        }
    }
}

fn cannot_run(program: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound if program.contains(' ') => "its `command` has a space, and was not found; give the program alone, and the rest in `args`".to_owned(),
        io::ErrorKind::NotFound => {
            format!("`{program}`, or its `cwd`, was not found; install it, or give its full path")
        }
        _ => format!("`{program}` cannot be run: {error}"),
    }
}

/// Also keeps a child that writes a lot from blocking on a full pipe.
async fn keep_last_words(stderr: Option<ChildStderr>, last_words: LastWords) {
    let (Some(mut stderr), mut buffer) = (stderr, [0; 4096]) else { return };
    last_words.send_modify(Vec::clear);
    while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
        last_words.send_modify(|words| {
            words.extend_from_slice(&buffer[..read]);
            words.drain(..words.len().saturating_sub(LAST_WORDS_BYTES));
        });
    }
}
