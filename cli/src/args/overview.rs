//! The top of `afterword --help`: the commands, grouped by who needs them.

use std::fmt::Write;

use clap::{Command, builder::StyledStr};

const GROUPS: [(&str, &[&str]); 6] = [
    ("To begin", &["setup", "chat", "web", "ask", "doctor"]),
    (
        "Conversations",
        &[
            "sessions",
            "history",
            "search",
            "undo",
            "redo",
            "cancel",
            "exec",
            "schedules",
            "import",
            "export",
        ],
    ),
    (
        "What the agent learns",
        &["refine", "curate", "recall", "memory", "skills", "changes", "mcp"],
    ),
    ("Models and tools", &["models", "tools", "approvals", "approve", "deny"]),
    (
        "For operators",
        &[
            "serve", "stop", "profiles", "token", "cluster", "health", "backup", "restore",
            "check", "reindex",
        ],
    ),
    ("For editors, shells and tests", &["acp", "completions", "eval", "eval-recall"]),
];

/// clap would list them all under one heading.
pub(super) fn grouped(command: Command) -> Command {
    let (heading, literal) =
        (command.get_styles().get_header(), command.get_styles().get_literal());
    let width = command.get_subcommands().map(|one| one.get_name().len()).max().unwrap_or_default();
    let mut template = StyledStr::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for one in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (one.get_name(), one.get_about().cloned().unwrap_or_default());
            let _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(template).after_help(
        "With no command, it opens the chat, after setup if there is no model yet.\n\
         `afterword COMMAND --help` tells more of each.",
    )
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let command = crate::args::Args::command();
        let mut all: Vec<_> = command.get_subcommands().map(Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
