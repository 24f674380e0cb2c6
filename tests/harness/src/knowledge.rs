//! KnowledgeService in the words of a test.

use afterword_client::v1::*;

use crate::{Api, request};

/// Calls a KnowledgeService RPC in an [`Api`]'s profile, and gives the response or the status.
#[macro_export]
macro_rules! know {
    ($api:expr, $rpc:ident, $type:path { $($field:ident: $value:expr),* $(,)? }) => {{
        let request = $crate::request!($type { profile: &$api.profile, $($field: $value),* });
        let mut knowledge = $api.client.knowledge();
        $crate::soon(stringify!($rpc), knowledge.$rpc(request)).await.map(|response| response.into_inner())
    }};
}

impl Api {
    pub async fn memories(&self) -> Vec<Memory> {
        let request = request!(ListMemoriesRequest { profile: &self.profile, page_size: 1000 });
        self.client.knowledge().list_memories(request).await.unwrap().into_inner().memories
    }

    pub async fn memory_texts(&self) -> Vec<String> {
        self.memories().await.into_iter().map(|memory| memory.content).collect()
    }

    pub async fn put_memory(&self, content: &str) -> Memory {
        let request = request!(PutMemoryRequest { profile: &self.profile, content: content });
        self.client.knowledge().put_memory(request).await.unwrap().into_inner().memory.unwrap()
    }

    /// Adds a memory as the agent's, which no core holds unless all fit.
    pub async fn put_learned(&self, content: &str) -> Memory {
        know!(self, put_memory, PutMemoryRequest { content: content, author: Author::Agent })
            .unwrap()
            .memory
            .unwrap()
    }

    /// The hits' texts.
    pub async fn recall(&self, query: &str) -> Vec<String> {
        know!(self, recall, RecallRequest { query: query })
            .unwrap()
            .hits
            .into_iter()
            .map(|hit| hit.text)
            .collect()
    }

    /// Waits until every text has its vector.
    pub async fn until_embedded(&self) {
        crate::eventually("the vectors", async || {
            let found = know!(self, recall, RecallRequest {}).unwrap();
            (found.by_meaning && found.index_pending == 0).then_some(())
        })
        .await;
    }

    pub async fn skills(&self) -> Vec<Skill> {
        know!(self, list_skills, ListSkillsRequest {}).unwrap().skills
    }

    pub async fn skill(&self, name: &str) -> Skill {
        know!(self, get_skill, GetSkillRequest { name: name }).unwrap().skill.unwrap()
    }

    pub async fn put_skill(&self, name: &str, body: &str, author: Author) {
        let skill =
            request!(Skill { name: name, description: format!("About {name}."), body: body });
        know!(self, put_skill, PutSkillRequest { skill: skill, author: author }).unwrap();
    }

    /// Newest first.
    pub async fn changesets(&self) -> Vec<Changeset> {
        know!(self, list_changesets, ListChangesetsRequest {}).unwrap().changesets
    }

    pub async fn edits(&self, changeset_id: &str) -> Vec<Edit> {
        let found = know!(self, get_changeset, GetChangesetRequest { changeset_id: changeset_id });
        found.unwrap().changeset.unwrap().edits
    }

    pub async fn outcomes(&self, changeset_id: &str) -> Vec<(EditOutcome, EditReason)> {
        self.edits(changeset_id).await.iter().map(|edit| (edit.outcome(), edit.reason())).collect()
    }
}
