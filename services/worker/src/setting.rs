//! What stays the same throughout an attempt.

use afterword_kit::{Error, Result};
use afterword_proto::{internal::v1::LaunchPolicy, v1::Sampling};

use crate::{
    history::SessionKey, knowledge::Knowledge, mcp::Servers, model::Requester, owner::Owner,
    scope::Scope, worker::Worker, workspace::Desk,
};

#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) worker: &'a Worker,
    pub(crate) owner: &'a Owner,
    pub(crate) session: &'a SessionKey,
    pub(crate) instance_id: &'a str,
    pub(crate) policy: &'a LaunchPolicy,
    /// What the client asks of its replies.
    pub(crate) sampling: Option<&'a Sampling>,
    /// It is a turn that no person began.
    pub(crate) is_automatic: bool,
    pub(crate) scope: &'a Scope,
    /// The profile's, and any of the session's own.
    pub(crate) servers: &'a Servers,
    pub(crate) requester: &'a Requester<'a>,
}

impl<'a> Setting<'a> {
    /// That of the session's profile, and of no other.
    pub(crate) fn knowledge(&self) -> Knowledge<'a> {
        Knowledge {
            store: &self.worker.store,
            profile: &self.session.0,
            project: &self.policy.project,
        }
    }

    pub(crate) async fn desk(&self) -> Result<Desk> {
        let workspace = self
            .policy
            .workspace
            .as_ref()
            .ok_or_else(|| Error::invalid("policy", "has no workspace"))?;
        let (workspaces, profile) = (&self.worker.workspaces, &self.session.0);
        let Some(parent) = &self.policy.parent else {
            return workspaces.desk(profile, self.instance_id, workspace).await;
        };
        let mut desk = workspaces.desk(profile, &parent.instance_id, workspace).await?;
        desk.reader = format!("{}/{}", parent.instance_id, self.instance_id);
        Ok(desk)
    }
}
