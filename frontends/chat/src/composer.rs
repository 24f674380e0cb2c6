//! The input box, with its history and its completion.

use afterword_client::{
    v1::{Command, ListCommandsResponse},
    wording::harmless,
};
use crossterm::event::KeyEvent;
use ratatui::style::{Color, Style};
use ratatui_textarea::{TextArea, WrapMode};

use crate::folder;

/// A longer paste stands in the box as a label.
const MAX_PASTED_LINES: usize = 10;
const MAX_PASTED_BYTES: usize = 1500;
const MAX_FILE_COMPLETIONS: usize = 50;

/// What the word that is being typed may become.
pub(super) struct Completion {
    pub(super) word: String,
    pub(super) arguments: String,
    pub(super) help: String,
}

/// The app's own commands, with their arguments and their help.
const OWN: [(&str, &str, &str); 8] = [
    ("new", "", "Start a new session"),
    ("sessions", "[words]", "Go to another session"),
    ("edit", "[words]", "Change an earlier prompt, and answer it again"),
    ("learned", "", "See, approve and revert what was learned"),
    ("profile", "[name]", "Go to another profile"),
    ("editor", "", "Write the prompt in $EDITOR"),
    ("keys", "", "List the keys"),
    ("quit", "", "Leave; runs go on at the server"),
];

fn own_commands() -> [Command; OWN.len()] {
    OWN.map(|(name, arguments, help)| Command {
        name: name.into(),
        arguments: arguments.into(),
        help: help.into(),
        ..Default::default()
    })
}

pub(super) struct Composer {
    pub(super) area: TextArea<'static>,
    commands: Vec<Command>,
    /// Among the completions.
    pub(super) selected: usize,
    /// What was sent, oldest first.
    history: Vec<String>,
    /// How many at its start.
    of_earlier_sittings: usize,
    /// The place in the history that is on show, and what had been typed before.
    recall: Option<(usize, String)>,
    /// What had been typed before an edit took the box.
    aside: String,
    /// Each long one, by its label.
    pastes: Vec<(String, String)>,
    /// The workspace's, in order.
    pub(super) files: Vec<String>,
}

impl Composer {
    pub(super) fn new() -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        area.set_placeholder_text("Ask anything, or / for commands");
        area.set_placeholder_style(Style::new().fg(Color::DarkGray));
        Self {
            area,
            commands: own_commands().into(),
            selected: 0,
            history: Vec::new(),
            of_earlier_sittings: 0,
            recall: None,
            aside: String::new(),
            pastes: Vec::new(),
            files: Vec::new(),
        }
    }

    pub(super) fn offer(&mut self, listed: ListCommandsResponse) {
        self.commands = [listed.commands, own_commands().into(), listed.skills].concat();
    }

    pub(super) fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub(super) fn edit(&mut self, key: KeyEvent) {
        if self.area.input(key) {
            self.selected = 0;
            // What had been typed before the recall stays within reach.
            self.history.extend(
                self.recall.take().map(|(_, typed)| typed).filter(|typed| !typed.is_empty()),
            );
        }
    }

    /// With each paste in the place of its label.
    pub(super) fn whole_text(&self) -> String {
        self.pastes
            .iter()
            .rev()
            .fold(self.text(), |text, (label, pasted)| text.replace(label, pasted))
    }

    pub(super) fn insert(&mut self, text: &str) {
        self.area.insert_str(plain(text));
    }

    pub(super) fn paste(&mut self, text: &str) {
        let (text, number) = (plain(text), self.pastes.len() + 1);
        let lines = text.lines().count();
        if lines <= MAX_PASTED_LINES && text.len() <= MAX_PASTED_BYTES {
            return self.insert(&text);
        }
        let label =
            format!("[paste {number}: {}]", afterword_kit::text::counted(lines, "line", "lines"));
        self.insert(&label);
        self.pastes.push((label, text));
    }

    pub(super) fn replace(&mut self, text: &str) {
        self.area.clear();
        self.insert(text);
        self.selected = 0;
    }

    pub(super) fn set_aside(&mut self) {
        self.aside = self.text();
    }

    pub(super) fn bring_back(&mut self) {
        let aside = std::mem::take(&mut self.aside);
        self.give_back(&aside);
    }

    /// Puts a text before whatever has been typed meanwhile.
    pub(super) fn give_back(&mut self, text: &str) {
        match (text, self.text()) {
            ("", _) => {}
            (text, typed) if typed.is_empty() => self.replace(text),
            (text, typed) => self.replace(&format!("{text}\n{typed}")),
        }
    }

    /// Empties the box into the history, and returns its text unless that is blank.
    pub(super) fn take(&mut self) -> Option<String> {
        let text = self.whole_text();
        self.replace("");
        self.recall = None;
        if text.trim().is_empty() {
            return None;
        }
        self.history.retain(|earlier| *earlier != text);
        self.history.push(text.clone());
        Some(text)
    }

    /// Puts prompts before those in the history.
    pub(super) fn recall_too(&mut self, mut prompts: Vec<String>) {
        let mut seen: std::collections::HashSet<_> = self.history.iter().cloned().collect();
        prompts.reverse();
        prompts.retain(|prompt| !prompt.is_empty() && seen.insert(prompt.clone()));
        self.recall.iter_mut().for_each(|(place, _)| *place += prompts.len());
        self.of_earlier_sittings += prompts.len();
        self.history.splice(..0, prompts.into_iter().rev());
    }

    pub(super) fn forget_history(&mut self) {
        (self.history, self.of_earlier_sittings, self.recall) = Default::default();
    }

    /// Moves the cursor a row, and from the first or the last row through the history. `prompts` are the
    /// session's, which come between those of earlier sittings and those of this one.
    pub(super) fn move_row<'a>(
        &mut self,
        key: KeyEvent,
        is_up: bool,
        prompts: impl Iterator<Item = &'a str>,
    ) {
        let before = self.area.cursor();
        self.area.input(key);
        if self.area.cursor() != before {
            return;
        }
        if self.recall.is_none() {
            let own = self.history.split_off(self.of_earlier_sittings.min(self.history.len()));
            let of_session: Vec<_> = prompts
                .filter(|prompt| !own.iter().any(|own| own == prompt))
                .map(str::to_owned)
                .collect();
            self.history.retain(|earlier| !of_session.contains(earlier));
            self.of_earlier_sittings = self.history.len();
            self.history.extend(of_session.into_iter().chain(own));
        }
        let (place, typed) =
            self.recall.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let place = if is_up { place.saturating_sub(1) } else { place + 1 };
        self.replace(&self.history.get(place).unwrap_or(&typed).clone());
        self.recall = (place < self.history.len()).then_some((place, typed));
    }

    /// What has been typed after an `@`, up to the cursor.
    pub(super) fn mention(&self) -> Option<String> {
        let cursor = self.area.cursor();
        let before: String = self.area.lines().get(cursor.0)?.chars().take(cursor.1).collect();
        Some(before.rsplit(char::is_whitespace).next()?.strip_prefix('@')?.to_owned())
    }

    /// Of the command's name or the path that is being typed. One that is typed in full comes first.
    pub(super) fn completions(&self) -> Vec<Completion> {
        match (self.area.lines(), self.mention()) {
            _ if self.recall.is_some() => Vec::new(),
            (_, Some(typed)) => {
                let sought = typed.to_lowercase();
                let mut paths: Vec<_> = self
                    .files
                    .iter()
                    .filter(|path| path.to_lowercase().contains(&sought))
                    .collect();
                paths.sort_by_key(|path| (**path != typed, path.len()));
                let completion = |path: &String| Completion {
                    word: folder::mention(path),
                    arguments: String::new(),
                    help: String::new(),
                };
                paths.into_iter().take(MAX_FILE_COMPLETIONS).map(completion).collect()
            }
            ([line], None) if let Some(typed) = line.strip_prefix('/') => {
                let mut matches: Vec<_> = self
                    .commands
                    .iter()
                    .filter(|command| command.name.starts_with(typed))
                    .cloned()
                    .collect();
                matches.sort_by_key(|command| command.name != typed);
                matches
                    .into_iter()
                    .map(|Command { name, arguments, help, .. }| Completion {
                        word: format!("/{name}"),
                        arguments,
                        help,
                    })
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns whether the input is ready to be sent: the word was typed in full.
    pub(super) fn complete(&mut self) -> bool {
        let Some(Completion { word, .. }) = self.completions().into_iter().nth(self.selected)
        else {
            return true;
        };
        let Some(typed) = self.mention().map(|path| format!("@{path}")) else {
            let was_whole = self.text() == word;
            self.replace(&format!("{word} "));
            return was_whole;
        };
        typed.chars().for_each(|_| _ = self.area.delete_char());
        self.insert(&format!("{word} "));
        self.selected = 0;
        typed == word
    }
}

/// Terminals paste line ends as carriage returns.
fn plain(text: &str) -> String {
    harmless(&text.replace("\r\n", "\n").replace('\r', "\n"))
}
