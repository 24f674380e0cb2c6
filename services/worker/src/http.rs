//! HTTP clients for the URLs that the operator configured, and for no other.

use std::time::Duration;

use url::{Host, Url};

pub(crate) fn client(url: &Url, connect_timeout: Duration) -> reqwest::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("afterword/", env!("CARGO_PKG_VERSION")))
        // A redirect would take the conversation, and perhaps a key, to a URL that nobody configured.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(connect_timeout);
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    if is_local(url) {
        builder = builder.no_proxy();
    }
    builder.build()
}

pub(crate) fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Without the parts that may hold a key.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
