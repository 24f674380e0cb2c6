//! Tokens, and the server itself.

use afterword_kit::{Error, ProfileName, Reason, Result, micros, new_id, now_micros, timestamp};
use afterword_proto::{internal::v1 as internal, v1::*};

use super::{
    Call, input,
    paging::{self, List},
};
use crate::{access, store::call};

const MAX_TOKEN_PROFILES: usize = 100;
const ONE_TIME_MICROS: i64 = 5 * 60 * 1_000_000;

pub(crate) async fn create_token(
    call: Call,
    request: CreateTokenRequest,
) -> Result<CreateTokenResponse> {
    let CreateTokenRequest { name, access, mut profiles, one_time, .. } = request;
    input::label("name", &name)?;
    profiles.iter().try_for_each(|profile| ProfileName::parse(profile).map(drop))?;
    profiles.sort();
    profiles.dedup();
    match (input::choice("access", access)?, profiles.len()) {
        (TokenAccess::Unspecified, _) => {
            Err(Error::invalid("access", "is required: read-only, read-write or admin"))
        }
        (TokenAccess::Admin, 0)
        | (
            TokenAccess::ReadOnly | TokenAccess::ReadWrite | TokenAccess::Owner,
            1..=MAX_TOKEN_PROFILES,
        ) => Ok(()),
        (TokenAccess::Admin, _) => {
            Err(Error::invalid("profiles", "must be empty, since an admin has them all"))
        }
        _ => {
            Err(Error::invalid("profiles", format!("must name 1 to {MAX_TOKEN_PROFILES} profiles")))
        }
    }?;

    let token = Some(Token {
        token_id: new_id(),
        name,
        access,
        profiles,
        created_at: Some(timestamp(now_micros())),
        redeem_by: one_time.then(|| timestamp(now_micros() + ONE_TIME_MICROS)),
    });
    let (secret, sha256) = access::mint()?;
    // The receipt is stored, so it must not have the secret.
    let receipt =
        call.receipt(&CreateTokenResponse { token: token.clone(), secret: String::new() });
    let request = internal::CreateTokenRequest {
        profile: call.profile().to_string(),
        token: token.clone(),
        sha256,
        receipt,
    };
    call!(call.node.store, create_token, request)?;
    Ok(CreateTokenResponse { token, secret })
}

/// Of two who redeem it at once, only one can delete it.
pub(crate) async fn redeem_token(
    call: Call,
    token: Option<Token>,
    request: RedeemTokenRequest,
) -> Result<RedeemTokenResponse> {
    call.store.require().await?;
    let in_time = |token: &Token| token.redeem_by.is_some_and(|by| now_micros() <= micros(by));
    let Token { token_id, name, access, profiles, .. } = token.filter(in_time).ok_or_else(spent)?;
    match revoke_token(call.clone(), RevokeTokenRequest { token_id, ..Default::default() }).await {
        Err(error) if error.reason == Reason::TokenNotFound => return Err(spent()),
        outcome => outcome?,
    };
    if request.discard {
        return Ok(RedeemTokenResponse::default());
    }
    let lasting = CreateTokenRequest { name, access, profiles, ..Default::default() };
    let CreateTokenResponse { token, secret } = create_token(call, lasting).await?;
    Ok(RedeemTokenResponse { token, secret })
}

fn spent() -> Error {
    let message = "this is no one-time token, or it has been used or is too old; `afterword web` makes a new link";
    Error::new(Reason::TokenInvalid, message)
}

pub(crate) async fn list_tokens(
    call: Call,
    request: ListTokensRequest,
) -> Result<ListTokensResponse> {
    call.store.require().await?;
    let list = List::new(&call, &["tokens"]);
    let query = internal::ListTokensRequest {
        after_token_id: list.cursor(&request.page_token)?.unwrap_or_default(),
        limit: paging::limit(request.page_size)?,
    };
    let page = call!(call.node.store, list_tokens, query)?;
    let last = page.tokens.last().map(|token| token.token_id.clone());
    Ok(ListTokensResponse { next_page_token: list.token(page.more, last), tokens: page.tokens })
}

pub(crate) async fn revoke_token(
    call: Call,
    request: RevokeTokenRequest,
) -> Result<RevokeTokenResponse> {
    let response = RevokeTokenResponse {};
    let request = internal::DeleteTokenRequest {
        profile: call.profile().to_string(),
        token_id: input::id("token_id", &request.token_id)?.to_owned(),
        receipt: call.receipt(&response),
    };
    super::to_the_end(async move {
        let rpc = || {
            call.node
                .store
                .call_once(request.clone(), |mut c, r| async move { c.delete_token(r).await })
        };
        let deleted = call.with_room(rpc).await;
        // Also after a failure, which may be that of a repeat.
        call.node.recheck_everywhere(None).await;
        deleted.map(drop)
    })
    .await?;
    Ok(response)
}

pub(crate) async fn cluster(call: Call, request: GetClusterRequest) -> Result<GetClusterResponse> {
    let (node, list) = (&call.node, List::new(&call, &["owners", &request.session_id]));
    let query = internal::ListOwnersRequest {
        profile: call.profile().to_string(),
        session_id: input::label("session_id", &request.session_id)?.to_owned(),
        after_session_id: list.cursor(&request.page_token)?.unwrap_or_default(),
        limit: paging::limit(request.page_size)?,
    };
    let (workers, health) = (node.workers.roster.statuses(), node.store.health().await);
    let store = health.store;
    let page = match store.as_ref().is_some_and(|store| !store.engine.is_empty()) {
        true => call!(node.store, list_owners, query)?,
        // This is asked most when the store is in trouble, and the rest is still worth knowing.
        false => return Ok(GetClusterResponse { store, workers, ..Default::default() }),
    };
    let own_id = node.lease.tenure().node_id;
    let describe = |record: internal::NodeRecord| ClusterNode {
        answered: record.node_id == own_id.as_str(),
        name: record.node_name,
        address: record.address,
        lease_expires_at: Some(timestamp(record.expires_at)),
    };
    let nodes = call!(node.store, list_nodes, internal::ListNodesRequest {})?.nodes;
    let last = page.owners.last().map(|owner| owner.session_id.clone());
    Ok(GetClusterResponse {
        store,
        nodes: nodes.into_iter().map(describe).collect(),
        workers,
        next_page_token: list.token(page.more, last),
        owners: page.owners,
    })
}

pub(crate) async fn rebuild_index(
    call: Call,
    _: RebuildIndexRequest,
) -> Result<RebuildIndexResponse> {
    call.store.rebuild_index().await.map(|()| RebuildIndexResponse {})
}

pub(crate) async fn check_model(
    call: Call,
    request: CheckModelRequest,
) -> Result<CheckModelResponse> {
    call.store.require().await?;
    call.node.workers.check_model(call.profile(), input::id("model", &request.model)?).await
}

pub(crate) async fn stop_server(call: Call, _: StopServerRequest) -> Result<StopServerResponse> {
    // An operator may be stopping the server because its store is in trouble, so `default` is not asked for.
    if !call.profile().is_default() {
        call.store.require().await?;
    }
    call.node.stop(Ok(()));
    Ok(StopServerResponse {})
}
