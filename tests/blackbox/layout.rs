//! The code map in the architecture page is the rule for which crate may use which.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub(crate) fn manifest(folder: &Path) -> toml_edit::DocumentMut {
    fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap()
}

/// What each folder may use, by the last part of their paths.
fn code_map() -> BTreeMap<&'static str, BTreeSet<&'static str>> {
    let (_, page) = include_str!("../../docs/architecture.md").split_once("## Code map").unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| `"))
        .take_while(|line| line.starts_with('|'));
    let row = |row: &'static str| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        (cells[1].trim_matches(['`', '/']), cells[3].split(", ").collect())
    };
    rows.map(row).collect()
}

#[test]
fn every_crate_uses_only_what_the_code_map_allows_it() {
    let (workspace, map) = (manifest(ROOT.as_ref()), code_map());
    let libraries = workspace["workspace"]["dependencies"].as_table().unwrap();
    let folders = libraries.iter().filter_map(|(_, library)| library.get("path")?.as_str());
    for folder in folders.filter(|folder| !folder.starts_with("tests/")).chain(["cli"]) {
        let allowed = map.get(folder).unwrap_or_else(|| panic!("{folder} is not in the code map"));
        let manifest = manifest(&Path::new(ROOT).join(folder));
        let names = manifest["dependencies"].as_table().unwrap().iter().map(|(name, _)| name);
        for used in names.filter_map(|name| name.strip_prefix("afterword-")) {
            assert!(allowed.contains(used), "{folder} uses {used}");
        }
    }
}
