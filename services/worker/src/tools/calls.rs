//! The calls of one reply. They run in their order, since each may build on the last; only neighbours that all read, or all
//! delegate, run side by side.

use std::mem::take;

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{MessageRecord, NewMessage, Sources, start},
    v1::{Approval, ToolCall},
};
use futures::{
    FutureExt,
    future::{try_join, try_join_all},
};
use tokio::sync::Semaphore;

use super::{
    errands,
    outcome::Outcome,
    outside::{Admitted, OutsideTools},
    toolbox::{Tool, Toolbox},
};

const MAX_PARALLEL_CALLS: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub(crate) calls: &'a [ToolCall],
    pub(crate) is_last: bool,
    /// Set if an earlier attempt began it.
    pub(crate) left_by: Option<&'a start::Turn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pace {
    Alone,
    Reads,
    Delegates,
}

/// What is to become of a call that has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Runs,
    /// It cannot have run, and does only by the answer to the question that stands. So its owner can tell the same next time.
    Asked,
    Unknown,
}

impl<'a> Step<'a> {
    /// The calls that have no result, in the groups that run together. Pure.
    ///
    /// A group begins only when the one before is stored. So of those that an attempt has left, only the first may have begun.
    fn groups(self, pace: impl Fn(&ToolCall) -> Pace) -> Vec<Vec<(&'a ToolCall, Fate)>> {
        let mut groups = Vec::new();
        for group in
            self.calls.chunk_by(|one, next| pace(one) != Pace::Alone && pace(one) == pace(next))
        {
            let fate = |call: &ToolCall| match self.left_by {
                Some(left) if !left.open_call_ids.contains(&call.call_id) => None,
                Some(left) if left.asked_call_ids.contains(&call.call_id) => Some(Fate::Asked),
                Some(_) if groups.is_empty() && pace(call) != Pace::Delegates => {
                    Some(Fate::Unknown)
                }
                Some(_) | None => Some(Fate::Runs),
            };
            let open = Vec::from_iter(group.iter().filter_map(|call| Some((call, fate(call)?))));
            groups.extend((!open.is_empty()).then_some(open));
        }
        groups
    }
}

/// Stores every result as soon as it is known, and returns what that added to the transcript.
pub(crate) async fn run_stored(
    toolbox: &mut Toolbox<'_>,
    outside_tools: &OutsideTools,
    step: Step<'_>,
) -> Result<Vec<MessageRecord>> {
    let setting = &{ toolbox.setting };
    let delegate = toolbox.find(ToolCall::DELEGATE);
    let groups =
        step.groups(|call| match (outside_tools.find(&call.name), toolbox.find(&call.name)) {
            (Some(tool), _) if tool.is_read_only() => Pace::Reads,
            (None, Some(tool)) if tool.is_read_only => Pace::Reads,
            (None, Some(_)) if call.name == ToolCall::DELEGATE => Pace::Delegates,
            _ => Pace::Alone,
        });
    // The user is asked about them all at once, and so sees what follows a call before allowing it.
    let mut admitted = Vec::new();
    for (call, fate) in groups.iter().flatten() {
        admitted.push(match (fate, outside_tools.find(&call.name)) {
            (Fate::Unknown, _) => Some(Admitted::Settled(Outcome::Unknown)),
            (_, Some(tool)) => Some(tool.admit(setting, call, *fate == Fate::Asked).await?),
            (_, None) => None,
        });
    }
    let store = |call, outcome: Outcome, sources| {
        setting.owner.store(NewMessage {
            is_last_step: step.is_last,
            sources,
            ..outcome.into_message(call)
        })
    };

    let (mut admitted, mut added) = (admitted.into_iter(), Vec::new());
    let slots = &Semaphore::new(MAX_PARALLEL_CALLS);
    for group in groups {
        let (mut beside, mut built_in) = (Vec::new(), Vec::new());
        for ((call, fate), admitted) in group.into_iter().zip(&mut admitted) {
            let outcome = match (admitted, delegate.filter(|_| call.name == ToolCall::DELEGATE)) {
                (Some(admitted), _) => admitted.run(setting, call, slots).left_future(),
                (None, Some(tool)) => async move {
                    match tool.arguments(call) {
                        Ok(given) => errands::delegate(setting.owner, call, given).await,
                        Err(why) => Ok(Outcome::Malformed(why)),
                    }
                }
                .right_future(),
                (None, None) => {
                    built_in.push((call, fate));
                    continue;
                }
            };
            beside.push(async move { store(call, outcome.await?, None).await });
        }
        let built_in = async {
            for (call, fate) in built_in {
                let outcome = dispatch(toolbox, call, fate).await?;
                let proposes = toolbox.find(&call.name).is_some_and(Tool::proposes);
                let mut sources = Some(take(&mut toolbox.sources))
                    .filter(|sources| *sources != Sources::default());
                if let Some(sources) = sources.as_mut().filter(|_| proposes) {
                    sources.refused_positions.clone_from(&toolbox.refused_positions);
                }
                let is_refusal =
                    proposes && matches!(outcome, Outcome::Refused(_) | Outcome::Malformed(_));
                let stored = store(call, outcome, sources).await?;
                toolbox
                    .refused_positions
                    .extend(stored.first().filter(|_| is_refusal).map(|result| result.position));
                added.extend(stored);
            }
            Ok(())
        };
        let (stored, ()) = try_join(try_join_all(beside), built_in).await?;
        added.extend(stored.into_iter().flatten());
    }
    added.sort_by_key(|message| message.position);
    Ok(added)
}

async fn dispatch(toolbox: &mut Toolbox<'_>, call: &ToolCall, fate: Fate) -> Result<Outcome> {
    if fate == Fate::Asked {
        let standing = Approval { call_id: call.call_id.clone(), ..Approval::default() };
        if let Some(why) = toolbox.setting.owner.seek_permission(standing).await?.refusal().await? {
            return Ok(Outcome::Refused(why));
        }
    }
    toolbox.dispatch(call).await
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_call_that_may_have_begun_runs_again_and_every_later_one_runs(
            shapes in vec((select(&[Pace::Alone, Pace::Reads, Pace::Delegates][..]), any::<bool>()), 1..8),
            cut in any::<prop::sample::Index>(),
        ) {
            let calls = Vec::from_iter((0..shapes.len()).map(|place| ToolCall { call_id: place.to_string(), ..Default::default() }));
            let shape = |call: &ToolCall| shapes[call.call_id.parse::<usize>().unwrap()];
            let fresh = Step { calls: &calls, is_last: false, left_by: None };
            let groups = fresh.groups(|call| shape(call).0);
            let (running, later) = groups[cut.index(groups.len())..].split_first().unwrap();
            // Some of those that ran together may have their results.
            let begun = running.iter().enumerate().filter(|(place, (call, _))| *place == 0 || shape(call).1).map(|(_, open)| open.0);
            let begun = begun.map(|call| (call, if shape(call).0 == Pace::Delegates { Fate::Runs } else { Fate::Unknown }));
            let expected = Vec::from_iter(begun.chain(later.concat()));
            let open_call_ids = expected.iter().map(|(call, _)| call.call_id.clone()).collect();
            let left = start::Turn { open_call_ids, ..Default::default() };
            prop_assert_eq!(Step { left_by: Some(&left), ..fresh }.groups(|call| shape(call).0).concat(), expected);
        }
    }
}
