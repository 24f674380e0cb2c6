//! `/recall`, `/memory` and `/changes`.

use afterword_kit::{
    Error, Result,
    text::{counted, preview},
};
use afterword_proto::{handle, v1::*};

use super::words::{LINE_CHARS, lines, more, or};
use crate::api::{
    Call,
    knowledge::{changesets, memories, recall},
    messages,
};

const MEMORY_HITS: i32 = 20;

pub(super) async fn recall(call: Call, session: Session, query: &str) -> Result<String> {
    if query.is_empty() {
        let newest = ListMessagesRequest {
            session_id: session.session_id,
            newest_first: true,
            page_size: 200,
            ..Default::default()
        };
        let prompt = messages::read(call, newest)
            .await?
            .messages
            .into_iter()
            .find(|message| message.role() == Role::User);
        let items = prompt.into_iter().flat_map(|prompt| prompt.recalled);
        let listed = lines(items.map(|item| {
            format!(
                "{}{}  {}",
                handle(&item.memory_id),
                item.skill_name,
                preview(&item.text, LINE_CHARS)
            )
        }));
        return Ok(or(
            listed,
            "The last turn recalled nothing beyond what the conversation had been shown.",
        ));
    }
    let request =
        RecallRequest { query: query.to_owned(), project: session.project, ..Default::default() };
    hits(call, request).await
}

pub(super) async fn memory(call: Call, argument: &str) -> Result<String> {
    let put = async |request| {
        let memory = call.once(memories::put, request).await?.memory;
        Ok(lines(memory.iter().map(memory_line)))
    };
    let of = |id: &str| PutMemoryRequest { memory_id: id.to_owned(), ..Default::default() };
    match first_word(argument) {
        ("", _) => {
            let page =
                memories::list(call, ListMemoriesRequest { page_size: 1000, ..Default::default() })
                    .await?;
            let listed = page
                .memories
                .iter()
                .map(memory_line)
                .chain(more(&page.next_page_token, "later memories"));
            Ok(or(lines(listed), "No memories yet."))
        }
        (verb @ ("add" | "edit" | "pin" | "unpin" | "delete" | "search"), "") => {
            let wanted = match verb {
                "add" | "search" => "TEXT",
                "edit" => "ID TEXT",
                _ => "ID",
            };
            Err(Error::invalid("command", format!("needs more: /memory {verb} {wanted}")))
        }
        ("add", text) => {
            put(PutMemoryRequest { content: text.to_owned(), ..Default::default() }).await
        }
        ("edit", rest) => {
            let (id, text) = first_word(rest);
            put(PutMemoryRequest { content: text.to_owned(), ..of(id) }).await
        }
        (verb @ ("pin" | "unpin"), id) => {
            put(PutMemoryRequest { pinned: Some(verb == "pin"), ..of(id) }).await
        }
        ("delete", id) => {
            call.once(
                memories::delete,
                DeleteMemoryRequest { memory_id: id.to_owned(), ..Default::default() },
            )
            .await?;
            Ok(format!("Deleted memory {id}."))
        }
        (verb, rest) => {
            let (query, kinds) = (
                if verb == "search" { rest } else { argument }.to_owned(),
                vec![RecallKind::Memory.into()],
            );
            hits(call, RecallRequest { query, kinds, limit: MEMORY_HITS, ..Default::default() })
                .await
        }
    }
}

pub(super) async fn changes(call: Call, argument: &str) -> Result<String> {
    let (verb, id) = first_word(argument);
    let all_pending = id == "all";
    let changeset_id = if all_pending { "" } else { id }.to_owned();
    let edits = |ids: Vec<String>| counted(ids.len(), "edit", "edits");
    match (verb, id.is_empty()) {
        ("", _) => Ok(pending(
            &changesets::list(
                call,
                ListChangesetsRequest { pending_only: true, ..Default::default() },
            )
            .await?,
        )),
        ("approve", false) => {
            let done = call
                .once(
                    changesets::approve,
                    ApproveChangesetRequest { changeset_id, all_pending, ..Default::default() },
                )
                .await?;
            let left = done.conflicting_changeset_ids.iter().map(|id| {
                format!("{} still waits, because its item has changed since.", handle(id))
            });
            Ok(lines([format!("Applied {}.", edits(done.edit_ids))].into_iter().chain(left)))
        }
        ("reject", false) => {
            let done = call
                .once(
                    changesets::reject,
                    RejectChangesetRequest { changeset_id, all_pending, ..Default::default() },
                )
                .await?;
            Ok(format!("Rejected {}.", edits(done.edit_ids)))
        }
        _ => Err(Error::invalid(
            "command",
            "takes `approve` or `reject`, and then an id or `all`, after /changes",
        )),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

async fn hits(call: Call, request: RecallRequest) -> Result<String> {
    let line = |hit: &RecallHit| {
        let source = match hit.kind() {
            RecallKind::Memory => format!("memory {}", handle(&hit.memory_id)),
            RecallKind::Skill => format!("skill {}", hit.skill_name),
            RecallKind::Message | RecallKind::Unspecified => {
                format!("{} in {}", hit.role().label(), hit.session_id)
            }
        };
        format!("{source}: {}", preview(&hit.text, LINE_CHARS))
    };
    Ok(or(
        lines(recall::recall(call, request).await?.hits.iter().map(line)),
        "Nothing bears on that.",
    ))
}

fn memory_line(memory: &Memory) -> String {
    let pinned = if memory.pinned { "  (pinned)" } else { "" };
    let project = if memory.project.is_empty() {
        String::new()
    } else {
        format!("  (in {})", memory.project)
    };
    format!("{}  {}{pinned}{project}", memory.memory_id, preview(&memory.content, usize::MAX))
}

fn pending(page: &ListChangesetsResponse) -> String {
    let edits = page.changesets.iter().flat_map(|changeset| {
        let waiting = changeset.edits.iter().filter(|edit| edit.outcome() == EditOutcome::Pending);
        waiting.map(|edit| {
            format!(
                "{}  {}: {}",
                handle(&changeset.changeset_id),
                edit.action().label(),
                preview(&edit.content, LINE_CHARS)
            )
        })
    });
    let count =
        format!("{} for approval.", counted(page.pending_count, "edit waits", "edits wait"));
    lines([count].into_iter().chain(edits).chain(more(&page.next_page_token, "earlier ones")))
}
