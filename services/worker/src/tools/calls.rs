//! The calls of one reply. They run in their order, since each may build on the last; only neighbours whose tools
//! are read-only run side by side.

use std::mem::take;

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{MessageRecord, NewMessage, Sources},
    v1::ToolCall,
};
use futures::future::{try_join, try_join_all};
use tokio::sync::Semaphore;

use super::{
    outcome::Outcome,
    outside::OutsideTools,
    toolbox::{Tool, Toolbox},
};

const MAX_PARALLEL_CALLS: usize = 16;

/// Stores every result as soon as it is known, and returns what that added to the transcript.
pub(crate) async fn run_stored(
    toolbox: &mut Toolbox<'_>,
    outside_tools: &OutsideTools,
    calls: &[ToolCall],
    is_last_step: bool,
) -> Result<Vec<MessageRecord>> {
    let setting = &{ toolbox.setting };
    // The user is asked about them all at once, and so sees what follows a call before allowing it.
    let mut admitted = Vec::new();
    for call in calls {
        admitted.push(match outside_tools.find(&call.name) {
            Some(tool) => Some(tool.admit(setting, call).await?),
            None => None,
        });
    }
    let only_reads = |call: &ToolCall| match outside_tools.find(&call.name) {
        Some(tool) => tool.is_read_only(),
        None => toolbox.find(&call.name).is_some_and(|tool| tool.is_read_only),
    };
    let groups: Vec<_> = calls.chunk_by(|one, next| only_reads(one) && only_reads(next)).collect();
    let store = |call, outcome: Outcome, sources| {
        setting.owner.store(NewMessage { is_last_step, sources, ..outcome.into_message(call) })
    };

    let (mut admitted, mut added) = (admitted.into_iter(), Vec::new());
    let slots = &Semaphore::new(MAX_PARALLEL_CALLS);
    for group in groups {
        let (mut outside, mut built_in) = (Vec::new(), Vec::new());
        for (call, admitted) in group.iter().zip(&mut admitted) {
            match admitted {
                Some(admitted) => outside.push(async move {
                    store(call, admitted.run(setting, call, slots).await?, None).await
                }),
                None => built_in.push(call),
            }
        }
        let built_in = async {
            for call in built_in {
                let outcome = toolbox.dispatch(call).await?;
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
        let (stored, ()) = try_join(try_join_all(outside), built_in).await?;
        added.extend(stored.into_iter().flatten());
    }
    added.sort_by_key(|message| message.position);
    Ok(added)
}
