//! `afterword backup`, `restore` and `check`. They open the store themselves, and ask no server.

use std::fs::File;

use afterword_host::{
    Place,
    data_dir::{DataDir, Lock},
    settings,
};
use afterword_kit::{ProfileName, text::counted};
use afterword_transcript::{Contents, Damage, Location, Report};
use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Mode;
use serde_json::{Value, json};

use crate::{
    args::{Backup, Check, Restore, StoreFlags},
    failure::Failure,
    output,
};

pub(crate) async fn back_up(place: &Place, args: Backup) -> Result<()> {
    let (_, store) = locate(place, &args.store)?;
    let target = DataDir::new(&args.directory)?;
    target.create()?;
    let copied = Box::pin(afterword_transcript::back_up(&store, target.path()))
        .await
        .context("no backup was made")?;
    print(
        &args.store,
        copied,
        json!({}),
        &format!("Backed up {} to {}", words(copied), args.directory.display()),
    )
}

pub(crate) async fn restore(place: &Place, args: Restore) -> Result<()> {
    let (data_dir, store) = locate(place, &args.store)?;
    let source = args.directory.as_deref().map(DataDir::new).transpose()?;
    if let Some(source) = source.as_ref().filter(|source| source.is_held(Lock::Store)) {
        bail!(
            "a server is using {}, and what it stores from now on would be left behind; stop it first",
            source.path().display()
        );
    }
    let source = source.as_ref().map(DataDir::path);
    let copied = match (&args.profile, source) {
        (Some(profile), _) => {
            let (profile, _lock) =
                (ProfileName::parse(profile)?, lock_files(&data_dir, &store).await?);
            Box::pin(afterword_transcript::restore_profile(source, data_dir.path(), &profile)).await
        }
        (None, Some(source)) => {
            let _lock = match store {
                Location::Sqlite(_) => Some(data_dir.lock(Lock::Store).await?),
                Location::Postgres(_) => None,
            };
            Box::pin(afterword_transcript::restore(source, &store)).await
        }
        (None, None) => bail!(Failure::Usage("name the backup's directory")),
    };
    let copied = copied.context("nothing was restored")?;
    print(&args.store, copied, json!({}), &format!("Restored {}", words(copied)))
}

async fn rebuild_list(data_dir: &DataDir, store: &Location) -> Result<()> {
    let _lock = lock_files(data_dir, store).await?;
    let added = Box::pin(afterword_transcript::rebuild_list(data_dir.path())).await;
    let added = added.context("the list was not rebuilt")?;
    let names: Vec<_> = added.iter().map(ProfileName::as_str).collect();
    output::note(&match &names[..] {
        [] => "Every profile that has a file is listed already.".to_owned(),
        names => format!(
            "Listed again: {}. Their tokens, schedules, instructions and time zones were lost with the list, so make new tokens; and \
             what they learn waits for approval, until `afterword profiles set NAME \
             --require-learning-approval false`.",
            names.join(", ")
        ),
    });
    Ok(())
}

/// For a change to one of the store's files.
async fn lock_files(data_dir: &DataDir, store: &Location) -> Result<File> {
    ensure!(
        matches!(store, Location::Sqlite(_)),
        Failure::Usage(
            "this mends SQLite's files, and the store is the database of `database_url`"
        )
    );
    ensure!(!data_dir.has_server(), "a server is using the store; run `afterword stop` first");
    data_dir.lock(Lock::Store).await
}

pub(crate) async fn check(place: &Place, args: Check) -> Result<()> {
    let store = match args.directory {
        Some(directory) => Location::Sqlite(directory),
        None => {
            let (data_dir, store) = locate(place, &args.store)?;
            if args.rebuild_list {
                rebuild_list(&data_dir, &store).await?;
            }
            store
        }
    };
    let Report { contents, damage } =
        Box::pin(afterword_transcript::check(&store)).await.context("the store cannot be read")?;
    let as_json = |found: &Damage| {
        let profile = found.profile.as_ref().map_or("", |profile| profile.as_str());
        json!({"profile": profile, "in_index": found.is_in_index, "message": found.message})
    };
    let lines = damage.iter().map(describe).chain([format!("Checked {}", words(contents))]);
    let more = json!({"damage": damage.iter().map(as_json).collect::<Vec<_>>()});
    print(&args.store, contents, more, &lines.collect::<Vec<_>>().join("\n"))?;
    ensure!(damage.iter().all(|found| found.is_in_index), "the data is damaged; restore a backup");
    ensure!(
        damage.is_empty(),
        "only the search index is damaged; `afterword reindex` mends each profile's"
    );
    Ok(())
}

fn locate(place: &Place, flags: &StoreFlags) -> Result<(DataDir, Location)> {
    // A copy is as private as the store.
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    let (data_dir, settings) = settings::load(place, flags)?;
    settings.check_database_url()?;
    let (location, _) = settings.store_options(&data_dir);
    match &location {
        Location::Postgres(_) => {
            output::note("The store is the PostgreSQL database of `database_url`.")
        }
        Location::Sqlite(directory) => {
            // Files that were left behind by a move would pass for the store, and never change again.
            ensure!(
                !data_dir.has_server() || data_dir.is_held(Lock::Store),
                "the server in {} keeps its data elsewhere; give this command its `database_url`",
                directory.display()
            );
            output::note(&format!("The store is the SQLite files in {}.", directory.display()));
        }
    }
    Ok((data_dir, location))
}

fn describe(Damage { profile, is_in_index, message }: &Damage) -> String {
    match (profile, is_in_index) {
        (None, _) => format!("The list of profiles and tokens: {message}"),
        (Some(profile), false) => format!("Profile {profile}: {message}"),
        (Some(profile), true) => format!("The search index of profile {profile}: {message}"),
    }
}

fn words(Contents { profiles, sessions, messages }: Contents) -> String {
    let (sessions, messages) =
        (counted(sessions, "session", "sessions"), counted(messages, "message", "messages"));
    format!("{}, {sessions} and {messages}", counted(profiles, "profile", "profiles"))
}

fn print(flags: &StoreFlags, contents: Contents, mut object: Value, text: &str) -> Result<()> {
    let Contents { profiles, sessions, messages } = contents;
    for (key, count) in [("profiles", profiles), ("sessions", sessions), ("messages", messages)] {
        object[key] = count.into();
    }
    output::line(&if flags.json { object.to_string() } else { text.to_owned() })
}
