//! TLS on the public port, and mutual TLS between services.

use std::{fs, path::Path};

use afterword_client::Client;
use afterword_harness::{Process, channel};
use afterword_proto::internal::v1::{
    CheckHealthRequest, transcript_store_service_client::TranscriptStoreServiceClient,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::prelude::*;

/// Writes `ca.pem` of a new authority, and the `cert.pem` and `key.pem` that it issues.
fn issue() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "a test's authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let cert = CertificateParams::new(["afterword".into(), "127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    for (name, pem) in [("ca", authority.pem()), ("cert", cert.pem()), ("key", key.serialize_pem())]
    {
        fs::write(directory.path().join(format!("{name}.pem")), pem).unwrap();
    }
    directory
}

fn with_files(setup: Setup, table: &str, directory: &Path, names: &[&str]) -> Setup {
    names.iter().fold(setup, |setup, name| {
        setup.set(&format!("{table}.{name}"), directory.join(format!("{name}.pem")).display())
    })
}

fn pem(directory: &tempfile::TempDir, name: &str) -> Vec<u8> {
    fs::read(directory.path().join(format!("{name}.pem"))).unwrap()
}

#[tokio::test]
async fn the_public_port_speaks_only_tls_and_the_commands_find_it() {
    let (own, foreign) = (issue(), issue());
    let setup = with_files(setup(), "tls", own.path(), &["cert", "key"]);
    let stack = setup.env("AFTERWORD_CA_CERT", own.path().join("ca.pem").display()).start().await;
    let (url, token) = (format!("https://{}", stack.address()), stack.token());
    let client = Client::connect_trusting(&url, Some(&token), &pem(&own, "ca")).await.unwrap();
    Api::new(client).create("s").await.say("hi").await;
    assert_eq!(run(&stack, &["ask", "hello"]).await.trim(), "re: hello");

    let authority = reqwest::Certificate::from_pem(&pem(&own, "ca")).unwrap();
    let old = reqwest::Client::builder().no_proxy().http1_only().tls_certs_only([authority]);
    let models = old.build().unwrap().get(format!("{url}/v1/models")).bearer_auth(&token);
    assert_eq!(models.send().await.unwrap().status(), 200);

    assert!(Client::connect_trusting(&url, Some(&token), &pem(&foreign, "ca")).await.is_err());
    let mut plain = session_service_client::SessionServiceClient::new(channel(stack.address()));
    let failure = afterword_client::Error::from(
        plain.list_sessions(ListSessionsRequest::default()).await.unwrap_err(),
    );
    assert_eq!(failure.reason, None);
}

#[tokio::test]
async fn a_certificate_that_cannot_be_used_stops_the_start_and_is_named() {
    let (own, foreign) = (issue(), issue());
    let stack = with_files(setup(), "tls", own.path(), &["cert"]).prepare().await;
    for (key, cause) in [
        (own.path().join("missing.pem"), "cannot read"),
        (own.path().join("cert.pem"), "no private key"),
        (foreign.path().join("key.pem"), "cannot be used together"),
    ] {
        let (started, _, said) =
            output(stack.command(&["serve"]).env("AFTERWORD_TLS__KEY", key)).await;
        assert!(!started && said.contains("`tls") && said.contains(cause), "{said}");
    }
}

#[tokio::test]
async fn services_with_certificates_need_no_secret_and_admit_nobody_without_one() {
    let (own, foreign) = (issue(), issue());
    let stack =
        with_files(setup(), "cluster_tls", own.path(), &["ca", "cert", "key"]).prepare().await;
    let spawn = |args: &[&str]| Process::spawn(stack.command(args), stack.root().join("log"));
    let store = spawn(&["serve", "--role=transcript"]).await;
    let worker = spawn(&["serve", "--role=worker", "--store", &store.address]).await;
    let mut nodes = Vec::new();
    for name in ["one", "two"] {
        let (store, worker) = (&store.address, &worker.address);
        let node = spawn(&[
            "serve",
            "--role=session",
            "--no-auth",
            "--data-dir",
            name,
            "--store",
            store,
            "--workers",
            worker,
        ])
        .await;
        nodes.push((Api::new(Client::connect(&node.address, None).await.unwrap()), node));
    }
    nodes[0].0.create("s").await.say("hi").await;
    nodes[1].0.session("s").say("forwarded").await;

    let trusting = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem(&own, "ca")));
    let holding = |directory| {
        trusting.clone().identity(Identity::from_pem(pem(directory, "cert"), pem(directory, "key")))
    };
    for (tls, is_let_in) in
        [(holding(&own), true), (holding(&foreign), false), (trusting.clone(), false)]
    {
        let endpoint = Endpoint::from_shared(format!("https://{}", store.address))
            .unwrap()
            .tls_config(tls)
            .unwrap();
        let answer = TranscriptStoreServiceClient::new(endpoint.connect_lazy())
            .check_health(CheckHealthRequest {})
            .await;
        // Only one that got past the handshake is given a reason.
        assert_eq!(afterword_client::Error::from(answer.unwrap_err()).reason.is_some(), is_let_in);
    }
}
