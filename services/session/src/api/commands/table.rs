//! The slash commands, and how a line is read as one. Pure.

use afterword_kit::{Error, Reason, Result, text::preview};

use crate::route::Route;

pub(super) struct Entry {
    pub(super) command: Command,
    /// The name, then any aliases.
    pub(super) names: &'static [&'static str],
    /// In brackets if it may be left out.
    pub(super) arguments: &'static str,
    pub(super) route: Route,
    pub(super) help: &'static str,
}

macro_rules! commands {
    ($($command:ident $names:tt $arguments:literal $route:ident $help:literal)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Command {
            $($command,)+
        }

        pub(super) const COMMANDS: &[Entry] = &[$(Entry {
            command: Command::$command,
            names: &$names,
            arguments: $arguments,
            route: Route::$route,
            help: $help,
        },)+];
    };
}

commands! {
    Refine  ["refine"]              "[focus]"  Refine          "Review the conversation, and save what is worth keeping"
    Undo    ["undo"]                "[N]"      Undo            "Hide the last N turns, and put their files back unless --keep-files follows"
    Redo    ["redo"]                "[flag]"   Redo            "Take back the last undo; also takes --keep-files"
    Retry   ["retry"]               "[flag]"   Retry           "Answer the last prompt again; also takes --keep-files"
    Branch  ["branch"]              "[title]"  Fork            "Copy the conversation into a new session"
    Compact ["compact", "compress"] "[focus]"  Compact         "Summarise the earlier turns for the model"
    Reset   ["reset"]               ""         Reset           "Start afresh; what was said can still be searched"
    Model   ["model"]               "[name]"   SetModel        "Show the models, or change to one"
    Prompt  ["prompt"]              "[text]"   SetInstructions "Show or set the instructions; `-` restores the default"
    Moa     ["moa"]                 "text"     Submit          "Have several models draft, and one answer"
    Queue   ["queue"]               "[text]"   Submit          "Show the waiting prompts, or add one"
    Steer   ["steer"]               "text"     Submit          "Send a message into the running turn"
    Bg      ["bg"]                  "text"     SideRun         "Give a task to a fresh agent, beside the conversation"
    Btw     ["btw"]                 "text"     SideRun         "Ask about the conversation without adding to it"
    Tools   ["tools"]               "[reload]" ReloadTools     "List the MCP servers' tools, or give this session the current ones"
    Title   ["title"]               "[text]"   Update          "Show or set the title; `-` clears it"
    History ["history"]             "[N]"      Read            "Show the last N messages"
    Diff    ["diff"]                "[undone]" Read            "Show what the agent has changed in its workspace, or what the last undo took away"
    Context ["context"]             ""         Read            "Count the messages, and the tokens that they take"
    Usage   ["usage"]               ""         Read            "Show the tokens used, by kind of run"
    Status  ["status"]              ""         Read            "Show what the session is doing"
    Search  ["search"]              "words"    Read            "Search this profile's conversations"
    Recall  ["recall"]              "[text]"   Read            "Find what bears on a text, or show what the last turn recalled"
    Memory  ["memory"]              "[text]"   Read            "List or search the memories; or add TEXT, edit ID TEXT, pin, unpin or delete ID"
    Changes ["changes"]             "[ruling]" Read            "List what waits for approval; or approve or reject an ID, or all"
    Skills  ["skills"]              "[name]"   Read            "List this profile's skills, or show one; `/NAME` uses one"
    Help    ["help"]                ""         Read            "List the commands"
}

/// What a command needs of a session that is not stored yet.
pub(super) enum Need {
    Nothing,
    /// It puts something in the session, which has to be stored for that.
    Session,
    /// It shows or changes what the session has, and there is none of that.
    History,
}

pub(super) fn need(command: Command, argument: &str) -> Need {
    use Command::*;
    match (command, argument) {
        (Recall, "") => Need::History,
        (Help | Recall | Memory | Changes | Skills | Search | Usage, _)
        | (Model | Title | Tools, "") => Need::Nothing,
        (Prompt | Queue, "") | (Prompt | Title, "-") => Need::History,
        (Model | Prompt | Title | Moa | Queue | Steer | Bg | Btw, _) => Need::Session,
        (Refine | Undo | Redo | Retry | Branch | Compact | Reset, _) => Need::History,
        (Tools | History | Diff | Context | Status, _) => Need::History,
    }
}

pub(super) fn named(name: &str) -> Option<&'static Entry> {
    COMMANDS.iter().find(|entry| entry.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

pub(super) fn parse(line: &str) -> Result<(Command, &str)> {
    let line = line.trim();
    if line.is_empty() {
        return Err(Error::invalid("command", "is empty; `/help` lists the commands"));
    }
    let (word, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = word.strip_prefix('/').unwrap_or(word);
    let Some(entry) = named(name) else {
        let message = format!("there is no command `{}`; `/help` lists them", preview(word, 40));
        return Err(Error::new(Reason::UnknownCommand, message));
    };
    match (entry.arguments, argument) {
        (wanted, "") if !wanted.is_empty() && !wanted.starts_with('[') => {
            Err(Error::invalid("command", format!("needs more: /{name} {wanted}")))
        }
        ("", given) if !given.is_empty() => {
            Err(Error::invalid("command", format!("has an argument, and /{name} takes none")))
        }
        _ => Ok((entry.command, argument.trim_start())),
    }
}

/// A count, or `default` for none. Anything else is an error, never a guess: `/undo all` must not undo one.
pub(super) fn count(argument: &str, default: u32) -> Result<u32> {
    let is_positive =
        argument.bytes().all(|b| b.is_ascii_digit()) && argument.bytes().any(|b| b != b'0');
    match argument {
        "" => Ok(default),
        _ if is_positive => Ok(argument.parse().unwrap_or(u32::MAX)),
        _ => Err(Error::invalid("command", "takes a number from 1 up, or nothing, after its name")),
    }
}

/// An argument without the flag `--keep-files`, and whether it had that.
pub(super) fn keeps_files(argument: &str) -> (&str, bool) {
    const FLAG: &str = "--keep-files";
    let rest = argument.strip_suffix(FLAG).or_else(|| argument.strip_prefix(FLAG));
    (rest.unwrap_or(argument).trim(), rest.is_some())
}

/// For a command that takes nothing else.
pub(super) fn only_keeps_files(argument: &str) -> Result<bool> {
    match keeps_files(argument) {
        ("", keeps) => Ok(keeps),
        _ => Err(Error::invalid("command", "takes --keep-files, or nothing, after its name")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn fuzzed_commands_keep_their_arguments_as_typed() {
        let samples = ["/undo 2 --keep-files", " /Refine\tmy food ", "title \"A b\"", "/help"];
        afterword_fuzz::fuzz_text("slash commands", &samples, |line| {
            let (command, argument) = parse(line).map_err(|error| error.message)?;
            assert!(line.trim_end().ends_with(argument));
            let number = count(keeps_files(argument).0, 1);
            assert_ne!(number, Ok(0));
            Ok(format!("{command:?} {} {}", number.is_ok(), only_keeps_files(argument).is_ok()))
        });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_focus_is_kept_whole_however_the_command_is_typed(
            command in " ?/?(refine|Refine|REFINE)[ \t\n]{1,2}",
            focus in any::<String>(),
        ) {
            let line = format!("{command}{focus}");
            prop_assert_eq!(parse(&line), Ok((Command::Refine, focus.trim())));
        }

        #[test]
        fn a_near_miss_is_an_unknown_command(line in "/(refine|help)[^\\s]{1,5}") {
            prop_assert_eq!(parse(&line).map_err(|error| error.reason), Err(Reason::UnknownCommand));
        }

        #[test]
        fn only_a_positive_number_is_a_count(argument in "[-+0-9a. ]{1,12}") {
            let number = argument.parse::<u64>().ok().filter(|n| *n > 0 && !argument.starts_with('+'));
            prop_assert_eq!(count(&argument, 1).ok(), number.map(|n| n.try_into().unwrap_or(u32::MAX)));
        }
    }
}
