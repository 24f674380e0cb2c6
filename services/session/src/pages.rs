//! Pages of messages for clients. While one takes in a large page, the next is read.
//!
//! A page that was read ahead is given only if the store, asked after the request came, still has the same state.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use afterword_kit::{Locked, Result, trace::Cause};
use afterword_proto::internal::v1::{ListMessagesRequest, ShowMessagesResponse as Page};
use tokio::{sync::oneshot, time::timeout};

use crate::store::ProfileStore;

/// Whoever asks for fewer is filling a screen, and may not go on.
const BULK_ROWS: u32 = 500;
const MAX_PAGES: usize = 16;
const MAX_PAGES_PER_PROFILE: usize = 4;
const LIFETIME: Duration = Duration::from_secs(1);

/// Asks the task that holds a page for it.
type Ticket = oneshot::Sender<oneshot::Sender<Page>>;

#[derive(Default)]
pub(crate) struct Pages(Mutex<Vec<(ListMessagesRequest, Ticket)>>);

impl Pages {
    pub(crate) async fn get(
        &self,
        store: &ProfileStore,
        query: ListMessagesRequest,
    ) -> Result<Page> {
        let query = ListMessagesRequest { profile: store.name().to_string(), ..query };
        let page = match self.take(store, &query).await? {
            Some(page) => page,
            None => store.shown_messages(query.clone()).await?,
        };
        if page.cursor.is_some() && query.limit >= BULK_ROWS {
            self.read_ahead(store, ListMessagesRequest { after_position: page.cursor, ..query });
        }
        Ok(page)
    }

    async fn take(
        &self,
        store: &ProfileStore,
        query: &ListMessagesRequest,
    ) -> Result<Option<Page>> {
        let (wanted, ahead) = oneshot::channel();
        let found = {
            let mut tickets = self.tickets();
            let place = tickets.iter().position(|(held, _)| held == query);
            place.map(|place| tickets.swap_remove(place))
        };
        if found.is_none_or(|(_, ticket)| ticket.send(wanted).is_err()) {
            return Ok(None);
        }
        let now = store.shown_messages(ListMessagesRequest { limit: 1, ..query.clone() }).await?;
        // An erasure or a revert changes messages, and leaves their head alone.
        // A parent hides all of a child's rows at once, under the child's old head.
        Ok(ahead.await.ok().filter(|page| {
            (&page.head, &page.knowledge) == (&now.head, &now.knowledge)
                && !now.messages.is_empty()
                && page.messages.starts_with(&now.messages)
        }))
    }

    fn read_ahead(&self, store: &ProfileStore, query: ListMessagesRequest) {
        let (store, (ticket, wanted)) = (store.clone(), oneshot::channel());
        let mut tickets = self.tickets();
        tickets.retain(|(_, ticket)| !ticket.is_closed());
        let own = tickets.iter().filter(|(held, _)| held.profile == query.profile).count();
        if tickets.len() >= MAX_PAGES || own >= MAX_PAGES_PER_PROFILE {
            return;
        }
        tickets.push((query.clone(), ticket));
        tokio::spawn(Cause::current().scope(async move {
            if let Ok(page) = store.shown_messages(query).await
                && let Ok(Ok(taker)) = timeout(LIFETIME, wanted).await
            {
                let _ = taker.send(page);
            }
        }));
    }

    fn tickets(&self) -> MutexGuard<'_, Vec<(ListMessagesRequest, Ticket)>> {
        self.0.locked()
    }
}
