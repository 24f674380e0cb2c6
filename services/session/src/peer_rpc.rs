//! `SessionPeerService`. Each call is answered by this node alone.

use std::sync::Arc;

use afterword_kit::{ProfileName, SessionId};
use afterword_proto::{
    internal::v1::{session_peer_service_server::SessionPeerService, subscribe_response::Item, *},
    v1::WatchResponse,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status};

use crate::{actor::Actors, session_list::Pending};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service(pub(crate) Arc<Actors>);

#[tonic::async_trait]
impl SessionPeerService for Service {
    type SubscribeStream = BoxStream<'static, Result<SubscribeResponse, Status>>;
    type WatchChangesStream = BoxStream<'static, Result<WatchChangesResponse, Status>>;

    async fn subscribe(&self, request: Request<SubscribeRequest>) -> Reply<Self::SubscribeStream> {
        let SubscribeRequest { profile, session_id } = request.into_inner();
        let session = self.0.session(ProfileName::parse(&profile)?, SessionId::parse(&session_id)?);
        let mut subscription = session.subscribe_here().await?;
        let opening = Item::Opening(subscribe_response::Opening {
            head: Some((&subscription.head).into()),
            snapshot: subscription.snapshot.take().map(|snapshot| *snapshot),
            open_run_ids: subscription.open_run_ids.iter().map(String::from).collect(),
        });
        let live = stream::unfold(subscription, |mut subscription| async {
            let item = Arc::unwrap_or_clone(subscription.next().await?);
            Some((Item::Live(WatchResponse { item: Some(item) }), subscription))
        });
        let items = stream::iter([opening]).chain(live);
        Ok(items.map(|item| Ok(SubscribeResponse { item: Some(item) })).boxed().into())
    }

    async fn watch_changes(
        &self,
        request: Request<WatchChangesRequest>,
    ) -> Reply<Self::WatchChangesStream> {
        let subscription =
            self.0.node().lists.subscribe(&ProfileName::parse(&request.get_ref().profile)?);
        let changes = stream::unfold(subscription, |subscription| async {
            let change = match subscription.next().await {
                Pending::Everything => {
                    WatchChangesResponse { everything: true, session_ids: Vec::new() }
                }
                Pending::Sessions(ids) => {
                    let session_ids = ids.iter().map(String::from).collect();
                    WatchChangesResponse { everything: false, session_ids }
                }
            };
            Some((Ok(change), subscription))
        });
        let actors = Arc::clone(&self.0);
        Ok(changes.take_until(async move { actors.drained().await }).boxed().into())
    }

    async fn recheck(&self, request: Request<RecheckRequest>) -> Reply<RecheckResponse> {
        if let Ok(erased) = ProfileName::parse(&request.get_ref().erased_profile) {
            self.0.forget(&erased);
        }
        let node = self.0.node();
        node.tokens.recheck(&node.store).await;
        Ok(RecheckResponse {}.into())
    }
}
