//! The editor's requests about sessions, as calls to the server.

use std::{path::Path, sync::Mutex};

use afterword_client::{Client, Reason, v1::*};
use afterword_kit::Locked;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    content,
    wire::{Editor, Fault},
};

const MODEL_OPTION: &str = "model";

pub(super) struct Bridge {
    pub(super) client: Client,
    pub(super) profile: String,
    pub(super) editor: Editor,
    /// The sessions that have the editor's MCP servers.
    pub(super) hosts: Mutex<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Params {
    pub(super) session_id: String,
    pub(super) prompt: Vec<content::Block>,
    mcp_servers: Vec<Server>,
    cwd: Option<String>,
    cursor: Option<String>,
    config_id: String,
    value: Value,
}

/// One without a `command` is reached over HTTP, which is not offered.
#[derive(Deserialize)]
struct Server {
    name: String,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Variable>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

/// A session that the editor has opened, and what its user has to be told of that.
pub(super) struct Opened {
    pub(super) session: Session,
    pub(super) notes: Vec<String>,
}

impl Bridge {
    pub(super) async fn create(&self, params: Params) -> Result<Opened, Fault> {
        let create = |workspace| {
            self.client.call(CreateSessionRequest {
                profile: self.profile.clone(),
                source: "acp".into(),
                workspace,
                ..Default::default()
            })
        };
        let (created, notes) = match create(params.cwd.unwrap_or_default()).await {
            // The server may be on another machine, and a conversation needs no folder.
            Err(error)
                if matches!(
                    error.reason,
                    Some(Reason::WorkspaceUnavailable | Reason::TokenScope)
                ) =>
            {
                (
                    create(String::new()).await?,
                    vec![format!("The agent cannot work in this folder: {}", error.message)],
                )
            }
            created => (created?, Vec::new()),
        };
        Ok(self
            .equip(
                Opened { session: created.session.unwrap_or_default(), notes },
                params.mcp_servers,
            )
            .await)
    }

    pub(super) async fn load(&self, params: Params) -> Result<Opened, Fault> {
        let (profile, session_id) = (self.profile.clone(), params.session_id);
        let found = self
            .client
            .call(GetSessionRequest { profile: profile.clone(), session_id: session_id.clone() })
            .await?;
        let session = found.session.unwrap_or_default();
        let request =
            ListMessagesRequest { profile, session_id: session_id.clone(), ..Default::default() };
        let (mut messages, mut calls) =
            (self.client.entries(request), content::Calls::new(&session.workspace));
        while let Some(message) = messages.next().await? {
            for update in content::replay(&message, &mut calls) {
                self.editor.update(&session_id, update).await;
            }
        }
        Ok(self.equip(Opened { session, notes: Vec::new() }, params.mcp_servers).await)
    }

    /// Gives a session the editor's MCP servers.
    async fn equip(&self, mut opened: Opened, servers: Vec<Server>) -> Opened {
        let mut mcp_servers = Vec::new();
        for Server { name, command, args, env } in servers {
            let env = env.into_iter().map(|Variable { name, value }| (name, value)).collect();
            match command {
                Some(command) => mcp_servers.push(McpServer { name, command, args, env }),
                None => opened.notes.push(format!(
                    "The MCP server `{name}` is not used: only those with a command are."
                )),
            }
        }
        if mcp_servers.is_empty() {
            return opened;
        }
        let (profile, session_id) = (self.profile.clone(), opened.session.session_id.clone());
        self.hosts.locked().push(session_id.clone());
        match self
            .client
            .call(ReloadToolsRequest { profile, session_id, mcp_servers, ..Default::default() })
            .await
        {
            Ok(found) => {
                opened.notes.extend(found.failures.into_iter().map(|failure| failure.message))
            }
            Err(error) => opened
                .notes
                .push(format!("The editor's MCP servers are not used: {}", error.message)),
        }
        opened
    }

    /// A call that this token may not allow is denied, so that its turn does not wait for ever.
    pub(super) async fn respond(
        &self,
        approval_id: String,
        decision: ApprovalDecision,
    ) -> Result<(), Fault> {
        let request = RespondToApprovalRequest {
            profile: self.profile.clone(),
            approval_id,
            decision: decision.into(),
            ..Default::default()
        };
        match self.client.call(request.clone()).await {
            Err(error) if error.reason == Some(Reason::TokenScope) => {
                self.client
                    .call(RespondToApprovalRequest {
                        decision: ApprovalDecision::Deny.into(),
                        reason: error.message,
                        ..request
                    })
                    .await?
            }
            answered => answered?,
        };
        Ok(())
    }

    /// Ends the editor's MCP servers, once no turn is using them.
    pub(super) async fn close(&self) {
        let hosts = std::mem::take(&mut *self.hosts.locked());
        for session_id in hosts {
            let _ = self
                .client
                .call(CloseSessionRequest {
                    profile: self.profile.clone(),
                    session_id,
                    ..Default::default()
                })
                .await;
        }
    }

    /// The choice of a model, unless there is none to choose from.
    pub(super) async fn options(&self, session: &Session) -> Value {
        let listed = self.client.call(ListModelsRequest { profile: self.profile.clone() }).await;
        let models = listed.map(|listed| listed.models).unwrap_or_default();
        let current = models
            .iter()
            .find(|model| model.name == session.model)
            .or(models.iter().find(|model| model.is_default));
        let choices = Vec::from_iter(
            models.iter().map(|model| json!({"value": model.name, "name": model.name})),
        );
        let option = |current: &Model| json!({"id": MODEL_OPTION, "name": "Model", "category": "model", "type": "select", "currentValue": current.name, "options": choices});
        current.map(option).into_iter().collect()
    }

    pub(super) async fn set_option(
        &self,
        Params { session_id, config_id, value, .. }: Params,
    ) -> Result<Value, Fault> {
        let model = value.as_str().filter(|_| config_id == MODEL_OPTION);
        let model = model
            .ok_or_else(|| {
                Fault::new(
                    Fault::INVALID_PARAMS,
                    "the only option is `model`, and its value is a name",
                )
            })?
            .to_owned();
        let done = self
            .client
            .call(SetModelRequest {
                profile: self.profile.clone(),
                session_id,
                model,
                ..Default::default()
            })
            .await?;
        Ok(json!({"configOptions": self.options(&done.session.unwrap_or_default()).await}))
    }

    /// With a `cwd`, only the sessions that work there. The protocol wants a folder for each, so one without has the root.
    pub(super) async fn list(&self, Params { cwd, cursor, .. }: Params) -> Result<Value, Fault> {
        let real =
            cwd.as_deref().map(|cwd| Path::new(cwd).canonicalize().unwrap_or_else(|_| cwd.into()));
        let mut request = ListSessionsRequest {
            profile: self.profile.clone(),
            page_token: cursor.unwrap_or_default(),
            ..Default::default()
        };
        let sessions = loop {
            let mut page = self.client.call(request.clone()).await?;
            page.sessions.retain(|session| {
                real.as_ref().is_none_or(|real| real == Path::new(&session.workspace))
            });
            request.page_token = page.next_page_token;
            if !page.sessions.is_empty() || request.page_token.is_empty() {
                break page.sessions;
            }
        };
        let describe = |session: &Session| {
            let title =
                [&session.title, &session.preview].into_iter().find(|text| !text.is_empty());
            let cwd = cwd
                .as_deref()
                .or(Some(&*session.workspace).filter(|own| !own.is_empty()))
                .unwrap_or("/");
            let updated_at = session.updated_at.map(|time| time.to_string());
            json!({"sessionId": session.session_id, "cwd": cwd, "title": title, "updatedAt": updated_at})
        };
        let next = Some(&request.page_token).filter(|token| !token.is_empty());
        Ok(
            json!({"sessions": sessions.iter().map(describe).collect::<Vec<_>>(), "nextCursor": next}),
        )
    }
}
