//! Inside each crate, imports run one way: no top-level modules use one another in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// Pairs of a module and one that it uses.
type Imports = BTreeSet<(String, String)>;

/// The files at or beneath `path`.
fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.into()] };
    entries.flat_map(|entry| files(&entry.unwrap().path())).collect()
}

/// The words and the marks of paths in a file, without its comments and its tests.
fn tokens(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let token = Regex::new(r"//.*|\w+|::|[{},;]").unwrap();
    let found = token.find_iter(code).map(|token| token.as_str().to_owned());
    found.filter(|token| !token.starts_with("//")).collect()
}

/// The first name of each path that begins at one of `roots`: `a` and `c` for `crate::{a::{b}, c}`.
fn first_names<'a>(tokens: &'a [String], roots: &[&str]) -> Vec<&'a str> {
    let (mut names, mut depth) = (Vec::new(), 0);
    for window in tokens.windows(3) {
        let [before, last, token] = [0, 1, 2].map(|place| &*window[place]);
        let is_at_root = roots.contains(&before) && last == "::";
        match token {
            "{" if is_at_root || depth > 0 => depth += 1,
            "}" if depth > 0 => depth -= 1,
            _ if is_at_root || (depth == 1 && matches!(last, "{" | ",")) => names.push(token),
            _ => {}
        }
    }
    names
}

/// From a crate's files, by their paths beneath `src`.
fn imports(sources: &BTreeMap<String, String>) -> Imports {
    let module_of = |path: &str| path.split(['/', '.']).next().unwrap().to_owned();
    let is_root = |path: &str| matches!(path, "lib.rs" | "main.rs");
    let modules: BTreeSet<_> = sources.keys().map(|path| module_of(path)).collect();

    // What the root imports can be named through it, and counts for the module that it comes from.
    let mut owners: BTreeMap<_, _> = modules.iter().cloned().zip(modules.clone()).collect();
    for (_, root) in sources.iter().filter(|(path, _)| is_root(path)) {
        for statement in tokens(root).split(|token| token == ";") {
            let mut owner = None;
            for name in statement.iter().skip_while(|token| *token != "use") {
                owner = modules.get(name).or(owner);
                owners.extend(owner.map(|owner| (name.clone(), owner.clone())));
            }
        }
    }

    let mut imports = Imports::new();
    for (path, source) in sources.iter().filter(|(path, _)| !path.ends_with("tests.rs")) {
        let is_top = !path.trim_end_matches("/mod.rs").contains('/');
        let roots = if is_top { &["crate", "super"][..] } else { &["crate"] };
        let (module, tokens) = (module_of(path), tokens(source));
        let used = first_names(&tokens, roots).into_iter().filter_map(|name| owners.get(name));
        imports.extend(used.map(|used| (module.clone(), used.clone())));
    }
    imports
}

/// The imports that lie on a circle, or between two.
fn circles(mut imports: Imports) -> Vec<String> {
    imports.retain(|(user, used)| user != used);
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        if users == used {
            return imports.iter().map(|(user, used)| format!("{user} uses {used}")).collect();
        }
        imports.retain(|(from, to)| used.contains(from) && users.contains(to));
    }
}

#[test]
fn no_crate_has_modules_that_import_each_other_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let workspace = crate::layout::manifest(root);
    let members = workspace["workspace"]["members"].as_array().unwrap().iter();
    let folders = members.flat_map(|member| {
        let member = member.as_str().unwrap();
        match member.strip_suffix("/*") {
            Some(group) => {
                root.join(group).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
            }
            None => vec![root.join(member)],
        }
    });
    let mut found = BTreeMap::new();
    for src in folders.map(|folder| folder.join("src")) {
        let read = |file: PathBuf| {
            let path =
                file.strip_prefix(&src).ok()?.to_str().filter(|path| path.ends_with(".rs"))?;
            Some((path.to_owned(), fs::read_to_string(&file).unwrap()))
        };
        let sources = files(&src).into_iter().filter_map(read).collect();
        found.insert(src, circles(imports(&sources)));
    }
    found.retain(|_, circles| !circles.is_empty());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_however_its_paths_are_written() {
    let sources = [
        ("lib.rs", "mod a; pub use crate::{a::Thing, d::Other};"),
        ("a.rs", "use crate::{d::{c, e}, b::X}; // crate::c"),
        ("b/mod.rs", "use super::c;"),
        ("c/inner.rs", "fn f() { crate::Thing::new(); super::b(); }"),
        ("d.rs", "#[cfg(test)]\nmod tests { use crate::a; }"),
    ];
    let sources = sources.map(|(path, source)| (path.to_owned(), source.to_owned())).into();
    assert_eq!(circles(imports(&sources)), ["a uses b", "b uses c", "c uses a"]);
}
