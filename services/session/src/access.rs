//! Who is calling, and what they may do. It is decided before anything is looked up, so a refusal says
//! nothing of what exists.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use afterword_kit::{
    Error, Locked, ProfileName, Reason, Result, Secret, StoreClient, blob, layers::Gate,
};
use afterword_proto::{
    internal::v1::FindTokensRequest,
    v1::{Token, TokenAccess},
};
use http::Extensions;
use tokio::sync::{RwLock, watch};

use crate::store::call;

/// Lets people and secret scanners tell what a token is, and spares the store a look for anything else.
const PREFIX: &str = "awt_";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Read,
    Write,
    Admin,
}

/// A caller's token as it is now, or why it no longer holds. `None` is an admin for good.
#[derive(Clone)]
pub(crate) struct Access(Option<watch::Receiver<Result<Token>>>);

impl Access {
    pub(crate) const UNLIMITED: Self = Self(None);

    pub(crate) fn require(&self, need: Need, profile: &ProfileName) -> Result<()> {
        let Some(token) = &self.0 else { return Ok(()) };
        let token = token.borrow();
        match refusal(token.as_ref().map_err(Error::clone)?, need, profile.as_str()) {
            Some(why) => Err(Error::new(Reason::TokenScope, format!("{why}; use another token"))),
            None => Ok(()),
        }
    }

    /// `None` for an admin, who has them all.
    pub(crate) fn profiles(&self) -> Option<Vec<String>> {
        match &*self.0.as_ref()?.borrow() {
            Ok(token) if token.access() == TokenAccess::Admin => None,
            token => Some(token.as_ref().map(|token| token.profiles.clone()).unwrap_or_default()),
        }
    }

    /// Whether it may act in a workspace that only an admin could have chosen.
    pub(crate) fn enters_any_workspace(&self) -> bool {
        let is_trusted =
            |token: &Token| matches!(token.access(), TokenAccess::Admin | TokenAccess::Owner);
        self.0.as_ref().is_none_or(|token| token.borrow().as_ref().is_ok_and(is_trusted))
    }

    /// `None` unless it is a one-time token.
    pub(crate) fn one_time(&self) -> Option<Token> {
        self.0.as_ref()?.borrow().clone().ok().filter(|token| token.redeem_by.is_some())
    }

    /// Whether it holds without the store's word.
    pub(crate) fn is_unlimited(&self) -> bool {
        self.0.is_none()
    }

    /// Resolves when the token is revoked, or loses the profile.
    pub(crate) async fn ended(self, profile: ProfileName) -> Error {
        if let Some(mut token) = self.0.clone() {
            let is_over = |token: &Result<Token>| {
                !token
                    .as_ref()
                    .is_ok_and(|token| refusal(token, Need::Read, profile.as_str()).is_none())
            };
            drop(token.wait_for(is_over).await);
        }
        match self.require(Need::Read, &profile) {
            Ok(()) => std::future::pending().await,
            Err(why) => why,
        }
    }
}

fn refusal(token: &Token, need: Need, profile: &str) -> Option<String> {
    match (token.access(), need) {
        _ if token.redeem_by.is_some() => {
            Some("this one-time token is only good for RedeemToken".into())
        }
        (TokenAccess::Admin, _) => None,
        (_, Need::Admin) => Some("only an admin's token may do this".into()),
        _ if !token.profiles.iter().any(|own| own == profile) => {
            Some(format!("this token is not for profile `{profile}`"))
        }
        (TokenAccess::ReadWrite | TokenAccess::Owner, _) | (TokenAccess::ReadOnly, Need::Read) => {
            None
        }
        (TokenAccess::ReadOnly, Need::Write) => Some("this token is read-only".into()),
        (TokenAccess::Unspecified, _) => {
            Some("this token is of a kind that this release does not know".into())
        }
    }
}

/// A new secret, and the hash that is stored in its place. It has 256 random bits, so a fast hash will do.
pub(crate) fn mint() -> Result<(String, String)> {
    let failed =
        |error| Error::new(Reason::Overloaded, format!("the system gave no random bytes: {error}"));
    let secret = format!("{PREFIX}{}", Secret::generate().map_err(failed)?.expose());
    let hash = blob::id(secret.as_bytes());
    Ok((secret, hash))
}

/// The stored tokens that have been used at this node, by hash.
#[derive(Default)]
pub(crate) struct Tokens {
    known: Mutex<HashMap<String, watch::Sender<Result<Token>>>>,
    /// Shared by lookups, so that none which read a token before it was revoked adds it after a recheck.
    lookups: RwLock<()>,
    /// So that an older answer never overwrites a newer one.
    rechecking: tokio::sync::Mutex<()>,
}

impl Tokens {
    async fn find(&self, store: &StoreClient, secret: &str) -> Result<Option<Access>> {
        let hash = blob::id(secret.as_bytes());
        if let Some(token) = self.known().get(&hash) {
            return Ok(Some(Access(Some(token.subscribe()))));
        }
        let _lookup = self.lookups.read().await;
        let request = FindTokensRequest { sha256s: vec![hash.clone()] };
        let found = call!(store, find_tokens, request)?.tokens.remove(&hash);
        Ok(found.map(|token| {
            Access(Some(
                self.known()
                    .entry(hash)
                    .or_insert_with(|| watch::Sender::new(Ok(token)))
                    .subscribe(),
            ))
        }))
    }

    /// Once this returns, a token that was revoked before it was called opens nothing here.
    pub(crate) async fn recheck(&self, store: &StoreClient) {
        let _alone = self.rechecking.lock().await;
        drop(self.lookups.write().await);
        let sha256s: Vec<_> = self.known().keys().cloned().collect();
        if sha256s.is_empty() {
            return;
        }
        let Ok(mut found) =
            call!(store, find_tokens, FindTokensRequest { sha256s: sha256s.clone() })
        else {
            return;
        };
        let mut known = self.known();
        for hash in sha256s {
            let Some(holders) = known.get(&hash) else { continue };
            let token =
                found.tokens.remove(&hash).ok_or_else(|| invalid("the token has been revoked"));
            let is_gone = token.is_err();
            drop(holders.send_replace(token));
            if is_gone {
                known.remove(&hash);
            }
        }
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<Result<Token>>>> {
        self.known.locked()
    }
}

pub(crate) struct TokenGate {
    /// With none, every caller is an admin.
    pub(crate) bootstrap_token: Option<Secret>,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) store: StoreClient,
}

#[tonic::async_trait]
impl Gate for TokenGate {
    async fn admit(&self, token: Option<&str>, _: &str) -> Result<Extensions> {
        let Self { bootstrap_token, tokens, store } = self;
        let access = match (bootstrap_token, token) {
            (None, _) => Some(Access::UNLIMITED),
            (_, None) => return Err(invalid("no bearer token was sent")),
            (Some(bootstrap), Some(token)) if bootstrap.matches(token.as_bytes()) => {
                Some(Access::UNLIMITED)
            }
            (_, Some(token)) if token.starts_with(PREFIX) => tokens.find(store, token).await?,
            (_, Some(_)) => None,
        };
        let mut extensions = Extensions::new();
        extensions.insert(
            access.ok_or_else(|| invalid("the bearer token is wrong, or has been revoked"))?,
        );
        Ok(extensions)
    }
}

pub(crate) fn invalid(what: &str) -> Error {
    let advice = "send `authorization: Bearer TOKEN`, or set AFTERWORD_TOKEN, with a token from \
                  `afterword token create`, or the one that `afterword token show` prints on the server";
    Error::new(Reason::TokenInvalid, format!("{what}; {advice}"))
}
