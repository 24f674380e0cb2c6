//! `afterword profiles`.

use afterword_client::v1::{
    CreateProfileRequest, DeleteProfileRequest, ListProfilesRequest, Profile, UpdateProfileRequest,
};
use anyhow::Result;

use super::Remote;
use crate::args::{ProfileAction, ProfileSettings, Profiles};

pub(super) async fn run(remote: &Remote, args: Profiles) -> Result<()> {
    let mut profiles = remote.client.profiles();
    match args.action.unwrap_or(ProfileAction::List) {
        ProfileAction::List => {
            let request = ListProfilesRequest::default();
            remote.print_list(0, request, describe).await.map(drop)
        }
        ProfileAction::Create { name } => {
            let request = CreateProfileRequest { profile: name, ..Default::default() };
            let profile =
                profiles.create_profile(request).await?.into_inner().profile.unwrap_or_default();
            remote.output.item(&profile, |profile| format!("Created profile {}", profile.name))
        }
        ProfileAction::Set { name, settings } => {
            let ProfileSettings { require_learning_approval, instructions, time_zone } = settings;
            let request = UpdateProfileRequest {
                profile: name,
                require_learning_approval,
                instructions,
                time_zone,
                ..Default::default()
            };
            remote.output.item(
                &profiles.update_profile(request).await?.into_inner().profile.unwrap_or_default(),
                describe,
            )
        }
        ProfileAction::Delete { name, yes: _ } => {
            let request = DeleteProfileRequest { profile: name.clone(), ..Default::default() };
            let deleted = profiles.delete_profile(request).await?.into_inner();
            remote.output.item(&deleted, |_| format!("Erased profile {name}"))
        }
    }
}

fn describe(profile: &Profile) -> String {
    let approval =
        if profile.require_learning_approval { "  (learning needs approval)" } else { "" };
    let labelled = [("time zone", &profile.time_zone), ("instructions", &profile.instructions)];
    let given = labelled.into_iter().filter(|(_, text)| !text.is_empty());
    given.fold(format!("{}{approval}", profile.name), |lines, (label, text)| {
        format!("{lines}\n  {label}: {}", afterword_client::wording::indented(text))
    })
}
