//! What the system prompt says of a workspace. Pure.

use afterword_kit::text::abridge;
use afterword_proto::internal::v1::{Workspace, workspace::Page};

const OPENING: &str = include_str!("../../prompts/workspace.md");
const SKILLS: &str = include_str!("../../prompts/workspace_skills.md");
const REMNANTS: &str = include_str!("../../prompts/workspace_remnants.md");
/// The instructions may fill this share of the model's window. Either list may fill half as much.
const WINDOW_SHARE: usize = 6;

pub(crate) fn briefing(workspace: &Workspace, window_bytes: usize) -> String {
    let Workspace { path, platform, branch, instructions, skills, remnants, .. } = workspace;
    let room = window_bytes / WINDOW_SHARE;
    let mut text = format!("{OPENING}Folder: {path}\nPlatform: {platform}");
    text.extend((!branch.is_empty()).then(|| format!("\nGit branch, when this began: {branch}")));
    let fits = instructions.iter().map(|page| page.text.len()).sum::<usize>() <= room;
    for Page { path, text: said } in instructions {
        let said = abridge(said, if fits { room } else { room / instructions.len() });
        text.push_str(&format!(
            "\n\nThe file {path} has these instructions for work here:\n{said}"
        ));
    }
    let skills =
        Vec::from_iter(skills.iter().map(|Page { path, text }| format!("- {path}: {text}")));
    let remnants = Vec::from_iter(remnants.iter().map(|remnant| format!("- {}", remnant.text)));
    for (heading, lines) in [(SKILLS, skills), (REMNANTS, remnants)] {
        text.extend(
            (!lines.is_empty())
                .then(|| format!("\n\n{heading}{}", abridge(&lines.join("\n"), room / 2))),
        );
    }
    text
}
