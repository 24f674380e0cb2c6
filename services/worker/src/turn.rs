//! A turn: ask the model, run its calls, and ask again until it answers.

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{Ended, NewMessage},
    v1::{Part, Role, ToolResult, part::Kind},
};

use crate::{attempt::Context, conversation::Said, memory_tool, model::Deltas, owner::Owner};

pub(crate) async fn run(context: &Context<'_>, owner: &mut Owner, steps: u32) -> Result<Ended> {
    let mut made: Vec<NewMessage> = Vec::new();
    for _ in 0..steps {
        let request = context.request(context.agent.history().chain(made.iter().map(Said::from)));
        let reply = context.model.complete(&request, owner, Deltas::Forward).await?.message;
        let calls: Vec<_> = reply.parts.iter().filter_map(Part::as_tool_call).cloned().collect();
        if calls.is_empty() {
            return Ok(Ended { reply: Some(reply), ..Ended::default() });
        }

        // A tool runs only after its call is on disk, so a crash can never hide that it may have run.
        owner.store(reply.clone()).await?;
        made.push(reply);
        for call in &calls {
            let result =
                result_message(match memory_tool::parse(context, call, context.memories()) {
                    Ok(proposal) => memory_tool::submit(owner, call, proposal).await?,
                    Err(undispatched) => undispatched.result(call),
                });
            owner.store(result.clone()).await?;
            made.push(result);
        }
    }
    Err(Error::new(
        Reason::BudgetSpent,
        format!(
            "the model was still calling tools after {steps} steps; send another message to go on, \
             or raise `limits.turn_steps`"
        ),
    ))
}

pub(crate) fn result_message(result: ToolResult) -> NewMessage {
    NewMessage { role: Role::Tool.into(), parts: vec![Kind::ToolResult(result).into()] }
}
