//! `afterword backup`, `restore` and `check`. They open the store themselves, and ask no server.

use afterword_kit::text::counted;
use afterword_transcript::{Contents, Damage, Location, Report};
use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;
use serde_json::{Value, json};

use crate::{
    args::{Backup, Check, Place, Restore, StoreFlags},
    data_dir::{DataDir, Lock},
    output, settings,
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
    let source = DataDir::new(&args.directory)?;
    ensure!(
        !source.is_held(Lock::Store),
        "a server is using {}, and what it stores from now on would be left behind; stop it first",
        args.directory.display()
    );
    let _lock = match store {
        Location::Sqlite(_) => Some(data_dir.lock(Lock::Store).await?),
        Location::Postgres(_) => None,
    };
    let copied = Box::pin(afterword_transcript::restore(source.path(), &store))
        .await
        .context("nothing was restored")?;
    print(&args.store, copied, json!({}), &format!("Restored {}", words(copied)))
}

pub(crate) async fn check(place: &Place, args: Check) -> Result<()> {
    let store = match args.directory {
        Some(directory) => Location::Sqlite(directory),
        None => locate(place, &args.store)?.1,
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
