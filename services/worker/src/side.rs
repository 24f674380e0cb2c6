//! Side runs, and completions of what a client keeps. They send up one answer, and nothing that the owner would add to the transcript.

use afterword_kit::{Result, now_micros};
use afterword_proto::{
    internal::v1::{
        Ended, MessageRecord, NewMessage, Span,
        start::{Complete, Side},
    },
    v1::{Part, Role, RunKind},
};

use crate::{
    context::Context,
    conversation::{self, Said},
    history::History,
    model::{Deltas, Request},
    prompt, recollection,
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
            answer(context, history, asked(format!("{ASIDE}\n{}", task.text)), Deltas::Drop).await?
        }
        _ => answer(context, History::default(), asked(task.text), Deltas::Drop).await?,
    };
    Ok(Ended { reply: Some(reply), ..Ended::default() })
}

/// Its answer goes up as deltas alone.
pub(crate) async fn complete(context: &Context<'_>, task: Complete) -> Result<Ended> {
    if task.plain {
        let entries = conversation::repair(task.messages.iter().map(Said::from), |_, _| None);
        let system = prompt::opening(context.policy);
        let reply = context
            .answer(Request { system, entries, is_one_off: true, ..Request::default() })
            .await?;
        context.require_answered(&reply).await?;
    } else {
        answer(context, History::default(), task.messages, Deltas::Forward).await?;
    }
    Ok(Ended::default())
}

fn asked(prompt: String) -> Vec<MessageRecord> {
    let (role, parts) = (Role::User.into(), vec![Part::text(prompt)]);
    vec![MessageRecord { role, parts, created_at: now_micros(), ..MessageRecord::default() }]
}

/// `more` ends with the prompt.
async fn answer(
    context: &Context<'_>,
    mut history: History,
    more: Vec<MessageRecord>,
    deltas: Deltas,
) -> Result<NewMessage> {
    let mut toolbox = context.toolbox(Use::Side);
    more.iter()
        .filter(|said| said.role() == Role::User)
        .for_each(|said| toolbox.hear(&Part::joined_text(&said.parts)));
    history.extend(more);
    history.recollect(Box::pin(recollection::choose(context, &history.messages)).await?);
    let mut made = Vec::new();
    for _ in 0..context.worker.limits.turn_steps {
        let request = context.request(history.said().chain(made.iter().map(Said::from)));
        let reply = match deltas {
            Deltas::Forward => context.answer(request).await?,
            Deltas::Drop => context.complete(&request, deltas).await?,
        };
        context.require_answered(&reply).await?;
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
