//! From an entry to the process to start, or the address to post to.

use std::{
    collections::BTreeMap,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use afterword_formats::mcp::{
    entry::{Entry, Scalar, Target},
    env_file,
    variables::{Bare, Origin, Variables, bare_names},
};
use afterword_kit::ProfileName;
use afterword_worker::Transport;
use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use url::Url;

use super::read_text;
use crate::inputs;

/// What a profile's servers get from the worker.
pub(in crate::settings) struct Host<'a> {
    profile: &'a ProfileName,
    data_dir: &'a Path,
    /// The variables that every child is given.
    inherited: &'a [String],
}

pub(super) fn unusable(why: anyhow::Error) -> Transport {
    Transport::Unusable(format!("{why:#}"))
}

impl<'a> Host<'a> {
    pub(in crate::settings) fn new(
        profile: &'a ProfileName,
        data_dir: &'a Path,
        inherited: &'a [String],
    ) -> Self {
        Self { profile, data_dir, inherited }
    }

    pub(super) fn transport(&self, entry: &Entry, origin: &Origin) -> Result<Transport> {
        let target = entry.target()?;
        let mut variables = Variables {
            origin,
            environment: &inputs::variable,
            from_file: BTreeMap::new(),
            data_folder: &|| self.own_folder(),
        };
        if let Some(path) = &entry.env_file {
            let path = origin.root.join(variables.expand_path(path)?);
            variables.from_file =
                env_file::parse(&read_text(&path)?).with_context(|| path.display().to_string())?;
        }
        match target {
            Target::Command(command) => self.child(command, entry, &variables),
            Target::Url(url) => remote(url, entry, &variables),
        }
    }

    fn child(&self, command: &str, entry: &Entry, variables: &Variables<'_>) -> Result<Transport> {
        let root = &variables.origin.root;
        let is_file =
            |path: &str| variables.expand_path(path).is_ok_and(|path| root.join(path).is_file());
        let (program, mut words) = split(command, is_file);
        words.extend(entry.args.iter().map(|Scalar(arg)| arg.as_str()));
        let mut command = variables.expand_path(program)?;

        // A shell fills in a script's `$NAME` by itself, and so never takes the value for more script.
        let script = script_among(program, &words);
        let for_script = script.into_iter().flat_map(|place| bare_names(words[place]));
        let env = self.child_environment(entry, for_script, variables)?;
        let arg = |(place, word): (usize, &&str)| {
            variables
                .expand(word, if Some(place) == script { Bare::Kept } else { Bare::FilledIfSet })
        };
        let mut args = words.iter().enumerate().map(arg).collect::<Result<Vec<_>>>()?;

        let cwd = match &entry.cwd {
            Some(cwd) => root.join(variables.expand_path(cwd)?),
            None if root.is_dir() && !self.is_data_dir(root) => root.clone(),
            // The token is there. A path to something beside the settings still has to lead to it.
            None => {
                let program = Some(&mut command).filter(|program| program.contains('/'));
                program.into_iter().chain(&mut args).for_each(|word| anchor(word, root));
                self.own_folder()?
            }
        };
        Ok(Transport::Stdio { command, args, env, cwd })
    }

    /// What is inherited, then the `env_file`, then `env`.
    fn child_environment<'n>(
        &'n self,
        entry: &'n Entry,
        also_inherited: impl Iterator<Item = &'n str>,
        variables: &Variables<'_>,
    ) -> Result<BTreeMap<String, String>> {
        // Nearly every shell has another `PATH`, which is no reason to call a server out of date.
        let inherited = self.inherited.iter().map(|name| (&**name, std::env::var(name).ok()));
        let named = entry.env_vars.iter().map(|one| &**one.name()).chain(also_inherited);
        let mut env: BTreeMap<_, _> = (inherited
            .chain(named.map(|name| (name, inputs::variable(name)))))
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect();
        let root = &variables.origin.root;
        if root.join(".claude-plugin").is_dir() {
            for name in ["CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"] {
                env.insert(name.to_owned(), variables.expand(&format!("${{{name}}}"), Bare::Kept)?);
            }
        }
        env.extend(variables.from_file.clone());
        for (name, value) in &entry.env {
            match value {
                Some(Scalar(text)) => env.insert(
                    name.clone(),
                    variables
                        .expand(text, Bare::Filled)
                        .with_context(|| format!("its `env.{name}`"))?,
                ),
                None => env.remove(name),
            };
        }
        Ok(env)
    }

    fn is_data_dir(&self, folder: &Path) -> bool {
        folder
            .canonicalize()
            .is_ok_and(|it| self.data_dir.canonicalize().is_ok_and(|dir| dir == it))
    }

    /// One that only this profile's servers use, and that lasts. A container may have no home to write in.
    fn own_folder(&self) -> Result<PathBuf> {
        let make = |base: &Path| {
            let folder = base.join("mcp").join(self.profile.as_str());
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.with_context(|| format!("cannot make {}; give it a `cwd`", folder.display()))?;
            Ok(folder)
        };
        let state = etcetera::choose_base_strategy().ok().and_then(|base| base.state_dir());
        let in_home = state.and_then(|state| make(&state.join("afterword")).ok());
        in_home.map_or_else(|| make(self.data_dir), Ok)
    }
}

fn remote(url: &str, entry: &Entry, variables: &Variables<'_>) -> Result<Transport> {
    let url = Url::parse(&variables.expand(url, Bare::FilledIfSet)?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("its `url` must begin with http:// or https://")?;
    let mut headers = BTreeMap::new();
    for (name, Scalar(value)) in &entry.headers {
        let value = variables
            .expand(value, Bare::Filled)
            .with_context(|| format!("its header `{name}`"))?;
        headers.insert(name.to_lowercase(), value);
    }
    // Codex leaves out one whose variable is not set.
    for (name, variable) in &entry.env_http_headers {
        headers.extend(variables.get(variable).map(|value| (name.to_lowercase(), value)));
    }
    if let Some(variable) = &entry.bearer_token_env_var {
        // People put the token itself there, so it is not repeated.
        let token = variables.get(variable).context(
            "the variable that its `bearer_token_env_var` names is not set where the worker runs",
        )?;
        headers.insert("authorization".to_owned(), format!("Bearer {token}"));
    }
    Ok(Transport::Http { url, headers })
}

/// Makes a word absolute if it is written as a path, and is that of something in `root`.
fn anchor(word: &mut String, root: &Path) {
    let path = root.join(&*word);
    if word.contains(['/', '.']) && Path::new(word).file_name().is_some() && path.exists() {
        *word = path.display().to_string();
    }
}

/// A program, and the arguments that Cursor lets follow it, as in `npx -y server`. A path may have spaces of its own.
fn split(command: &str, is_file: impl Fn(&str) -> bool) -> (&str, Vec<&str>) {
    let mut words = command.split_whitespace();
    let is_program =
        |first: &&str| !first.contains(['/', '=', '$']) || is_file(first) && !is_file(command);
    match words.next().filter(is_program) {
        Some(program) if !command.contains(['"', '\'']) => (program, words.collect()),
        _ => (command, Vec::new()),
    }
}

/// The place of the argument that follows a shell's `-c`.
fn script_among(program: &str, args: &[&str]) -> Option<usize> {
    let is_shell = |word: &&str| {
        ["sh", "bash", "dash", "zsh", "fish"].iter().any(|shell| Path::new(word).ends_with(shell))
    };
    let shell = [program].iter().chain(args).position(is_shell)?;
    let is_flag = |arg: &str| arg.starts_with('-') && !arg.starts_with("--") && arg.ends_with('c');
    (shell + 1..args.len()).find(|place| is_flag(args[place - 1]))
}
