//! A session's counters, as types that cannot be mistaken for one another.

use afterword_proto::internal::v1 as wire;

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u64);

        impl $name {
            #[must_use]
            pub const fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }
    };
}

counter! {
    /// Which ownership of a session this is. The store refuses writes from any but the latest.
    Epoch
}
counter! {
    /// Which state of a transcript this is.
    Revision
}
counter! {
    /// A stored event's place in its session.
    EventSeq
}

/// How far a session has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// Tells this session from an erased one that had the same id.
    pub instance_id: String,
    pub epoch: Epoch,
    pub commit_count: u64,
    pub revision: Revision,
    pub event_seq: EventSeq,
    /// The latest revision that did more than add rows.
    pub rewritten_at: Revision,
}

impl Head {
    /// Whether the transcript here is the one at `earlier`, with nothing but rows added.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.instance_id == earlier.instance_id
            && (self.rewritten_at..=self.revision).contains(&earlier.revision)
    }
}

impl From<Option<wire::Head>> for Head {
    /// A missing head has no instance id, so it matches no session.
    fn from(head: Option<wire::Head>) -> Self {
        head.map(Self::from).unwrap_or_default()
    }
}

impl From<wire::Head> for Head {
    fn from(head: wire::Head) -> Self {
        Self {
            instance_id: head.instance_id,
            epoch: Epoch(head.epoch),
            commit_count: head.commit_count,
            revision: Revision(head.revision),
            event_seq: EventSeq(head.event_seq),
            rewritten_at: Revision(head.rewritten_at),
        }
    }
}

impl From<&Head> for wire::Head {
    fn from(head: &Head) -> Self {
        Self {
            instance_id: head.instance_id.clone(),
            epoch: head.epoch.0,
            commit_count: head.commit_count,
            revision: head.revision.0,
            event_seq: head.event_seq.0,
            rewritten_at: head.rewritten_at.0,
        }
    }
}
