//! A client for Afterword's public API.
//!
//! - [`Client::call`] makes any unary call, and repeats it safely while the server is away.
//! - [`Client::watch`] and [`Client::watch_sessions`] reconnect by themselves.
//! - [`state`] turns what they deliver into what a frontend draws, and [`wording`] puts that into words.
//!
//! Of Afterword's Rust crates, only `afterword_client`, with what it re-exports, is a promise. The others may
//! change in any release.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use afterword_client::{Client, v1::*};
//!
//! let client = Client::connect("127.0.0.1:7433", Some("TOKEN")).await?;
//! let submit = SubmitRequest { session_id: "s".into(), text: "Hello".into(), ..Default::default() };
//! let run_id = client.call(submit).await?.run_id;
//! let ended = client.call(WaitRunRequest { run_id, ..Default::default() }).await?;
//! # Ok(()) }
//! ```

mod call;
mod error;
mod list;
pub mod state;
mod watch;
pub mod wording;

use std::time::Duration;

pub use afterword_proto::handle;
pub use afterword_proto::{Reason, v1};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};
use v1::{
    admin_service_client::AdminServiceClient, knowledge_service_client::KnowledgeServiceClient,
    profile_service_client::ProfileServiceClient, schedule_service_client::ScheduleServiceClient,
    session_service_client::SessionServiceClient,
};

pub use crate::{
    call::{Call, new_request_id},
    error::{ConnectError, Error},
    list::{Entries, List},
    watch::Watched,
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Of GetSkill with `whole` and of ExportChangesets, the responses that may exceed gRPC's default limit.
const WHOLE_SKILL_BYTES: usize = 17 << 20;

/// What the generated clients send their calls through.
pub type Transport = InterceptedService<Channel, Credential>;

/// A connection to a session node. Clones share it, and it reconnects by itself.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    patience: Duration,
}

impl Client {
    /// Connects to `HOST:PORT`, or with TLS to `https://HOST:PORT`. The token may be left out for a server
    /// that runs with `--no-auth`.
    pub async fn connect(address: &str, token: Option<&str>) -> Result<Self, ConnectError> {
        Self::open(address, token, ClientTlsConfig::new().with_native_roots()).await
    }

    /// As `connect`, trusting these PEM certificates in place of the system's.
    pub async fn connect_trusting(
        address: &str,
        token: Option<&str>,
        ca_pem: &[u8],
    ) -> Result<Self, ConnectError> {
        Self::open(
            address,
            token,
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca_pem)),
        )
        .await
    }

    async fn open(
        address: &str,
        token: Option<&str>,
        tls: ClientTlsConfig,
    ) -> Result<Self, ConnectError> {
        let header =
            token.map(|token| AsciiMetadataValue::try_from(format!("Bearer {}", token.trim())));
        let mut header = header.transpose().map_err(|_| ConnectError::Token)?;
        header.iter_mut().for_each(|header| header.set_sensitive(true));

        let is_secure = address.starts_with("https://");
        let url = if is_secure {
            address.to_owned()
        } else {
            format!("http://{}", address.trim_start_matches("http://"))
        };
        let mut endpoint = Endpoint::from_shared(url)
            .ok()
            .filter(|endpoint| is_secure || endpoint.uri().port().is_some())
            .ok_or_else(|| ConnectError::Address(address.to_owned()))?
            .connect_timeout(CONNECT_DEADLINE)
            .http2_keep_alive_interval(Duration::from_secs(10))
            .keep_alive_timeout(Duration::from_secs(10));
        let unreachable = |source: tonic::transport::Error| ConnectError::Unreachable {
            address: address.to_owned(),
            source: source.into(),
        };
        if is_secure {
            endpoint = endpoint.tls_config(tls.timeout(CONNECT_DEADLINE)).map_err(unreachable)?;
        }
        let channel = endpoint.connect().await.map_err(unreachable)?;
        Ok(Self {
            transport: InterceptedService::new(channel, Credential(header)),
            patience: Duration::from_secs(30),
        })
    }

    /// For how long [`call`](Self::call) repeats a call. It is 30 seconds at first, which outlasts a takeover.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The generated clients make each call once.
    pub fn sessions(&self) -> SessionServiceClient<Transport> {
        SessionServiceClient::new(self.transport.clone())
    }

    pub fn knowledge(&self) -> KnowledgeServiceClient<Transport> {
        KnowledgeServiceClient::new(self.transport.clone())
            .max_decoding_message_size(WHOLE_SKILL_BYTES)
    }

    pub fn profiles(&self) -> ProfileServiceClient<Transport> {
        ProfileServiceClient::new(self.transport.clone())
    }

    pub fn schedules(&self) -> ScheduleServiceClient<Transport> {
        ScheduleServiceClient::new(self.transport.clone())
    }

    pub fn admin(&self) -> AdminServiceClient<Transport> {
        AdminServiceClient::new(self.transport.clone())
    }
}

/// Sends the bearer token with every call.
#[derive(Clone)]
pub struct Credential(Option<AsciiMetadataValue>);

impl Interceptor for Credential {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}
