//! Live agents: a bounded cache of what the store holds.
//!
//! Only what was read from the store enters it, and every attempt checks it against the store first,
//! so a warm, a stale and a missing agent all give the same answer.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use afterword_kit::{Head, Locked, ProfileName, Result, SessionId, StoreClient};
use afterword_proto::internal::v1::{Cut, KnowledgeStamp, Span, Start};
use hashlink::LinkedHashMap;

use crate::{
    cores::{Basis, Core, Cores},
    history::{History, SessionKey as Key},
    prompt::Room,
};

/// An agent unused for this long gives way to any other, so memory follows the sessions in use.
const IDLE_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// A session's context and knowledge at one revision. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Agent {
    head: Head,
    pub(crate) history: History,
    /// As it was before the messages were read. An erasure may reach into them, and a withdrawal into what they recalled.
    stamp: KnowledgeStamp,
    pub(crate) core: Arc<Core>,
}

impl Agent {
    fn bytes(&self) -> usize {
        self.history.bytes + self.core.bytes
    }

    /// As much of it as is still true at `head`.
    fn kept_at(self, head: &Head, cut: Option<Cut>) -> Option<Self> {
        if head.extends(&self.head) {
            return Some(self);
        }
        let cut = cut.filter(|cut| {
            head.instance_id == self.head.instance_id
                && (cut.since_revision..head.rewritten_at.0).contains(&self.head.revision.0)
        })?;
        Some(Self { history: self.history.before(cut.position)?, head: head.clone(), ..self })
    }
}

pub(crate) struct Agents {
    store: StoreClient,
    cache: Mutex<Cache>,
}

impl Agents {
    pub(crate) fn new(store: StoreClient, max_agents: usize, max_bytes: usize) -> Self {
        let cache = Cache { agents: LinkedHashMap::new(), bytes: 0, max_agents, max_bytes };
        Self { store, cache: Mutex::new(cache) }
    }

    /// The session's agent as an attempt must see it, reading only what the cached one lacks.
    pub(crate) async fn current(
        &self,
        key: Key,
        start: &Start,
        project: &str,
        cores: &Cores,
        room: Room,
    ) -> Result<(Agent, Basis)> {
        let head = Head::from(start.head.clone());
        let cached = self.cache().take(&key).and_then(|agent| agent.kept_at(&head, start.cut));
        let is_warm = cached.is_some();
        tracing::debug!(profile = %key.0, session = key.1.as_str(), warm = is_warm, "loading an agent");
        let mut agent = Agent { head, ..cached.unwrap_or_default() };
        agent.history.drop_unanswered();
        let (mut stamp, mut zone) =
            agent.history.read_on(&self.store, &key, Span::Context, Some(&agent.head)).await?;
        if is_warm
            && (stamp.redacted_at, &stamp.generation)
                != (agent.stamp.redacted_at, &agent.stamp.generation)
        {
            agent.history = History::default();
            (stamp, zone) =
                agent.history.read_on(&self.store, &key, Span::Context, Some(&agent.head)).await?;
        }
        agent.stamp = stamp.clone();
        let basis =
            Basis { snapshot: start.knowledge_snapshot, stamp, zone, project: project.to_owned() };
        agent.core = cores.get(&key.0, &basis, room).await?;
        self.cache().put(key, agent.clone(), Instant::now());
        Ok((agent, basis))
    }

    pub(crate) fn count(&self) -> usize {
        self.cache().agents.len()
    }

    /// Drops one session's agent, or a whole profile's.
    pub(crate) fn forget(&self, profile: ProfileName, session_id: Option<SessionId>) {
        let mut cache = self.cache();
        let keys = match session_id {
            Some(session_id) => vec![(profile, session_id)],
            None => cache.agents.keys().filter(|key| key.0 == profile).cloned().collect(),
        };
        for key in keys {
            if cache.take(&key).is_some() {
                tracing::debug!(profile = %key.0, session = key.1.as_str(), "dropped an agent");
            }
        }
    }

    /// Drops what a mutator has outdated of a session's agent. One that is already newer stays.
    pub(crate) fn revise(&self, key: Key, head: &Head, cut: Option<Cut>) {
        let mut cache = self.cache();
        let outdated = cache
            .agents
            .get(&key)
            .is_some_and(|(agent, _)| agent.head.revision < head.rewritten_at);
        tracing::debug!(profile = %key.0, session = key.1.as_str(), outdated, "revising an agent");
        if outdated && let Some(kept) = cache.take(&key).and_then(|agent| agent.kept_at(head, cut))
        {
            cache.put(key, kept, Instant::now());
        }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.locked()
    }
}

/// Least recently used first, each with the time of that use.
struct Cache {
    agents: LinkedHashMap<Key, (Agent, Instant)>,
    bytes: usize,
    max_agents: usize,
    max_bytes: usize,
}

impl Cache {
    fn take(&mut self, key: &Key) -> Option<Agent> {
        self.agents.remove(key).map(|(agent, _)| agent).inspect(|agent| self.bytes -= agent.bytes())
    }

    fn put(&mut self, key: Key, agent: Agent, now: Instant) {
        self.take(&key);
        // One that can never fit must not push all the others out.
        if agent.bytes() > self.max_bytes {
            return;
        }
        self.bytes += agent.bytes();
        self.agents.insert(key, (agent, now));
        while self.oldest_must_go(now)
            && let Some((_, (oldest, _))) = self.agents.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }

    fn oldest_must_go(&self, now: Instant) -> bool {
        self.agents.len() > self.max_agents
            || self.bytes > self.max_bytes
            || self.agents.front().is_some_and(|(_, (_, used))| now - *used >= IDLE_LIFETIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(id: &str) -> Key {
        (ProfileName::default_profile(), SessionId::parse(id).unwrap())
    }

    #[test]
    fn the_cache_keeps_the_most_recent_agents_that_fit_both_bounds() {
        let mut cache =
            Cache { agents: LinkedHashMap::new(), bytes: 0, max_agents: 3, max_bytes: 10 };
        let mut put = |id: &str, bytes| {
            let agent =
                Agent { history: History { bytes, ..History::default() }, ..Agent::default() };
            cache.put(key(id), agent, Instant::now());
            (cache.agents.keys().map(|key| key.1.as_str()).collect::<String>(), cache.bytes)
        };
        put("a", 1);
        put("b", 1);
        put("c", 1);
        assert_eq!(put("a", 2), ("bca".into(), 4));
        assert_eq!(put("d", 1), ("cad".into(), 4));
        assert_eq!(put("e", 9), ("de".into(), 10));
        assert_eq!(put("f", 11), ("de".into(), 10));
    }

    #[test]
    fn an_idle_agent_gives_way_before_the_cache_is_full() {
        let mut cache =
            Cache { agents: LinkedHashMap::new(), bytes: 0, max_agents: 9, max_bytes: 9 };
        let start = Instant::now();
        for (id, minutes) in [("a", 0), ("b", 1), ("c", 2), ("a", 3), ("d", 6)] {
            cache.put(key(id), Agent::default(), start + Duration::from_mins(minutes));
        }
        assert_eq!(cache.agents.keys().map(|key| key.1.as_str()).collect::<String>(), "cad");
    }
}
