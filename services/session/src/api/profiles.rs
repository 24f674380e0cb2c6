//! Profiles.

use afterword_kit::{Result, now_micros, timestamp};
use afterword_proto::v1::*;

use super::{
    Call,
    paging::{self, List},
};

pub(crate) async fn create(call: Call, _: CreateProfileRequest) -> Result<CreateProfileResponse> {
    let now = now_micros();
    let profile = Profile {
        name: call.store.name().to_string(),
        created_at: Some(timestamp(now)),
        require_approval: false,
    };
    let response = CreateProfileResponse { profile: Some(profile) };
    call.store.create(now, call.receipt(&response)).await?;
    Ok(response)
}

pub(crate) async fn update(
    call: Call,
    request: UpdateProfileRequest,
) -> Result<UpdateProfileResponse> {
    let mut profile = call.store.get().await?;
    profile.require_approval = request.require_approval.unwrap_or(profile.require_approval);
    let response = UpdateProfileResponse { profile: Some(profile) };
    call.store.update(request.require_approval, call.receipt(&response)).await?;
    Ok(response)
}

pub(crate) async fn list(call: Call, request: ListProfilesRequest) -> Result<ListProfilesResponse> {
    let list = List::new(&call, &["profiles"]);
    let after = list.cursor(&request.page_token)?.unwrap_or_default();
    let mut page = call.store.list_profiles(after, paging::limit(request.page_size)?).await?;
    let last = page.profiles.last().map(|profile| profile.name.clone());
    if let Some(own) = call.access.profiles() {
        page.profiles.retain(|profile| own.contains(&profile.name));
    }
    Ok(ListProfilesResponse {
        next_page_token: list.token(page.more, last),
        profiles: page.profiles,
    })
}

pub(crate) async fn delete(call: Call, _: DeleteProfileRequest) -> Result<DeleteProfileResponse> {
    let response = DeleteProfileResponse {};
    super::to_the_end(async move {
        call.store.delete(call.receipt(&response)).await?;
        let (node, profile) = (&call.node, call.store.name());
        node.forget(profile);
        tokio::join!(node.recheck_everywhere(Some(profile)), node.workers.drop_profile(profile));
        Ok(())
    })
    .await?;
    Ok(response)
}
