//! The editor's requests about sessions, as calls to the server.

use std::io::Write;

use afterword_client::{Client, v1::*};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    content,
    wire::{Editor, Fault},
};

pub(super) struct Bridge {
    pub(super) client: Client,
    pub(super) profile: String,
    pub(super) editor: Editor,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Params {
    pub(super) session_id: String,
    pub(super) prompt: Vec<content::Block>,
    mcp_servers: Vec<Value>,
    cwd: Option<String>,
    cursor: Option<String>,
}

impl Bridge {
    pub(super) async fn create(&self, params: &Params) -> Result<String, Fault> {
        if !params.mcp_servers.is_empty() {
            let note = "The editor's MCP servers are not used; a profile's are set on the server.";
            let _ = writeln!(std::io::stderr(), "{note}");
        }
        let request = CreateSessionRequest {
            profile: self.profile.clone(),
            source: "acp".into(),
            ..Default::default()
        };
        Ok(self.client.call(request).await?.session.unwrap_or_default().session_id)
    }

    pub(super) async fn load(&self, Params { session_id, .. }: Params) -> Result<String, Fault> {
        let mut request = ListMessagesRequest {
            profile: self.profile.clone(),
            session_id,
            page_size: 1000,
            ..Default::default()
        };
        loop {
            let page = self.client.call(request.clone()).await?;
            for update in page.messages.iter().flat_map(content::replay) {
                self.editor.update(&request.session_id, update).await;
            }
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(request.session_id);
            }
        }
    }

    /// A session belongs to no folder, so each is listed in whichever one is asked about.
    pub(super) async fn list(&self, Params { cwd, cursor, .. }: Params) -> Result<Value, Fault> {
        let request = ListSessionsRequest {
            profile: self.profile.clone(),
            page_token: cursor.unwrap_or_default(),
            ..Default::default()
        };
        let page = self.client.call(request).await?;
        let cwd = cwd.unwrap_or_else(|| {
            std::env::current_dir().unwrap_or_else(|_| "/".into()).display().to_string()
        });
        let describe = |session: &Session| {
            let title =
                [&session.title, &session.preview].into_iter().find(|text| !text.is_empty());
            let updated_at = session.updated_at.map(|time| time.to_string());
            json!({"sessionId": session.session_id, "cwd": cwd, "title": title, "updatedAt": updated_at})
        };
        let next = Some(&page.next_page_token).filter(|token| !token.is_empty());
        Ok(
            json!({"sessions": page.sessions.iter().map(describe).collect::<Vec<_>>(), "nextCursor": next}),
        )
    }
}
