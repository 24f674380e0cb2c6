//! Side runs. They send up one answer, and nothing that the owner would add to the transcript.

use afterword_kit::{Result, now_micros};
use afterword_proto::{
    internal::v1::{Ended, MessageRecord, NewMessage, Span, start::Side},
    v1::{Part, Role, RunKind},
};

use crate::{
    context::Context,
    conversation::Said,
    history::History,
    model::{Deltas, Request},
    recollection,
    tools::Use,
    turn,
};

const ASIDE: &str = include_str!("../prompts/aside.md");
const TITLE: &str = include_str!("../prompts/title.md");

pub(crate) async fn run(context: &Context<'_>, task: Side) -> Result<Ended> {
    let reply = match task.kind() {
        RunKind::Title => {
            let request = Request::plain(TITLE.trim_end(), task.text);
            let reply = context.complete(&request, Deltas::Drop).await?;
            reply.require_whole()?;
            reply.message
        }
        RunKind::Aside => {
            let mut history = History::default();
            history.read_on(&context.worker.store, context.session, Span::Context, None).await?;
            answer(context, history, format!("{ASIDE}\n{}", task.text)).await?
        }
        _ => answer(context, History::default(), task.text).await?,
    };
    Ok(Ended { reply: Some(reply), ..Ended::default() })
}

async fn answer(context: &Context<'_>, mut history: History, prompt: String) -> Result<NewMessage> {
    let mut toolbox = context.toolbox(Use::Side);
    toolbox.hear(&prompt);
    let (role, parts) = (Role::User.into(), vec![Part::text(prompt)]);
    history.extend(vec![MessageRecord {
        role,
        parts,
        created_at: now_micros(),
        ..MessageRecord::default()
    }]);
    history.recollect(Box::pin(recollection::choose(context, &history.messages)).await?);
    let mut made = Vec::new();
    for _ in 0..context.worker.limits.turn_steps {
        let request = context.request(history.said().chain(made.iter().map(Said::from)));
        let reply = context.complete(&request, Deltas::Drop).await?;
        reply.require_finished()?;
        let mut results = Vec::new();
        for call in reply.calls() {
            results.push(toolbox.dispatch(call).await?.into_message(call));
        }
        if results.is_empty() {
            return Ok(reply.message);
        }
        made.push(reply.message);
        made.extend(results);
    }
    Err(turn::out_of_steps(context))
}
