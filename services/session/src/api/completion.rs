//! Complete: an attempt at a worker that belongs to no session. It has no owner, so nothing of it can be stored.

use afterword_kit::{Error, Result, RunId, SessionId, pool};
use afterword_proto::{
    internal::v1::{LaunchPolicy, Start, attempt_response::Item as Progress, start},
    v1::{complete_response::Item, *},
};

use super::{
    Call, import,
    input::{self, MAX_INSTRUCTIONS_BYTES},
    stream::{Items, produce},
};
use crate::plan;

pub(crate) async fn complete(
    call: Call,
    request: CompleteRequest,
) -> Result<Items<CompleteResponse>> {
    let CompleteRequest { model, instructions, messages, sampling, plain, .. } = request;
    input::text("instructions", &instructions, MAX_INSTRUCTIONS_BYTES)?;
    input::sampling("sampling", sampling.as_ref())?;
    let project = input::project(&request.project)?.to_owned();
    if messages.last().is_none_or(|last| last.role() != Role::User) {
        return Err(Error::invalid("messages", "must end with one of the user's"));
    }
    let place = call.node.quotas.runs.take_one(call.profile())?;
    let attachment_bytes = call.node.options.limits.attachment_bytes;
    let check = move || {
        import::check::transcript(
            &mut ImportSessionRequest { messages, ..Default::default() },
            attachment_bytes,
        )
    };
    let messages = pool::run(call.profile(), check).await??.messages;
    let standing_instructions = call.store.get().await?.instructions;
    let model = plan::choose_model(input::label("model", &model)?, &call.models().await)?;

    let (session_id, mut completion) = (SessionId::fresh(), Completion::default());
    let start = Start {
        profile: call.profile().to_string(),
        session_id: session_id.to_string(),
        run_id: RunId::fresh().into(),
        knowledge_snapshot: u64::MAX,
        policy: Some(LaunchPolicy {
            model,
            instructions,
            standing_instructions,
            project,
            ..Default::default()
        }),
        sampling,
        task: Some(start::Task::Complete(start::Complete { messages, plain })),
        ..Default::default()
    };
    let mut attempt = call
        .node
        .workers
        .start(call.profile(), &session_id, start, call.node.options.worker_wait)
        .await?;
    Ok(produce(|client| async move {
        let (_held, send) = (place, |item| client.send(CompleteResponse { item: Some(item) }));
        loop {
            match attempt.next().await? {
                Some(Progress::TextDelta(text)) => send(Item::TextDelta(text)).await,
                Some(Progress::ReasoningDelta(text)) => send(Item::ReasoningDelta(text)).await,
                Some(Progress::Usage(usage)) => *completion.usage.get_or_insert_default() += usage,
                Some(Progress::Warning(warning)) => completion.warnings.push(warning),
                Some(Progress::Ended(ended)) => {
                    ended.error.map_or(Ok(()), |error| Err(Error::from(error)))?;
                    send(Item::Completion(completion)).await;
                    return Ok(());
                }
                _ => {}
            }
        }
    }))
}
