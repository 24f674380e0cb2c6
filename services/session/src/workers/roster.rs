//! Which workers there are, which are up, and which comes first for a session.
//!
//! A live session stays with its worker for as long as that is up. Any other goes by rendezvous hash, so
//! that all nodes agree on it without a table, and a change of workers moves few.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Mutex},
};

use afterword_kit::{
    Error, Locked, ProfileName, Reason, Result, SessionId, describe,
    transport::{Dialer, Link, MAX_INTERNAL_MESSAGE_BYTES},
};
use afterword_proto::{internal::v1::GetStatusRequest, v1::ClusterWorker};
use futures::future::join_all;
use sha2::{Digest, Sha256};
use tokio::{net::lookup_host, time::timeout};

use super::{CALL_DEADLINE, Client};

pub(crate) struct Roster {
    names: Vec<String>,
    dialer: Dialer,
    members: Mutex<Vec<Arc<Member>>>,
    /// For each live session, by profile and id: the address of the worker that last served it.
    holders: Mutex<HashMap<(ProfileName, SessionId), Option<String>>>,
}

pub(super) struct Member {
    /// Empty for the one in this process.
    address: String,
    /// The setting that it was found by.
    name: String,
    pub(super) client: Client,
    status: Mutex<ClusterWorker>,
}

impl Roster {
    pub(crate) fn new(own: Option<Link>, names: Vec<String>, dialer: Dialer) -> Self {
        let own = own.map(|link| Member::new(String::new(), "", link));
        Self { names, dialer, members: Mutex::new(Vec::from_iter(own)), holders: Mutex::default() }
    }

    /// Resolves each name again, and asks each worker how it is. A name that does not resolve keeps its last.
    pub(crate) async fn refresh(&self) {
        for name in &self.names {
            let Ok(Ok(found)) = timeout(CALL_DEADLINE, lookup_host(name)).await else { continue };
            let found: Vec<_> = found.map(|address| address.to_string()).collect();
            let mut members = self.members.locked();
            members.retain(|member| member.name != *name || found.contains(&member.address));
            for address in found {
                if !members.iter().any(|member| member.address == address)
                    && let Ok(link) = self.dialer.dial(&address)
                {
                    tracing::info!(address, "found a worker");
                    members.push(Member::new(address, name, link));
                }
            }
        }
        let members = self.members();
        join_all(members.iter().map(|member| member.probe())).await;
        metrics::gauge!("afterword_workers_up")
            .set(members.iter().filter(|member| member.is_up()).count() as f64);
    }

    pub(crate) fn statuses(&self) -> Vec<ClusterWorker> {
        self.members().iter().map(|member| member.status.locked().clone()).collect()
    }

    pub(crate) fn require_any(&self) -> Result<()> {
        let members = self.members();
        if members.iter().any(|member| member.is_up()) {
            return Ok(());
        }
        Err(unavailable(members.first().map(|member| member.trouble())))
    }

    /// From now until `release`, the session stays with whichever worker serves it.
    pub(crate) fn retain(&self, profile: &ProfileName, session_id: &SessionId) {
        if !self.names.is_empty() {
            self.holders.locked().insert((profile.clone(), session_id.clone()), None);
        }
    }

    pub(crate) fn release(&self, profile: &ProfileName, session_id: &SessionId) {
        self.holders.locked().remove(&(profile.clone(), session_id.clone()));
    }

    pub(super) fn members(&self) -> Vec<Arc<Member>> {
        self.members.locked().clone()
    }

    /// Those that seem down come last, since one may have come back.
    pub(super) fn ranked(
        &self,
        profile: &ProfileName,
        session_id: Option<&SessionId>,
    ) -> Vec<Arc<Member>> {
        let mut members = self.members();
        if members.len() > 1 {
            let key = session_id.map(|id| (profile.clone(), id.clone()));
            let holder = key.and_then(|key| self.holders.locked().get(&key)?.clone());
            members.sort_by_cached_key(|member| {
                let holds = holder.as_ref() == Some(&member.address);
                Reverse((member.is_up(), holds, affinity(&member.address, profile, session_id)))
            });
        }
        members
    }

    pub(super) fn served(
        &self,
        member: &Member,
        profile: &ProfileName,
        session_id: Option<&SessionId>,
    ) {
        member.status.locked().problem.clear();
        if let Some(id) = session_id
            && let Some(holder) = self.holders.locked().get_mut(&(profile.clone(), id.clone()))
        {
            *holder = Some(member.address.clone());
        }
    }
}

impl Member {
    fn new(address: String, name: &str, link: Link) -> Arc<Self> {
        let status = Mutex::new(ClusterWorker { address: address.clone(), ..Default::default() });
        let client = Client::new(link).max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES);
        Arc::new(Self { address, name: name.to_owned(), client, status })
    }

    async fn probe(&self) {
        match timeout(CALL_DEADLINE, self.client.clone().get_status(GetStatusRequest {})).await {
            Ok(Ok(status)) => {
                *self.status.locked() = ClusterWorker {
                    address: self.address.clone(),
                    problem: String::new(),
                    running_count: status.get_ref().attempt_count,
                    live_agent_count: status.get_ref().live_agent_count,
                }
            }
            Ok(Err(status)) => drop(self.failed(describe(&status))),
            Err(_) => drop(self.failed("it did not answer in time".to_owned())),
        }
    }

    /// Returns the problem, with whose it is.
    pub(super) fn failed(&self, problem: String) -> String {
        *self.status.locked() =
            ClusterWorker { address: self.address.clone(), problem, ..Default::default() };
        self.trouble()
    }

    fn is_up(&self) -> bool {
        self.status.locked().problem.is_empty()
    }

    fn trouble(&self) -> String {
        let whose = if self.address.is_empty() { "this process" } else { &self.address };
        format!("{whose}: {}", self.status.locked().problem)
    }
}

pub(super) fn unavailable(cause: Option<String>) -> Error {
    let cause = cause.unwrap_or_else(|| "no name in `workers` resolves".to_owned());
    let advice =
        "check that one is running, with the same secrets and TLS settings, then try again";
    Error::new(Reason::WorkerUnavailable, format!("no worker can be reached ({cause}); {advice}"))
}

/// By a hash that every release and machine computes alike.
fn affinity(worker: &str, profile: &ProfileName, session_id: Option<&SessionId>) -> [u8; 32] {
    let parts = [worker, profile.as_str(), session_id.map_or("", SessionId::as_str)].into_iter();
    parts
        .fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]))
        .finalize()
        .into()
}
