//! What a standing approval of a command covers. Pure.
//!
//! A line is read only as far as every shell reads it alike: plain and quoted words, in commands that are joined by `&&`,
//! `||`, `;` or `|`. Anything else could run more than it shows, so no standing approval covers it.

use crate::secrets::may_hold_secrets;

const MAX_PREFIX_BYTES: usize = 120;
const MAX_COMMANDS: usize = 8;

/// No argument makes one of these run another program of the caller's choosing, or write a file.
const PLAIN: [&str; 14] = [
    "cat", "cd", "cut", "diff", "echo", "grep", "head", "ls", "nl", "pwd", "stat", "tail", "tr",
    "wc",
];
/// Those of them that print what a file holds.
const READERS: [&str; 7] = ["cat", "cut", "diff", "grep", "head", "nl", "tail"];
/// These run the workspace's own code whatever their arguments are.
const CHECKERS: [&str; 6] = ["eslint", "jest", "mypy", "pytest", "tsc", "vitest"];
/// The word after one of these says what it does.
const WITH_VERBS: [&str; 18] = [
    "bun", "bundle", "cargo", "deno", "dotnet", "git", "go", "gradle", "just", "make", "mvn",
    "npm", "pnpm", "poetry", "python", "python3", "uv", "yarn",
];
/// As a verb, each leaves that to the next word.
const RUNNERS: [&str; 6] = ["-m", "dlx", "exec", "run", "run-script", "x"];

/// One for each command of the line, such as `cargo test`. All must have been approved.
pub fn prefixes(line: &str) -> Option<Vec<String>> {
    let commands = commands(line).filter(|commands| commands.len() <= MAX_COMMANDS)?;
    let mut prefixes = commands.iter().map(|words| prefix(words)).collect::<Option<Vec<_>>>()?;
    prefixes.sort();
    prefixes.dedup();
    Some(prefixes)
}

fn prefix(words: &[String]) -> Option<String> {
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let kept = match words[..] {
        [] => return None,
        [first, ..] if first.contains('=') => return None,
        [program, ref arguments @ ..] if may_show_secrets(program, arguments) => return None,
        [program, ..] if PLAIN.contains(&program) || CHECKERS.contains(&program) => 1,
        [program, verb, next, ..]
            if WITH_VERBS.contains(&program) && RUNNERS.contains(&verb) && is_script(next) =>
        {
            3
        }
        [program, verb, ..]
            if WITH_VERBS.contains(&program) && !RUNNERS.contains(&verb) && is_script(verb) =>
        {
            2
        }
        _ => words.len(),
    };
    let quoted = |word: &&str| match !word.is_empty() && word.chars().all(is_plain) {
        true => (*word).to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    let prefix = Vec::from_iter(words[..kept].iter().map(quoted)).join(" ");
    (prefix.len() <= MAX_PREFIX_BYTES).then_some(prefix)
}

/// `read_file` would ask about a file that it names, or that it may come to by a pattern or by a walk.
fn may_show_secrets(program: &str, arguments: &[&str]) -> bool {
    let walks = |word: &str| match word.strip_prefix("--") {
        Some(name) => ["rec", "der", "dir"].iter().any(|start| name.starts_with(start)),
        None => word.starts_with('-') && word.contains(['r', 'R', 'd']),
    };
    let reaches = |word: &&str| {
        let name = word.rsplit(['/', '=']).next().unwrap_or_default();
        let is_open_pattern = name.contains('*')
            && (name.starts_with('.')
                || name.rsplit_once('.').is_none_or(|(_, end)| end.contains('*')));
        is_open_pattern
            || word.split('=').any(|path| may_hold_secrets(path.as_ref()))
            || ["diff", "grep"].contains(&program) && walks(word)
    };
    READERS.contains(&program) && arguments.iter().any(reaches)
}

/// A name such as `test` or `build:web`, and not an option, a path or a program that runs its arguments.
fn is_script(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
        && !["bash", "env", "eval", "node", "python", "python3", "sh"].contains(&word)
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "-_./:=,+@%^".contains(c)
}

fn commands(line: &str) -> Option<Vec<Vec<String>>> {
    let (mut commands, mut word, mut rest) = (vec![Vec::new()], None::<String>, line.trim());
    while let Some(c) = rest.chars().next() {
        let joiner = ["&&", "||", ";", "|"].into_iter().find(|joiner| rest.starts_with(joiner));
        let merges = rest.strip_prefix("2>&1").filter(|after| {
            word.is_none() && after.chars().next().is_none_or(|c| " |;&".contains(c))
        });
        let after = &rest[c.len_utf8()..];
        rest = if let Some(after) = merges {
            after
        } else if c == ' ' || joiner.is_some() {
            commands.last_mut()?.extend(word.take());
            commands.extend(joiner.map(|_| Vec::new()));
            &rest[joiner.map_or(1, str::len)..]
        } else if c == '\'' || c == '"' {
            let (quoted, after) = after.split_once(c)?;
            if quoted.contains(char::is_control)
                || c == '"' && quoted.contains(['$', '`', '\\', '!'])
            {
                return None;
            }
            word.get_or_insert_default().push_str(quoted);
            after
        } else if is_plain(c)
            || c == '*'
                && commands.last()?.first().is_some_and(|program| PLAIN.contains(&&**program))
        {
            word.get_or_insert_default().push(c);
            after
        } else {
            return None;
        };
    }
    commands.last_mut()?.extend(word);
    Some(commands)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn each_command_of_a_line_has_its_own_prefix() {
        for (line, expected) in [
            ("cargo test -p a -- 'x y'", &["cargo test"][..]),
            ("cd api && pytest -q 2>&1 | tail -5", &["cd", "pytest", "tail"]),
            ("cargo test;rm -r src", &["cargo test", "rm -r src"]),
            ("python -m pytest tests/a.py", &["python -m pytest"]),
            ("npm run build --watch", &["npm run build"]),
            ("git -c core.pager=x log", &["git -c core.pager=x log"]),
            ("uv run python -c 'import os'", &["uv run python -c 'import os'"]),
            ("'cargo test'", &["'cargo test'"]),
            ("echo 'a && b' *.rs", &["echo"]),
            ("grep -n fn src/*.rs .env.example; ls -R .env", &["grep", "ls"]),
        ] {
            assert_eq!(prefixes(line).unwrap(), expected, "{line}");
        }
    }

    #[test]
    fn a_line_that_may_do_more_than_it_shows_has_none() {
        for line in [
            "ls $(id)",
            "ls `id`",
            "ls \"$(id)\"",
            "ls > a",
            "ls & id",
            "ls\nid",
            "A=b ls",
            "ls <(id)",
            "ls 'a",
            "ls \\; id",
            "ls |",
            "rm *",
            "cat .env",
            "ls | head -1 api/.e*",
            "tail keys/*",
            "grep -rn KEY .",
            "grep --file=a.pem b",
            "ls 2>&1x",
            "",
        ] {
            assert_eq!(prefixes(line), None, "{line}");
        }
    }

    /// Bash is the judge. It has no program but `echo`, and says when it looks for another.
    #[test]
    fn fuzzed_lines_that_are_taken_for_echo_run_nothing_else() {
        let samples = [
            "echo 'a; x' \"b | x\" c=d 2>&1 | echo é && echo *.rs || echo",
            "cargo test -- 'x y'; npm run x",
        ];
        let folder = tempfile::tempdir().unwrap();
        afterword_fuzz::fuzz_text("command prefixes", &samples, |line| {
            let found = prefixes(line).ok_or_else(String::new)?;
            if found == ["echo"] {
                let judge = "PATH=/none; exec 3>&1 >/dev/null; command_not_found_handle() { echo RAN >&3; }";
                let mut bash = std::process::Command::new("bash");
                bash.args(["-c", &format!("{judge}\n{}", line.trim())]).current_dir(&folder);
                assert_eq!(bash.output().unwrap().stdout, b"");
                assert_eq!(folder.path().read_dir().unwrap().count(), 0);
            }
            Ok(found.len().to_string())
        });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// A real shell is the judge: `x` is a function that says when it has been run.
        #[test]
        fn what_is_taken_for_echo_runs_nothing_else(rest in "( |x|x|;|&&|\\||&|'|\"|\\\\|\\$\\(x\\)|`x`|#|\n|2>&1){0,7}") {
            let line = format!("echo {rest}");
            if prefixes(&line).is_some_and(|found| found == ["echo"]) {
                let script = format!("exec 3>&1; x() {{ echo RAN >&3; }}; {line}");
                let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
                prop_assert!(!String::from_utf8_lossy(&output.stdout).contains("RAN"));
            }
        }
    }
}
