//! Which replica of the store a process talks to: one, until that fails.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tokio::{net::lookup_host, time::timeout};

use crate::{
    Locked,
    transport::{Dialer, Link},
};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(1);

pub(crate) struct Replicas {
    /// Each `HOST:PORT` stands for a replica at every address of that host.
    names: Vec<String>,
    dialer: Option<Dialer>,
    /// With its address.
    current: Mutex<(String, Link)>,
}

impl Replicas {
    pub(crate) fn one(link: Link) -> Self {
        Self { names: Vec::new(), dialer: None, current: Mutex::new((String::new(), link)) }
    }

    pub(crate) fn named(
        names: Vec<String>,
        dialer: Dialer,
    ) -> Result<Self, tonic::transport::Error> {
        let first = names.first().cloned().unwrap_or_default();
        let current = Mutex::new((first.clone(), dialer.dial(&first)?));
        Ok(Self { names, dialer: Some(dialer), current })
    }

    pub(crate) fn current(&self) -> (String, Link) {
        self.lock().clone()
    }

    /// Moves on to the next. One that has lost its database keeps its connections, so waiting for those to break would not do.
    pub(crate) async fn leave(&self, failed: &str) {
        let mut addresses = Vec::new();
        for name in &self.names {
            let found = timeout(LOOKUP_DEADLINE, lookup_host(name)).await;
            addresses
                .extend(found.into_iter().flatten().flatten().map(|address| address.to_string()));
        }
        addresses.sort();
        let next = addresses.iter().find(|address| address.as_str() > failed).or(addresses.first());
        let mut current = self.lock();
        // Of the calls that fail together, only the first moves on.
        if let Some(next) = next.filter(|next| current.0 == failed && *next != failed)
            && let Some(Ok(link)) = self.dialer.as_ref().map(|dialer| dialer.dial(next))
        {
            *current = (next.clone(), link);
        }
    }

    fn lock(&self) -> MutexGuard<'_, (String, Link)> {
        self.current.locked()
    }
}
