//! `afterword profiles`.

use afterword_client::v1::{CreateProfileRequest, DeleteProfileRequest, ListProfilesRequest};
use anyhow::Result;

use super::Remote;
use crate::args::{ProfileAction, Profiles};

pub(super) async fn run(remote: &Remote, args: Profiles) -> Result<()> {
    let mut profiles = remote.client.profiles();
    match args.action.unwrap_or(ProfileAction::List) {
        ProfileAction::List => {
            let mut request = ListProfilesRequest::default();
            loop {
                let page = profiles.list_profiles(request.clone()).await?.into_inner();
                for profile in &page.profiles {
                    remote.output.item(profile, |profile| profile.name.clone())?;
                }
                if page.next_page_token.is_empty() {
                    return Ok(());
                }
                request.page_token = page.next_page_token;
            }
        }
        ProfileAction::Create { name } => {
            let request = CreateProfileRequest { profile: name, ..Default::default() };
            let profile =
                profiles.create_profile(request).await?.into_inner().profile.unwrap_or_default();
            remote.output.item(&profile, |profile| format!("Created profile {}", profile.name))
        }
        ProfileAction::Delete { name, yes: _ } => {
            let request = DeleteProfileRequest { profile: name.clone(), ..Default::default() };
            let deleted = profiles.delete_profile(request).await?.into_inner();
            remote.output.item(&deleted, |_| format!("Erased profile {name}"))
        }
    }
}
