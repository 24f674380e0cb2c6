//! Counts what a node has taken on, so that it can refuse more at once, and no profile can take it all.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use afterword_kit::{Error, Locked, ProfileName, Reason, Result};

use crate::options::{Limits, Share};

pub(crate) struct Quotas {
    pub(crate) calls: Arc<Quota>,
    pub(crate) streams: Arc<Quota>,
    pub(crate) runs: Arc<Quota>,
    pub(crate) live_sessions: Arc<Quota>,
}

impl Quotas {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            calls: Quota::new(
                "calls",
                Share { node: usize::MAX, profile: limits.calls_per_profile },
            ),
            streams: Quota::new("streams", limits.streams),
            runs: Quota::new("runs", limits.runs),
            live_sessions: Quota::new("live_sessions", limits.live_sessions),
        }
    }
}

pub(crate) struct Quota {
    /// That of its setting.
    name: &'static str,
    limit: Share,
    used: Mutex<Used>,
    gauge: metrics::Gauge,
}

#[derive(Default)]
struct Used {
    in_all: usize,
    by_profile: HashMap<ProfileName, usize>,
}

/// One holder's part of a quota, which it gives back when it is dropped.
pub(crate) struct Held {
    quota: Arc<Quota>,
    profile: ProfileName,
    count: usize,
}

impl Quota {
    fn new(name: &'static str, limit: Share) -> Arc<Self> {
        let gauge = metrics::gauge!(format!("afterword_{name}"));
        Arc::new(Self { name, limit, used: Mutex::default(), gauge })
    }

    pub(crate) fn nothing_yet(self: &Arc<Self>, profile: &ProfileName) -> Held {
        Held { quota: Arc::clone(self), profile: profile.clone(), count: 0 }
    }

    pub(crate) fn take_one(self: &Arc<Self>, profile: &ProfileName) -> Result<Held> {
        let mut held = self.nothing_yet(profile);
        held.grow_to(1).map(|()| held)
    }
}

impl Held {
    pub(crate) fn grow_to(&mut self, count: usize) -> Result<()> {
        if count <= self.count { Ok(()) } else { self.resize(count, self.quota.limit) }
    }

    /// For what is there already, whatever the limit says.
    pub(crate) fn set(&mut self, count: usize) {
        if count != self.count {
            let _ = self.resize(count, Share { node: usize::MAX, profile: usize::MAX });
        }
    }

    fn resize(&mut self, count: usize, limit: Share) -> Result<()> {
        let Quota { name, used, gauge, .. } = &*self.quota;
        let mut used = used.locked();
        let own = used.by_profile.get(&self.profile).copied().unwrap_or(0) - self.count + count;
        let in_all = used.in_all - self.count + count;
        if own > limit.profile || in_all > limit.node {
            let (whose, setting) = match own > limit.profile {
                true => (format!("profile `{}`", self.profile), format!("{name}_per_profile")),
                false => ("the server".to_owned(), (*name).to_owned()),
            };
            let message = format!("{whose} is at its limit, `limits.{setting}`; try again shortly");
            metrics::counter!("afterword_overloaded_total", "limit" => setting).increment(1);
            return Err(Error::new(Reason::Overloaded, message));
        }
        match own {
            0 => used.by_profile.remove(&self.profile),
            _ => used.by_profile.insert(self.profile.clone(), own),
        };
        (used.in_all, self.count) = (in_all, count);
        gauge.set(in_all as f64);
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.set(0);
    }
}
