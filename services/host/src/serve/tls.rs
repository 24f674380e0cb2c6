//! Reads the certificates, and tries them, so that a wrong file stops the start and is named.

use std::{fs, future::ready, io, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{Stream, StreamExt};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
    server::TlsStream,
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, Server, ServerTlsConfig};

use crate::settings::Settings;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);

/// Both ends of a connection between services.
#[derive(Clone)]
pub(super) struct Mutual {
    pub(super) server: ServerTlsConfig,
    pub(super) client: ClientTlsConfig,
}

/// Tonic's own acceptor would turn away every client that speaks only HTTP/1.
pub(super) fn public(settings: &Settings) -> Result<Option<TlsAcceptor>> {
    let Some(tls) = &settings.tls else { return Ok(None) };
    let (cert, key) = identity(settings, "tls", &tls.cert, &tls.key)?;
    let configure = || {
        let chain = CertificateDer::pem_slice_iter(cert.as_bytes()).collect::<Result<_, _>>()?;
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        anyhow::Ok(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?)
    };
    let mut config = configure().with_context(|| unfit("tls"))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Some(Arc::new(config).into()))
}

/// The connections whose handshakes succeed in time. None waits for another's.
pub(super) fn accept(
    acceptor: TlsAcceptor,
    connections: impl Stream<Item = io::Result<TcpStream>>,
) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
    let shake = move |connection: io::Result<TcpStream>| {
        let handshake =
            connection.map(|stream| timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream)));
        async {
            match handshake {
                Ok(handshake) => handshake.await.ok()?.ok().map(Ok),
                Err(error) => Some(Err(error)),
            }
        }
    };
    connections.map(shake).buffer_unordered(usize::MAX).filter_map(ready)
}

pub(super) fn mutual(settings: &Settings) -> Result<Option<Mutual>> {
    let Some(tls) = &settings.cluster_tls else { return Ok(None) };
    let (cert, key) = identity(settings, "cluster_tls", &tls.cert, &tls.key)?;
    let identity = Identity::from_pem(cert, key);
    let ca = Certificate::from_pem(read(settings, "cluster_tls.ca", &tls.ca, "CERTIFICATE")?);
    // Services find one another by address, so all their certificates are for one name.
    let name = tls.server_name.as_deref().unwrap_or("afterword");
    let server = ServerTlsConfig::new().identity(identity.clone()).client_ca_root(ca.clone());
    Server::builder().tls_config(server.clone()).with_context(|| unfit("cluster_tls"))?;
    Ok(Some(Mutual {
        server: server.timeout(HANDSHAKE_DEADLINE),
        client: ClientTlsConfig::new().identity(identity).ca_certificate(ca).domain_name(name),
    }))
}

fn identity(settings: &Settings, table: &str, cert: &Path, key: &Path) -> Result<(String, String)> {
    let cert = read(settings, &format!("{table}.cert"), cert, "CERTIFICATE")?;
    Ok((cert, read(settings, &format!("{table}.key"), key, "PRIVATE KEY")?))
}

fn read(settings: &Settings, setting: &str, written: &Path, label: &str) -> Result<String> {
    let path = settings.path(written);
    let bytes =
        fs::read(&path).with_context(|| format!("`{setting}`: cannot read {}", path.display()))?;
    let pem = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    ensure!(
        pem.contains(&format!("{label}-----")) && !pem.contains("ENCRYPTED"),
        "`{setting}`: {} holds no {} in PEM form, without a passphrase",
        path.display(),
        label.to_lowercase()
    );
    Ok(pem)
}

fn unfit(table: &str) -> String {
    format!("`{table}`: the certificate and the key cannot be used together")
}
