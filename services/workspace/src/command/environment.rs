//! What a command gets of the machine: enough for compilers and tests, and nothing that holds a key.

use std::{
    env,
    path::{Path, PathBuf},
};

/// Each names a folder of a toolchain.
const TOOLCHAINS: [&str; 10] = [
    "CARGO_HOME",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "GOROOT",
    "GOPATH",
    "GOMODCACHE",
    "NVM_DIR",
];
const PLAIN: [&str; 10] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
];

const SYSTEM: [&str; 13] = [
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/proc",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/home/linuxbrew",
];
const IN_HOME: [&str; 18] = [
    ".cargo",
    ".rustup",
    ".pyenv",
    ".nvm",
    ".bun/bin",
    ".deno/bin",
    ".asdf",
    ".sdkman",
    ".rbenv",
    ".m2/repository",
    "go",
    ".local/bin",
    ".local/lib",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/mise",
    ".local/share/pipx",
    ".config/git/ignore",
];
/// A server that runs as root could otherwise read these.
const SYSTEM_SECRETS: [&str; 8] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/letsencrypt",
    "/etc/afterword",
];
const HOME_SECRETS: [&str; 13] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".config/gh",
    ".config/gcloud",
];

/// Of this process's variables: the usual ones, and those that are named.
pub fn inherited(named: &[String]) -> Vec<(String, String)> {
    let names = PLAIN.into_iter().chain(TOOLCHAINS).chain(named.iter().map(String::as_str));
    names.filter_map(|name| Some((name.to_owned(), env::var(name).ok()?))).collect()
}

/// The system and this user's toolchains, and the credentials that may be among those or in a workspace.
pub fn readable_by_default() -> (Vec<PathBuf>, Vec<PathBuf>) {
    let home = env::var_os("HOME").map(PathBuf::from);
    let in_home = |names: &'static [&str]| {
        home.iter().flat_map(move |home| names.iter().map(move |name| home.join(name)))
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let named = TOOLCHAINS
        .into_iter()
        .filter_map(env::var_os)
        .map(PathBuf::from)
        .chain(env::split_paths(&path).flat_map(with_its_library));
    let named = named.filter(|folder| {
        folder.is_absolute() && home.as_ref().is_none_or(|home| !home.starts_with(folder))
    });
    let readable =
        SYSTEM.into_iter().map(PathBuf::from).chain(in_home(&IN_HOME)).chain(named).collect();

    let cargo =
        env::var_os("CARGO_HOME").map(PathBuf::from).into_iter().chain(in_home(&[".cargo"]));
    let tokens =
        cargo.flat_map(|cargo| ["credentials", "credentials.toml"].map(|name| cargo.join(name)));
    (
        readable,
        SYSTEM_SECRETS
            .into_iter()
            .map(PathBuf::from)
            .chain(in_home(&HOME_SECRETS))
            .chain(tokens)
            .collect(),
    )
}

fn with_its_library(programs: PathBuf) -> impl Iterator<Item = PathBuf> {
    let beside = ["lib", "libexec", "pyvenv.cfg"].map(|name| programs.with_file_name(name));
    let is_bin = programs.ends_with("bin");
    beside.into_iter().filter(move |_| is_bin).chain([programs])
}

/// Keeps programs from waiting for a person, and from writing where they cannot.
pub(super) fn implied(temporary: &Path, is_walled: bool) -> Vec<(&'static str, PathBuf)> {
    let mut variables = Vec::from(
        [
            ("TERM", "dumb"),
            ("NO_COLOR", "1"),
            ("PAGER", "cat"),
            ("GIT_EDITOR", "true"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
        ]
        .map(|(name, value)| (name, value.into())),
    );
    variables.push(("TMPDIR", temporary.to_owned()));
    if is_walled {
        variables.extend([
            ("CARGO_NET_OFFLINE", "true".into()),
            ("XDG_CACHE_HOME", temporary.join("cache")),
        ]);
    }
    variables
}
