//! Checks what an import brings. Order and pairing are not checked: requests are repaired, transcripts never.

use std::{collections::HashSet, mem::take, ops::RangeInclusive};

use afterword_kit::{Error, Result, new_id, now_micros};
use afterword_proto::{
    MAX_SUMMARY_BYTES,
    internal::v1::MessageRecord,
    v1::{part::Kind, *},
};
use prost_types::Timestamp;

use crate::{
    api::{attachments, input},
    plan::Transcript,
};

const MAX_PARTS: usize = 1000;

/// Takes the transcript out of a request.
pub(in crate::api) fn transcript(
    request: &mut ImportSessionRequest,
    attachment_bytes: usize,
) -> Result<Transcript> {
    if request.append && request.extras.is_some() {
        return Err(Error::invalid("append", "takes no `extras`; leave them out"));
    }
    if !request.append && !request.rewind_from_message_id.is_empty() {
        return Err(Error::invalid("rewind_from_message_id", "needs `append`; set that too"));
    }
    let mut checker = Checker {
        import_id: new_id(),
        now: now_micros(),
        keeps_ids: !request.append,
        ids: HashSet::new(),
        attachment_bytes,
    };
    let messages = take(&mut request.messages).into_iter().enumerate();
    let messages: Vec<_> =
        messages.map(|(index, message)| checker.record(index, message)).collect::<Result<_>>()?;

    let position = |field: &str, position: u64, allowed: RangeInclusive<u64>| {
        let advice = || {
            format!("must be from {} to {}, a place in `messages`", allowed.start(), allowed.end())
        };
        allowed
            .contains(&position)
            .then_some(position)
            .ok_or_else(|| Error::invalid(field, advice()))
    };
    let count = messages.len() as u64;
    let extras = request.extras.take().unwrap_or_default();
    if let Some(announced) = extras.row_count.filter(|announced| *announced != count) {
        let advice = format!("is {announced}, and {count} came; send the whole export");
        return Err(Error::invalid("extras.row_count", advice));
    }
    for compaction in &request.compactions {
        input::required_text("compactions.summary", &compaction.summary, MAX_SUMMARY_BYTES)?;
        let through =
            position("compactions.through_position", compaction.through_position, 1..=count)?;
        position("compactions.kept_position", compaction.kept_position.unwrap_or(1), 1..=through)?;
        micros("compactions.created_at", compaction.created_at)?;
    }
    for turn_id in &extras.forgotten_turn_ids {
        input::label("extras.forgotten_turn_ids", turn_id)?;
    }
    Ok(Transcript {
        messages,
        compactions: take(&mut request.compactions),
        reset_after: position(
            "extras.reset_after_position",
            extras.reset_after_position,
            0..=count,
        )?,
        reviewed_through: position(
            "extras.reviewed_through_position",
            extras.reviewed_through_position,
            0..=count,
        )?,
        automatic_after: None,
        created_at: micros("extras.created_at", extras.created_at)?,
        updated_at: micros("extras.updated_at", extras.updated_at)?,
        pinned: extras.pinned,
        archived: extras.archived,
        usage: extras.usage,
        forgotten_turn_ids: extras.forgotten_turn_ids,
        forgotten_prompt_ids: HashSet::new(),
        origin_session_id: input::label("extras.origin_session_id", &extras.origin_session_id)?
            .to_owned(),
    })
}

struct Checker {
    import_id: String,
    now: i64,
    /// In an existing session, a given id might be one that it has.
    keeps_ids: bool,
    /// Each with the name of its field.
    ids: HashSet<(&'static str, String)>,
    attachment_bytes: usize,
}

impl Checker {
    fn record(&mut self, index: usize, mut message: Message) -> Result<MessageRecord> {
        let field = |name: &str| format!("messages[{index}].{name}");
        if message.truncated {
            return Err(Error::invalid(&field("truncated"), "is set; import the whole message"));
        }
        if !self.keeps_ids {
            (message.message_id, message.turn_id) = Default::default();
        }
        for (name, id) in
            [("message_id", &message.message_id), ("external_id", &message.external_id)]
        {
            if !input::label(&field(name), id)?.is_empty() && !self.ids.insert((name, id.clone())) {
                return Err(Error::invalid(
                    &field(name),
                    "repeats an earlier one; make each unique",
                ));
            }
        }
        input::label(&field("turn_id"), &message.turn_id)?;
        input::label(&field("origin_message_id"), &message.origin_message_id)?;
        let visibility = match input::choice(&field("visibility"), message.visibility)? {
            Visibility::Unspecified => Visibility::Normal,
            visibility => visibility,
        };
        let role: Role = input::choice(&field("role"), message.role)?;
        if role == Role::Unspecified {
            return Err(Error::invalid(
                &field("role"),
                "is missing; give ROLE_USER, _ASSISTANT or _TOOL",
            ));
        }
        for (place, part) in message.parts.iter_mut().enumerate() {
            if let Some(attachment) = part.as_attachment_mut() {
                attachments::describe(
                    &field(&format!("parts[{place}].attachment")),
                    attachment,
                    self.attachment_bytes,
                )?;
            }
        }
        let present = |id: String| Some(id).filter(|id| !id.is_empty());
        Ok(MessageRecord {
            recalled: Vec::new(),
            position: 0,
            message_id: message.message_id,
            role: role.into(),
            parts: parts(role, message.parts, message.text)
                .map_err(|why| Error::invalid(&field("parts"), why))?,
            turn_id: message.turn_id,
            turn_ordinal: message.turn_ordinal,
            visibility: visibility.into(),
            interrupted: message.interrupted,
            steering: message.steering && role == Role::User,
            automatic: message.automatic,
            rewound_by: message.rewound.then(|| self.import_id.clone()),
            created_at: micros(&field("created_at"), message.created_at)?.unwrap_or(self.now),
            external_id: present(message.external_id),
            origin_message_id: present(message.origin_message_id),
            lineage: 0,
        })
    }
}

fn micros(field: &str, time: Option<Timestamp>) -> Result<Option<i64>> {
    Ok(input::time(field, time)?.map(afterword_kit::micros))
}

fn parts(role: Role, parts: Vec<Part>, text: String) -> Result<Vec<Part>, String> {
    if parts.is_empty() {
        let part = match role {
            Role::Assistant if text.is_empty() => return Ok(parts),
            Role::Tool => Kind::ToolResult(ToolResult { text, ..ToolResult::default() }),
            _ => Kind::Text(text),
        };
        return Ok(vec![part.into()]);
    }
    if parts.len() > MAX_PARTS {
        return Err(format!("has more than {MAX_PARTS} parts; split the message"));
    }
    for part in &parts {
        match (role, &part.kind) {
            (Role::Assistant, Some(Kind::ToolCall(call)))
                if call.call_id.is_empty() || call.name.is_empty() =>
            {
                return Err("has a tool call without a `call_id` or a `name`; give both".into());
            }
            (Role::User, Some(Kind::Text(_) | Kind::Attachment(_)))
            | (Role::Assistant, Some(Kind::Text(_) | Kind::Reasoning(_) | Kind::ToolCall(_)))
            | (Role::Tool, Some(Kind::ToolResult(_) | Kind::Attachment(_))) => {}
            _ => {
                return Err(
                    "does not suit the role; a user has text and attachments, an assistant text, reasoning \
                     and tool calls, and a tool results and attachments".into(),
                );
            }
        }
    }
    Ok(parts)
}
