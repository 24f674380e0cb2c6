use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use super::*;

const ROOMY: Bounds = Bounds { bytes: 1 << 30, age: Duration::from_secs(3600) };

type Tree = BTreeMap<PathBuf, Entry>;

struct Bench {
    scratch: tempfile::TempDir,
    folder: Folder,
    checkpoints: Checkpoints,
    calls: u32,
    number: u32,
}

impl Bench {
    fn new(script: &str, bounds: Bounds) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("root");
        fs::create_dir(&root).unwrap();
        let checkpoints = Checkpoints::open(&scratch.path().join("db"), bounds).unwrap();
        let bench = Self {
            scratch,
            folder: Folder::open(&root).unwrap(),
            checkpoints,
            calls: 0,
            number: 0,
        };
        bench.sh(script);
        bench
    }

    fn sh(&self, script: &str) {
        assert!(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(self.folder.path())
                .status()
                .unwrap()
                .success()
        );
    }

    fn restart(&mut self) {
        self.checkpoints = Checkpoints::open(&self.scratch.path().join("db"), ROOMY).unwrap();
    }

    fn next_id(&mut self) -> String {
        self.calls += 1;
        self.calls.to_string()
    }

    fn around(&mut self, command: impl FnOnce(&Self)) -> String {
        let (id, before) = (
            self.next_id(),
            self.checkpoints.before_command(&self.folder, self.folder.path(), &|| false).unwrap(),
        );
        command(self);
        self.checkpoints
            .after_command(&self.folder, Call { session: "s", id: &id }, &before, None)
            .unwrap();
        id
    }

    fn command(&mut self, script: &str) -> String {
        self.around(|bench| bench.sh(script))
    }

    fn restore(&mut self, plan: Plan) -> Restored {
        self.number += 1;
        let restoration = Restoration {
            session: "s",
            number: self.number,
            committed: self.number - 1,
            plan,
            keeps_files: false,
        };
        self.checkpoints.restore(&self.folder, restoration).unwrap()
    }

    fn tree(&self) -> Tree {
        let walk =
            ignore::WalkBuilder::new(self.folder.path()).standard_filters(false).build().skip(1);
        let paths = walk.map(|entry| {
            entry.unwrap().path().strip_prefix(self.folder.path()).unwrap().to_owned()
        });
        paths
            .map(|path| (path.clone(), self.folder.get(&path, 1 << 30).unwrap().unwrap()))
            .collect()
    }

    /// Some change, or none if the tree has no room for the one that is drawn.
    fn meddle(&self, random: &mut fastrand::Rng, by: &str) {
        let [path, other] = [(); 2].map(|()| self.folder.path().join(any_path(random)));
        let is_plain = |path: &Path| path.ancestors().all(|part| !part.is_symlink());
        if !is_plain(path.parent().unwrap()) || !is_plain(other.parent().unwrap()) {
            return;
        }
        let _ = match random.u8(..9) {
            0 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
            1 => fs::rename(&path, &other),
            2 => fs::create_dir_all(&path),
            3 => symlink("a", &path),
            4 if is_plain(&path) => fs::set_permissions(&path, fs::Permissions::from_mode(0o750)),
            _ if is_plain(&path) => {
                fs::write(&path, format!("{by} {}", random.u32(1 << 30..1 << 31)))
            }
            _ => Ok(()),
        };
    }

    fn tool(&mut self, random: &mut fastrand::Rng) -> Option<String> {
        let place = self.folder.locate(&any_path(random)).ok()?;
        let old = self
            .folder
            .get(place.path(), 1 << 20)
            .ok()
            .filter(|old| old.as_ref().is_none_or(Entry::is_file))?;
        let (id, writes) = (
            self.next_id(),
            self.folder.writes_for(
                &place,
                old.as_ref(),
                format!("agent {}", random.u32(..)).into(),
            ),
        );
        let _ = self.checkpoints.write(
            &self.folder,
            Call { session: "s", id: &id },
            "s",
            old.as_ref(),
            &writes,
        );
        Some(id)
    }
}

fn any_path(random: &mut fastrand::Rng) -> String {
    Vec::from_iter((0..random.usize(1..=2)).map(|_| ["a", "b", "c"][random.usize(..3)])).join("/")
}

/// The model is the whole tree, copied before and after each step.
#[test]
fn an_undo_puts_back_what_the_agent_alone_has_touched_and_nothing_that_a_person_has() {
    let seeds = std::env::var("TEST_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (mut bench, random) = (Bench::new("", ROOMY), &mut fastrand::Rng::with_seed(seed));
        (0..8).for_each(|_| bench.meddle(random, "person"));
        let (first, mut calls, mut by_person) = (bench.tree(), Vec::new(), Vec::new());
        for _ in 0..8 {
            let before = bench.tree();
            match random.u8(..8) {
                0 => bench.restart(),
                1 | 2 if seed % 2 == 0 => {
                    bench.meddle(random, "person");
                    let after = bench.tree();
                    by_person.extend(
                        before
                            .keys()
                            .chain(after.keys())
                            .filter(|path| before.get(*path) != after.get(*path))
                            .map(|path| (path.clone(), after.get(path).cloned())),
                    );
                }
                1..=4 => calls.extend(bench.tool(random)),
                _ => calls
                    .push(bench.around(|bench| (0..3).for_each(|_| bench.meddle(random, "agent")))),
            }
        }
        let last = bench.tree();
        let restored = bench.restore(Plan::Undo(calls));
        let undone = bench.tree();
        for path in first.keys().chain(last.keys()).chain(undone.keys()) {
            let is_near = |(touched, _): &(PathBuf, _)| {
                touched.starts_with(path) || path.starts_with(touched)
            };
            let is_file = |tree: &Tree| tree.get(path).is_some_and(Entry::is_file);
            if !by_person.iter().any(is_near)
                && !restored.conflicts.iter().any(|other| path.starts_with(other))
                && (by_person.is_empty() || is_file(&first) || is_file(&undone))
            {
                assert_eq!(undone.get(path), first.get(path), "seed {seed}: {path:?}");
            }
            let is_persons = by_person
                .iter()
                .any(|(touched, left)| touched == path && left.as_ref() == last.get(path));
            if is_persons && is_file(&last) || restored.conflicts.contains(path) {
                assert_eq!(undone.get(path), last.get(path), "seed {seed}: {path:?}");
            }
        }
        assert!(!by_person.is_empty() || restored.conflicts.is_empty(), "seed {seed}");
        assert_eq!(restored.irreversible, [], "seed {seed}");
        bench.restore(Plan::Redo(1));
        assert_eq!(bench.tree(), last, "seed {seed}");
    }
}

#[test]
fn what_is_not_kept_is_named_and_never_destroyed() {
    for (script, named) in [
        ("echo new > out/deep/file", "out"),
        ("echo new > a.log", "a.log"),
        ("mv out/deep/file moved", "moved, out"),
        ("tac a.log > a.gz; rm a.log", "a.gz, a.log"),
        ("mv a.log kept", "a.log, kept"),
        ("echo > .gitignore; sed -i s/old/new/ a.log", "a.log"),
        ("truncate -s 17M huge", "huge"),
        (
            "echo new > .git/modules/main",
            ".git (commits, the branch that is checked out, or the index)",
        ),
    ] {
        let mut bench = Bench::new(
            "printf 'out\\n*.log' > .gitignore; mkdir -p out/deep .git/modules; echo old | tee kept a.log > out/deep/file",
            ROOMY,
        );
        let rules = bench.tree().remove(Path::new(".gitignore")).unwrap();
        let id = bench.command(script);
        let mut expected = bench.tree();
        expected.insert(".gitignore".into(), rules);
        let restored = bench.restore(Plan::Undo(vec![id.clone()]));
        assert!(
            matches!(&restored.irreversible[..], [(call, why)] if *call == id && why.ends_with(&format!(": {named}"))),
            "{script}: {restored:?}"
        );
        assert!(bench.tree() == expected, "{script}");
    }
}

#[test]
fn a_renamed_file_stays_if_its_old_place_is_taken_or_gone() {
    for since in ["echo mine > d/notes", "rmdir d"] {
        let mut bench = Bench::new("mkdir d; echo only > d/notes", ROOMY);
        let id = bench.command("mv d/notes archive");
        bench.sh(since);
        let before = bench.tree();
        assert_eq!(
            bench.restore(Plan::Undo(vec![id])).conflicts,
            ["archive", "d/notes"].map(Path::new)
        );
        assert_eq!(bench.tree(), before);
    }
}

#[test]
fn a_renamed_folder_goes_back_without_what_is_ignored_in_it() {
    let mut bench =
        Bench::new("mkdir -p pkg/cache; echo cache > .gitignore; echo code > pkg/m", ROOMY);
    let id = bench.command("mv pkg lib");
    assert_eq!(bench.restore(Plan::Undo(vec![id])).files, ["lib/m", "pkg/m"].map(Path::new));
}

#[test]
fn a_restoration_that_was_cut_short_is_taken_back() {
    let mut bench = Bench::new("echo old | tee a > b", ROOMY);
    let id = bench.command("echo new | tee a > b");
    let changed = bench.tree();
    bench.restore(Plan::Undo(vec![id.clone()]));
    bench.sh("echo new > b");
    bench.restart();
    assert_eq!(bench.checkpoints.settle(&bench.folder, "s", 2, 0).unwrap(), [Path::new("a")]);
    assert_eq!(bench.tree(), changed);

    let late = Restoration {
        session: "s",
        number: 2,
        committed: 0,
        plan: Plan::Undo(vec![id]),
        keeps_files: false,
    };
    assert!(bench.checkpoints.restore(&bench.folder, late).is_err());
}

#[test]
fn the_oldest_checkpoints_make_room() {
    let mut bench = Bench::new("", Bounds { bytes: 1 << 20, ..ROOMY });
    let ids = Vec::from_iter((0..12).map(|_| bench.command("head -c 200000 /dev/urandom > a")));
    assert!(fs::metadata(bench.scratch.path().join("db")).unwrap().len() <= 1 << 20);
    let Restored { files, irreversible, .. } = bench.restore(Plan::Undo(ids));
    assert!(
        files == [Path::new("a")]
            && irreversible[0] == ("1".to_owned(), "it has no checkpoint".to_owned())
    );

    bench.checkpoints.bounds.age = Duration::ZERO;
    assert!(bench.checkpoints.tidy().unwrap());
}
