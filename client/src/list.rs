//! Lists, entry by entry, over as many pages as they have.

use crate::{Call, Client, Error, v1::*};

/// The request of an RPC that answers in pages.
pub trait List: Call {
    type Entry;

    #[doc(hidden)]
    fn paging(&mut self) -> (&mut i32, &mut String);

    /// A page's entries, and the next one's token.
    #[doc(hidden)]
    fn open(page: Self::Response) -> (Vec<Self::Entry>, String);
}

/// Reads a page only when an entry of it is asked for.
pub struct Entries<'a, L: List> {
    client: &'a Client,
    /// For the next page, if there is one.
    request: Option<L>,
    page: std::vec::IntoIter<L::Entry>,
}

impl Client {
    pub fn entries<L: List>(&self, request: L) -> Entries<'_, L> {
        Entries { client: self, request: Some(request), page: Default::default() }.by(usize::MAX)
    }
}

impl<L: List> Entries<'_, L> {
    /// In pages of so many, and not the largest that there are.
    #[must_use]
    pub fn by(mut self, page_size: usize) -> Self {
        if let Some(request) = &mut self.request {
            *request.paging().0 = page_size.try_into().unwrap_or(i32::MAX);
        }
        self
    }

    pub async fn next(&mut self) -> Result<Option<L::Entry>, Error> {
        while self.page.len() == 0
            && let Some(request) = &mut self.request
        {
            let (entries, token) = L::open(self.client.call(request.clone()).await?);
            self.page = entries.into_iter();
            match token.is_empty() {
                true => self.request = None,
                false => *request.paging().1 = token,
            }
        }
        Ok(self.page.next())
    }

    pub async fn find(
        &mut self,
        is_wanted: impl Fn(&L::Entry) -> bool,
    ) -> Result<Option<L::Entry>, Error> {
        while let Some(entry) = self.next().await? {
            if is_wanted(&entry) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

macro_rules! lists {
    ($($request:ty => $field:ident: $entry:ty;)*) => {$(
        impl List for $request {
            type Entry = $entry;

            fn paging(&mut self) -> (&mut i32, &mut String) {
                (&mut self.page_size, &mut self.page_token)
            }

            fn open(page: Self::Response) -> (Vec<$entry>, String) {
                (page.$field, page.next_page_token)
            }
        }
    )*};
}

lists! {
    ExportChangesetsRequest => changesets: WholeChangeset;
    ExportErasuresRequest => erasures: Erasure;
    ListChangesetsRequest => changesets: Changeset;
    ListMemoriesRequest => memories: Memory;
    ListMessagesRequest => messages: Message;
    ListProfilesRequest => profiles: Profile;
    ListRunsRequest => runs: Run;
    ListSchedulesRequest => schedules: Schedule;
    ListSessionsRequest => sessions: Session;
    ListSkillsRequest => skills: Skill;
    ListTokensRequest => tokens: Token;
    SearchRequest => hits: SearchHit;
}
