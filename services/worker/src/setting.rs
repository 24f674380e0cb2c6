//! What stays the same throughout an attempt.

use afterword_proto::internal::v1::LaunchPolicy;

use crate::{
    history::SessionKey, knowledge::Knowledge, model::Requester, owner::Owner, scope::Scope,
    worker::Worker,
};

#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) worker: &'a Worker,
    pub(crate) owner: &'a Owner,
    pub(crate) session: &'a SessionKey,
    pub(crate) policy: &'a LaunchPolicy,
    pub(crate) scope: &'a Scope,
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
}
