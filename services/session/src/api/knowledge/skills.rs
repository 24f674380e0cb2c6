//! Listing, reading, putting and deleting skills.

use afterword_kit::{Error, Reason, Result, pool};
use afterword_knowledge::{rules::as_written, skill};
use afterword_proto::{
    internal::v1::{EditRecord, Item, ListEditsRequest, ListItemsRequest},
    v1::*,
};
use prost::Message;

use super::{Call, author, input, not_found, page, require_version};
use crate::learning;

/// gRPC's default limit, less room for what frames the skill and its files' data.
const RESPONSE_BYTES: usize = (4 << 20) - (64 << 10);

pub(crate) async fn list(call: Call, request: ListSkillsRequest) -> Result<ListSkillsResponse> {
    let filter = ListItemsRequest { key_prefix: Item::SKILLS.to_owned(), ..Default::default() };
    let (edits, next_page_token) =
        page(&call, filter, request.page_size, &request.page_token).await?;
    Ok(ListSkillsResponse {
        skills: edits.iter().filter_map(EditRecord::skill).collect(),
        next_page_token,
    })
}

pub(crate) async fn get(call: Call, request: GetSkillRequest) -> Result<GetSkillResponse> {
    let GetSkillRequest { name, version, whole, .. } = request;
    let item = named(&name)?;
    let found = match version {
        0 => {
            let query = ListItemsRequest {
                item_key: item.key(),
                with_files: true,
                limit: 1,
                ..Default::default()
            };
            call.store.items(query).await?.items
        }
        _ => {
            let query = ListEditsRequest { version, with_files: true, ..learning::only(&item) };
            call.store.histories(query).await?.edits
        }
    };
    match found.first().and_then(EditRecord::skill) {
        Some(skill) if whole => Ok(GetSkillResponse { skill: Some(skill), truncated: false }),
        Some(skill) => Ok(fitted(skill)),
        None if version == 0 => Err(not_found(&item)),
        None => {
            let message = format!(
                "skill `{name}` has no version {version}; its changesets name those it has"
            );
            Err(Error::new(Reason::SkillNotFound, message))
        }
    }
}

pub(crate) async fn exists(call: &Call, name: &str) -> Result<bool> {
    let item_key = Item::skill_named(name).key();
    let query = ListItemsRequest { item_key, without_bodies: true, limit: 1, ..Default::default() };
    Ok(!call.store.items(query).await?.items.is_empty())
}

/// With the data of as many files as a client takes by default.
fn fitted(mut skill: Skill) -> GetSkillResponse {
    let data_bytes: usize = skill.files.iter().map(|file| file.data.len()).sum();
    let mut room = RESPONSE_BYTES.saturating_sub(skill.encoded_len() - data_bytes);
    let truncated = data_bytes > room;
    for file in &mut skill.files {
        match room.checked_sub(file.data.len()) {
            Some(left) => room = left,
            None => file.data = Vec::new(),
        }
    }
    GetSkillResponse { skill: Some(skill), truncated }
}

pub(crate) async fn put(call: Call, request: PutSkillRequest) -> Result<PutSkillResponse> {
    let mut skill =
        request.skill.ok_or_else(|| Error::invalid("skill", "is missing; it is required"))?;
    if skill.files.iter().any(|file| file.data.is_empty() && file.size > 0) {
        return Err(Error::invalid(
            "files",
            "has one without its data; start from GetSkill with `whole`",
        ));
    }
    skill.files.iter_mut().for_each(|file| file.sha256.clear());
    let checked = || {
        let skill = as_written(skill);
        skill::check(&skill)
            .map(|()| skill)
            .map_err(|fault| Error::new(Reason::InvalidField, fault))
    };
    let skill = pool::run(call.store.name(), checked).await??;
    let (item, stored_form) = (Item::from(skill.clone()), without_data(skill));

    super::put(&call, author(request.author)?, &item, request.unless_erased, |draft| {
        let current = draft.current(&item).and_then(EditRecord::skill);
        require_version(
            current.as_ref().map_or(0, |skill| skill.version),
            request.expected_version,
        )?;
        let action = match current {
            Some(current) if as_written(current.clone()) == stored_form => {
                // A receipt is no place for quotes, which have to go with their session.
                let current = Skill { evidence: Vec::new(), ..current };
                return Ok(PutSkillResponse { skill: Some(current), changeset_id: String::new() });
            }
            Some(_) => EditAction::Replace,
            None => EditAction::Add,
        };
        let edit = draft.write(action, item.clone());
        Ok(PutSkillResponse {
            skill: edit.skill().map(without_data),
            changeset_id: edit.changeset_id,
        })
    })
    .await
}

pub(crate) async fn delete(call: Call, request: DeleteSkillRequest) -> Result<DeleteSkillResponse> {
    let item = named(&request.name)?;
    let respond = |changeset_id| DeleteSkillResponse { changeset_id };
    super::delete(&call, &item, request.expected_version, request.erase, respond).await
}

fn named(name: &str) -> Result<Item> {
    // A name's 64 characters can take more bytes than an id may.
    if !skill::is_name(name) {
        input::id("name", name)?;
    }
    Ok(Item::skill_named(name))
}

fn without_data(mut skill: Skill) -> Skill {
    skill.files.iter_mut().for_each(|file| file.data = Vec::new());
    skill
}
