//! A client for Afterword's public API: a connection with its token, and typed errors.

mod error;

use std::time::Duration;

pub use afterword_proto::{Reason, v1};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use v1::{
    admin_service_client::AdminServiceClient, knowledge_service_client::KnowledgeServiceClient,
    profile_service_client::ProfileServiceClient, session_service_client::SessionServiceClient,
};

pub use crate::error::{ConnectError, Error};

/// What the generated clients send their calls through.
pub type Transport = InterceptedService<Channel, Credential>;

/// A connection to a session node. Clones share it, and it reconnects by itself.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
}

impl Client {
    /// Connects to `HOST:PORT`. The token may be left out for a server that runs with `--no-auth`.
    pub async fn connect(address: &str, token: Option<&str>) -> Result<Self, ConnectError> {
        let header =
            token.map(|token| AsciiMetadataValue::try_from(format!("Bearer {}", token.trim())));
        let mut header = header.transpose().map_err(|_| ConnectError::Token)?;
        header.iter_mut().for_each(|header| header.set_sensitive(true));

        let authority = address.strip_prefix("http://").unwrap_or(address);
        let endpoint = Endpoint::from_shared(format!("http://{authority}"))
            .ok()
            .filter(|endpoint| endpoint.uri().port().is_some())
            .ok_or_else(|| ConnectError::Address(address.to_owned()))?
            .connect_timeout(Duration::from_secs(5))
            .http2_keep_alive_interval(Duration::from_secs(10))
            .keep_alive_timeout(Duration::from_secs(10));
        let channel = endpoint.connect().await.map_err(|source| ConnectError::Unreachable {
            address: address.to_owned(),
            source: source.into(),
        })?;
        Ok(Self { transport: InterceptedService::new(channel, Credential(header)) })
    }

    pub fn sessions(&self) -> SessionServiceClient<Transport> {
        SessionServiceClient::new(self.transport.clone())
    }

    pub fn knowledge(&self) -> KnowledgeServiceClient<Transport> {
        KnowledgeServiceClient::new(self.transport.clone())
    }

    pub fn profiles(&self) -> ProfileServiceClient<Transport> {
        ProfileServiceClient::new(self.transport.clone())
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
