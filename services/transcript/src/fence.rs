//! Why a commit did not match its session's row. Pure.

use afterword_kit::Head;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Mismatch {
    /// This very commit has landed, and its answer was lost.
    AlreadyLanded,
    /// The session was erased, and the id now names another.
    Replaced,
    /// Someone has claimed the session since.
    Fenced,
    /// The owner planned on a state that is gone.
    Stale,
}

/// Compares the `stored` head with those that a commit leads from and to.
///
/// An owner has one commit in flight at most, so under its own epoch only that one can have led to `next`.
pub(crate) fn explain(stored: &Head, base: &Head, next: &Head) -> Mismatch {
    if stored.instance_id != base.instance_id {
        Mismatch::Replaced
    } else if stored.epoch != base.epoch {
        Mismatch::Fenced
    } else if stored == next {
        Mismatch::AlreadyLanded
    } else {
        Mismatch::Stale
    }
}

#[cfg(test)]
mod tests {
    use afterword_kit::{Epoch, EventSeq, Revision};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn head() -> impl Strategy<Value = Head> {
        ("[ab]", 0..2u64, 0..3u64, 0..2u64).prop_map(|(instance_id, epoch, commits, revision)| {
            Head {
                instance_id,
                epoch: Epoch(epoch),
                commit_count: commits,
                revision: Revision(revision),
                event_seq: EventSeq(revision),
                rewritten_at: Revision(0),
            }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_current_owner_is_told_that_its_commit_landed(stored in head(), base in head()) {
            let next = Head { commit_count: base.commit_count + 1, ..base.clone() };
            let landed = explain(&stored, &base, &next) == Mismatch::AlreadyLanded;
            let same_owner = (&stored.instance_id, stored.epoch) == (&base.instance_id, base.epoch);
            let one_ahead = stored.commit_count == base.commit_count + 1;
            prop_assert_eq!(landed, same_owner && one_ahead && stored.revision == base.revision);
        }
    }
}
