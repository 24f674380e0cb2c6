//! Checks the bearer token before a request's body is read.

use std::{
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::Either;
use tower::{Layer, Service};

use super::{Request, Response, is_probe, refuse};
use crate::{Error, Reason, Result, Secret};

/// What the holder of one secret may call.
pub struct Grant {
    pub secret: Secret,
    /// Takes a path such as `/afterword.v1.SessionService/Submit`.
    pub allows: fn(&str) -> bool,
}

#[derive(Clone)]
pub struct AuthLayer {
    /// `None` lets everyone in.
    grants: Option<Arc<[Grant]>>,
    advice: &'static str,
}

impl AuthLayer {
    /// `advice` tells a refused caller where the right secret is.
    pub fn new(grants: Vec<Grant>, advice: &'static str) -> Self {
        Self { grants: Some(grants.into()), advice }
    }

    pub fn disabled() -> Self {
        Self { grants: None, advice: "" }
    }

    fn check(&self, request: &Request) -> Result<()> {
        let Some(grants) = self.grants.as_ref().filter(|_| !is_probe(request)) else {
            return Ok(());
        };
        let invalid = |what| Error::new(Reason::TokenInvalid, format!("{what}; {}", self.advice));
        let token = bearer_token(request).ok_or_else(|| invalid("no bearer token was sent"))?;
        let grant = grants.iter().find(|grant| grant.secret.matches(token.as_bytes()));
        let grant = grant.ok_or_else(|| invalid("the bearer token is wrong"))?;
        if !(grant.allows)(request.uri().path()) {
            return Err(Error::new(Reason::TokenScope, "this token may not make this call"));
        }
        Ok(())
    }
}

fn bearer_token(request: &Request) -> Option<&str> {
    let header = request.headers().get(http::header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl<S> Layer<S> for AuthLayer {
    type Service = Auth<S>;

    fn layer(&self, inner: S) -> Auth<S> {
        Auth { inner, layer: self.clone() }
    }
}

#[derive(Clone)]
pub struct Auth<S> {
    inner: S,
    layer: AuthLayer,
}

impl<S: Service<Request, Response = Response>> Service<Request> for Auth<S> {
    type Response = Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        match self.layer.check(&request) {
            Ok(()) => Either::Left(self.inner.call(request)),
            Err(error) => Either::Right(ready(Ok(refuse(error)))),
        }
    }
}
