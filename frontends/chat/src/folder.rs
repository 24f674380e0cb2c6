//! What the chat does in a workspace by itself: it names files for `@`, attaches them, and runs the user's `!command`.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use afterword_client::v1::Attachment;
use afterword_kit::{
    blob,
    text::{abridge, preview},
};
use tokio::io::AsyncReadExt;

const MAX_FILES: usize = 200_000;
const MAX_ATTACHMENTS: usize = 12;
const MAX_ATTACHED_BYTES: u64 = 1 << 20;
/// Of a command's output: how much is read before it is ended, and how much is kept.
const MAX_READ_BYTES: u64 = 8 << 20;
const MAX_KEPT_BYTES: usize = 16 << 10;

/// Those that git does not ignore, by their paths from the folder. It blocks.
pub(super) fn files(folder: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(folder);
    let entries = walk
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build()
        .flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let mut paths: Vec<_> = files
        .filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_str()?.to_owned()))
        .take(MAX_FILES)
        .collect();
    paths.sort();
    paths
}

/// How a path is written after `@`.
pub(super) fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let marks = text.match_indices('@').filter(|(at, _)| {
        text[..*at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(')
    });
    marks.filter_map(|(at, _)| match text[at + 1..].strip_prefix('"') {
        Some(quoted) => quoted.split(['"', '\n']).next(),
        None => text[at + 1..].split(char::is_whitespace).next().map(|word| {
            word.split(':').next().unwrap_or(word).trim_end_matches(['.', ',', ';', '?', '!', ')'])
        }),
    })
}

/// The files that a prompt mentions, of those that [`files`] lists; and the paths of any others that it mentions.
pub(super) fn attachments<'a>(
    folder: &Path,
    listed: &[String],
    text: &'a str,
) -> (Vec<Attachment>, Vec<&'a str>) {
    let mut named: Vec<_> = mentions(text).filter(|path| folder.join(path).is_file()).collect();
    named.sort_unstable();
    named.dedup();
    let attach = |path: &str| {
        listed.binary_search_by(|known| known.as_str().cmp(path)).ok()?;
        let file = folder.join(path);
        file.symlink_metadata()
            .ok()
            .filter(|found| found.is_file() && found.len() <= MAX_ATTACHED_BYTES)?;
        blob::attachment(
            preview(&path[path.ceil_char_boundary(path.len().saturating_sub(50))..], 50),
            std::fs::read(file).ok()?,
        )
        .ok()
    };
    let mut attached = Vec::new();
    named.retain(|path| {
        attach(path)
            .filter(|_| attached.len() < MAX_ATTACHMENTS)
            .map(|file| attached.push(file))
            .is_none()
    });
    (attached, named)
}

/// Runs it as the user, with no sandbox and no checkpoint. Gives the line, what it printed, and how it ended.
pub(super) async fn run(folder: PathBuf, line: String) -> String {
    let outcome = async {
        let shell = std::env::var_os("SHELL").unwrap_or_else(|| "sh".into());
        let (printed, both) = std::io::pipe()?;
        let mut child = tokio::process::Command::new(shell)
            .args(["-c", &line])
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(both.try_clone()?)
            .stderr(both)
            .process_group(0)
            .spawn()?;
        let mut group =
            Group(child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)));
        let mut output = Vec::new();
        tokio::net::unix::pipe::Receiver::from_owned_fd(printed.into())?
            .take(MAX_READ_BYTES)
            .read_to_end(&mut output)
            .await?;
        let status = child.wait().await?;
        group.0 = None;
        let ending = if status.success() { String::new() } else { format!("\n({status})") };
        Ok::<_, std::io::Error>(format!(
            "{}{ending}",
            abridge(String::from_utf8_lossy(&output).trim_end(), MAX_KEPT_BYTES)
        ))
    };
    format!("$ {line}\n{}", outcome.await.unwrap_or_else(|error| error.to_string()))
        .replace('\0', "")
}

/// The processes of a command that is still running, which end if nobody waits for it any more.
struct Group(Option<rustix::process::Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0
            .map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::KILL));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_begins_a_word_and_leaves_out_the_punctuation_after_it() {
        let text = format!("See @a.rs:12, ({}) and me@example.org. @b?", mention("my notes.md"));
        assert_eq!(Vec::from_iter(mentions(&text)), ["a.rs", "my notes.md", "b"]);
    }
}
