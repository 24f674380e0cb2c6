//! Whether a folder may be a workspace, and what a model is told of it.

use std::{
    env::consts::{ARCH, OS},
    path::{Path, PathBuf},
};

use afterword_formats::skill_folder;
use afterword_kit::{
    Error, Reason, Result,
    text::{abridge, cut, preview},
};
use afterword_proto::internal::v1::{OpenWorkspaceResponse, Workspace, workspace::Page};
use afterword_workspace::{Folder, Repository, may_hold_secrets, text};

use super::{WORKSPACE_TOOLS, WorkspaceRules, unavailable};
use crate::{mcp::ToolPolicy, offer::Offer};

/// In each folder, the first of these that is there.
const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Of all instructions together.
const MAX_INSTRUCTIONS_BYTES: usize = 32 << 10;
const MAX_SKILLS: usize = 64;
const DESCRIPTION_CHARS: usize = 400;

/// It blocks. `private` are the server's own files.
pub(crate) fn open(
    given: &str,
    by_admin: bool,
    rules: &WorkspaceRules,
    private: &[PathBuf],
) -> Result<OpenWorkspaceResponse> {
    let found = Path::new(given).canonicalize();
    let ceiling = match by_admin {
        true => PathBuf::from("/"),
        // Whether a folder exists is none of this caller's business either, unless it would be beneath a root.
        false => root_above(found.as_deref().unwrap_or(Path::new(given)), rules).ok_or_else(|| {
            Error::new(Reason::TokenScope, "that folder is beneath none of the profile's `workspace_roots`; add it there, or use an admin's token")
        })?,
    };
    let path = found.map_err(|why| unavailable(given, why))?;
    let folder = Folder::open(&path).map_err(|why| unavailable(given, why))?;
    let mut private = private.iter().map(|own| own.canonicalize().unwrap_or_else(|_| own.clone()));
    if private.any(|own| own.starts_with(&path) || path.starts_with(own)) {
        return Err(unavailable(
            given,
            "it holds the server's data or settings, or is among those; choose another folder",
        ));
    }
    let repository = Repository::of(&path, &ceiling);
    let project = repository.as_ref().map(Repository::project).unwrap_or_default();
    let text_of = |path: &Path| {
        path.to_str().map(str::to_owned).ok_or_else(|| unavailable(given, "its path is not UTF-8"))
    };
    let workspace = Workspace {
        path: text_of(&path)?,
        ceiling: text_of(&ceiling)?,
        is_admins: root_above(&path, rules).is_none(),
        platform: format!("{OS} on {ARCH}"),
        branch: preview(&repository.as_ref().and_then(Repository::branch).unwrap_or_default(), 200),
        instructions: instructions(
            repository.as_ref().map_or(&path, |repository| &repository.root),
            &path,
        ),
        skills: skills(&folder),
        tools: WORKSPACE_TOOLS
            .into_iter()
            .filter(|tool| rules.policy(tool) != ToolPolicy::Deny)
            .map(str::to_owned)
            .collect(),
        ..Workspace::default()
    };
    Ok(OpenWorkspaceResponse { error: None, workspace: Some(workspace), project })
}

fn root_above(path: &Path, rules: &WorkspaceRules) -> Option<PathBuf> {
    let is_plain = path.components().all(|part| part != std::path::Component::ParentDir);
    rules
        .roots
        .iter()
        .filter_map(|root| root.canonicalize().ok())
        .find(|root| is_plain && path.starts_with(root))
}

/// A link is followed only within `folder`, so that no checkout can have a file of the user's sent to a model.
fn page(folder: &Folder, path: &str) -> Option<String> {
    let place = folder.locate(path).ok().filter(|place| !may_hold_secrets(place.path()))?;
    let entry = folder.get(place.path(), MAX_FILE_BYTES).ok()?.filter(|entry| entry.is_file())?;
    Some(text::decode(&entry.data)?.replace("\r\n", "\n").trim().to_owned())
        .filter(|text| !text.is_empty())
}

fn instructions(root: &Path, path: &Path) -> Vec<Page> {
    let Ok(repository) = Folder::open(root) else { return Vec::new() };
    let read = |(up, folder): (usize, &Path)| {
        INSTRUCTIONS.into_iter().find_map(|name| {
            let text = page(&repository, folder.join(name).to_str()?)?;
            Some(Page { path: format!("{}{name}", "../".repeat(up)), text })
        })
    };
    let mut pages: Vec<_> = path
        .ancestors()
        .take_while(|above| above.starts_with(root))
        .enumerate()
        .filter_map(read)
        .collect();
    pages.reverse();
    // Each has an equal share of what the shorter ones leave.
    let (mut by_length, mut room) = (Vec::from_iter(&mut pages), MAX_INSTRUCTIONS_BYTES);
    by_length.sort_by_key(|page| page.text.len());
    for (left, page) in (1..=by_length.len()).rev().zip(by_length) {
        page.text = abridge(&page.text, room / left).into_owned();
        room = room.saturating_sub(page.text.len());
    }
    pages
}

fn skills(folder: &Folder) -> Vec<Page> {
    let names = |parent: &'static str| {
        let names = folder.locate(parent).ok().and_then(|place| folder.list(&place).ok());
        names.into_iter().flatten().map(move |name| (parent, name.trim_end_matches('/').to_owned()))
    };
    let mut seen = std::collections::HashSet::new();
    let read = |(parent, name): (&str, String)| {
        let path = format!("{parent}/{name}/SKILL.md");
        let skill = skill_folder::parse(&page(folder, &path)?, &name, &mut Vec::new()).ok()?;
        let text = preview(cut(&skill.description, 8 * DESCRIPTION_CHARS), DESCRIPTION_CHARS);
        (Offer::of(&skill) == Offer::Always
            && !path.contains(char::is_control)
            && seen.insert(name))
        .then_some(Page { path, text })
    };
    SKILL_FOLDERS.into_iter().flat_map(names).filter_map(read).take(MAX_SKILLS).collect()
}
