//! Profiles.

use afterword_kit::{ProfileName, Reason, Result, now_micros, timestamp};
use afterword_proto::{internal::v1 as internal, v1::*};

use super::{
    Call, input,
    paging::{self, List},
};
use crate::schedule;

const MAX_INSTRUCTIONS_BYTES: usize = 16 << 10;

pub(crate) async fn create(call: Call, _: CreateProfileRequest) -> Result<CreateProfileResponse> {
    let now = now_micros();
    let profile = Profile {
        name: call.store.name().to_string(),
        created_at: Some(timestamp(now)),
        ..Profile::default()
    };
    let response = CreateProfileResponse { profile: Some(profile) };
    call.store.create(now, call.receipt(&response)).await?;
    // A node that missed the deletion of an earlier profile of this name may still think its tokens good for it.
    call.node.recheck_everywhere(None).await;
    Ok(response)
}

pub(crate) async fn update(
    call: Call,
    request: UpdateProfileRequest,
) -> Result<UpdateProfileResponse> {
    input::text("instructions", request.instructions(), MAX_INSTRUCTIONS_BYTES)?;
    let zone = input::label("time_zone", request.time_zone())?;
    if !zone.is_empty() {
        schedule::zone(zone)?;
    }
    let old = call.store.get().await?;
    let profile = Profile {
        require_learning_approval: request
            .require_learning_approval
            .unwrap_or(old.require_learning_approval),
        instructions: request.instructions.clone().unwrap_or(old.instructions),
        time_zone: request.time_zone.clone().unwrap_or(old.time_zone),
        ..old
    };
    let response = UpdateProfileResponse { profile: Some(profile) };
    call.store.update(request, call.receipt(&response)).await?;
    Ok(response)
}

pub(crate) async fn list(call: Call, request: ListProfilesRequest) -> Result<ListProfilesResponse> {
    let list = List::new(&call, &["profiles"]);
    let after = list.cursor(&request.page_token)?.unwrap_or_default();
    let limit = paging::limit(request.page_size)?;
    let page = match call.access.profiles() {
        None => call.store.list_profiles(after, limit).await?,
        Some(own) => own_page(&call, own.iter().filter(|name| **name > after), limit).await?,
    };
    let last = page.profiles.last().map(|profile| profile.name.clone());
    Ok(ListProfilesResponse {
        next_page_token: list.token(page.more, last),
        profiles: page.profiles,
    })
}

/// It never reads another profile's row, so not even a page token can hold its name.
async fn own_page(
    call: &Call,
    mut names: impl Iterator<Item = &String>,
    limit: u32,
) -> Result<internal::ListProfilesResponse> {
    let mut profiles = Vec::new();
    for name in names.by_ref().take(limit as usize) {
        match call.node.profile(ProfileName::parse(name)?).get().await {
            Err(error) if error.reason == Reason::ProfileNotFound => {}
            found => profiles.push(found?),
        }
    }
    Ok(internal::ListProfilesResponse { profiles, more: names.next().is_some() })
}

pub(crate) async fn delete(call: Call, _: DeleteProfileRequest) -> Result<DeleteProfileResponse> {
    let response = DeleteProfileResponse {};
    super::to_the_end(async move {
        call.with_room(|| call.store.delete(call.receipt(&response))).await?;
        let (node, profile) = (&call.node, call.store.name());
        call.actors.forget(profile);
        tokio::join!(node.recheck_everywhere(Some(profile)), node.workers.drop_profile(profile));
        Ok(())
    })
    .await?;
    Ok(response)
}
