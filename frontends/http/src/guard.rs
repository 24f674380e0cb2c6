//! Keeps other sites from driving this server through a browser, with or without tokens.
//!
//! Another site's page shows in its `Origin`. One that has pointed its own name at this machine shows in its `Host`.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use url::{Host, Url};

use crate::body::media_type;

const MAX_HEADER_BYTES: usize = 32 << 10;

/// On every answer. The page has no inline script or style, writes no HTML, and loads nothing from elsewhere.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The names that this server goes by, and the other sites that may call it.
#[derive(Clone)]
pub struct Site {
    origins: Arc<[HeaderValue]>,
    hosts: Arc<[String]>,
    has_tls: bool,
    has_tokens: bool,
}

impl Site {
    pub fn new(
        origins: &[String],
        hosts: &[String],
        has_tls: bool,
        has_tokens: bool,
    ) -> Result<Self> {
        let host = |text: &String| {
            let advice = || {
                format!(
                    "`web_hosts`: `{text}` is not a host's name; give one such as chat.example.org, with no port"
                )
            };
            Host::parse(text)
                .ok()
                .filter(|_| !text.contains('*'))
                .map(|host| host.to_string())
                .with_context(advice)
        };
        Ok(Self {
            origins: origins.iter().map(|text| origin(text)).collect::<Result<_>>()?,
            hosts: hosts.iter().map(host).collect::<Result<_>>()?,
            has_tls,
            has_tokens,
        })
    }

    pub(crate) fn origins(&self) -> &[HeaderValue] {
        &self.origins
    }

    /// Where a request's sender finds the page.
    pub(crate) fn address(&self, request: &Request) -> String {
        let scheme = if self.has_tls { "https" } else { "http" };
        format!("{scheme}://{}", authority(request).as_ref().map_or("localhost", Authority::as_str))
    }

    /// Whether no stranger can point this name here. A certificate settles that; and so nearly does a name that public DNS
    /// cannot have, such as a container's.
    fn goes_by(&self, name: &str) -> bool {
        let name = match Host::parse(name) {
            Ok(Host::Domain(name)) => name,
            address => return address.is_ok(),
        };
        let is_private = !name.contains('.') || name.ends_with(".internal");
        self.has_tls
            || name == "localhost"
            || name.ends_with(".localhost")
            || self.hosts.contains(&name)
            || self.has_tokens && is_private
    }

    fn refusal(&self, request: &Request) -> Option<(StatusCode, &'static str)> {
        let headers = request.headers();
        if headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
            > MAX_HEADER_BYTES
        {
            return Some((
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                "the headers are over 32 KiB\n",
            ));
        }
        let (origin, own) = (headers.get(header::ORIGIN), authority(request));
        // A listed origin needs a token, as gRPC-Web does, so the name that it calls by does not matter.
        if origin.map_or(is_grpc_web(headers), |origin| self.origins.contains(origin)) {
            return None;
        }
        let Some(own) = own.filter(|own| self.goes_by(own.host())) else {
            return Some((
                StatusCode::FORBIDDEN,
                "this server does not go by that `Host`; add the name to `web_hosts`\n",
            ));
        };
        let is_own = |origin: &HeaderValue| {
            let rest = origin.to_str().ok().and_then(|origin| {
                origin.strip_prefix("http://").or(origin.strip_prefix("https://"))
            });
            rest.is_some_and(|rest| own == rest)
        };
        // CORS only keeps an answer from a page. This keeps the call from being made.
        (!origin.is_none_or(is_own))
            .then_some((StatusCode::FORBIDDEN, "this origin is not in `web_origins`\n"))
    }
}

pub(crate) async fn check(State(site): State<Site>, request: Request, next: Next) -> Response {
    let mut response = match site.refusal(&request) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(crate) fn is_grpc_web(headers: &HeaderMap) -> bool {
    media_type(headers).starts_with("application/grpc-web")
}

fn authority(request: &Request) -> Option<Authority> {
    let named = || request.headers().get(header::HOST)?.as_bytes().try_into().ok();
    request.uri().authority().cloned().or_else(named).filter(|own| !own.as_str().contains('@'))
}

/// As a browser sends it: in lower case, and without a default port or a final slash.
fn origin(text: &str) -> Result<HeaderValue> {
    let is_bare = |url: &Url| {
        matches!(url.path(), "" | "/") && url.query().is_none() && !text.contains(['*', '@', '#'])
    };
    let url = Url::parse(text).ok().filter(|url| url.has_host() && is_bare(url));
    let header = url.and_then(|url| url.as_str().trim_end_matches('/').to_lowercase().parse().ok());
    header.with_context(|| {
        format!("`web_origins`: `{text}` is not an origin; name each in full, such as http://localhost:5173 or tauri://localhost")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_no_stranger_controls_is_answered() {
        let site =
            |has_tokens| Site::new(&[], &["Chat.Example.org".into()], false, has_tokens).unwrap();
        for (name, with_tokens, without) in [
            ("127.0.0.1", true, true),
            ("[::1]", true, true),
            ("LOCALHOST", true, true),
            ("chat.example.org", true, true),
            ("session", true, false),
            ("host.docker.internal", true, false),
            ("localhost.example.org", false, false),
            ("127.0.0.1.example.org", false, false),
            ("example.org.", false, false),
            ("", false, false),
        ] {
            assert_eq!(
                [site(true).goes_by(name), site(false).goes_by(name)],
                [with_tokens, without],
                "{name}"
            );
        }
    }
}
