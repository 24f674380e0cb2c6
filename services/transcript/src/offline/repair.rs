//! Putting back one lost file of a data directory. No profile's data is ever replaced.

use std::path::Path;

use afterword_kit::{ProfileName, now_micros};
use afterword_proto::v1::{Profile, UpdateProfileRequest};

use super::{
    Contents, copy, in_scratch_folder,
    site::{Open, Site},
};
use crate::{
    db::{
        Sql,
        sqlite::{self, DataFile},
    },
    error::{Error, Result},
    tables::{profiles, schedules},
};

/// Gives a profile its data from a backup, or with none an empty file.
pub(super) async fn profile(
    backup: Option<&Path>,
    directory: &Path,
    name: &ProfileName,
) -> Result<Contents> {
    if sqlite::is_unused(directory)? {
        let advice = "restore the whole backup, or make a store with `afterword profiles` and `afterword stop`";
        return Err(Error::Unfit(format!("{} holds no store; {advice}", directory.display())));
    }
    let file = DataFile::of_profile(directory, name);
    // The log may have the last turns of a file that can still be found.
    for path in [file.path(), &file.beside("-wal")] {
        if path.metadata().is_ok_and(|found| found.len() > 0) {
            let advice =
                "to replace it, move it away first. Keep a file and its `-wal` file together";
            return Err(Error::Unfit(format!("{} holds data; {advice}", path.display())));
        }
    }
    let mut control = Open::to_write(&DataFile::control(directory)).await?;
    let Some(backup) = backup else {
        profiles::get(&mut control.db, name).await?;
        file.create().await?;
        return Ok(Contents { profiles: 1, ..Contents::default() });
    };
    let mut source = Site::files(backup).await?;
    let listed = match source.control.version {
        1 => profiles::get_in_format_1(&mut source.control.db, name).await,
        _ => profiles::get(&mut source.control.db, name).await,
    };
    let Profile { require_learning_approval, created_at, instructions, time_zone, .. } = listed
        .map_err(|error| match error {
            Error::Refused(_) => Error::Unfit(format!("the backup has no profile `{name}`")),
            error => error,
        })?;
    let copy = async |scratch: &Path| {
        let contents =
            copy::profile(&mut source, &mut Site::new_files(scratch).await?, name).await?;
        // A profile that was deleted is listed first: a crash then leaves it lost, and this can be run again.
        profiles::remove_erased(&mut control.db, name).await?;
        let created_at = created_at.map_or_else(now_micros, |time| time.seconds * 1_000_000);
        if profiles::insert(&mut control.db, name, created_at).await? {
            let settings = UpdateProfileRequest {
                require_learning_approval: Some(require_learning_approval),
                instructions: Some(instructions),
                time_zone: Some(time_zone),
                ..Default::default()
            };
            profiles::update(&mut control.db, name, &settings).await?;
            if source.control.version > 1 {
                schedules::copy(&mut source.control.db, &mut control.db, name).await?;
            }
        }
        control.finish().await?;
        file.take_over(DataFile::of_profile(scratch, name).path()).await.map(|()| contents)
    };
    in_scratch_folder(directory, copy).await
}

/// Lists every profile that has a file, in a new control file if that is lost. Returns those that were added.
pub(super) async fn list(directory: &Path) -> Result<Vec<ProfileName>> {
    if sqlite::is_unused(directory)? {
        return Err(Error::Unfit(format!("{} holds no store", directory.display())));
    }
    let file = DataFile::control(directory);
    match file.require_present() {
        Err(Error::ListLost { .. }) => {
            let rebuild = async |scratch: &Path| {
                let added =
                    add_unlisted(Site::new_files(scratch).await?.control, directory).await?;
                file.take_over(DataFile::control(scratch).path()).await.map(|()| added)
            };
            in_scratch_folder(directory, rebuild).await
        }
        Ok(()) | Err(_) => {
            let control =
                Open::to_write(&file).await.map_err(|error| match error.is_corruption() {
                    true => Error::Unfit(format!(
                        "{error}; move it away with its `-wal` file, and run this again"
                    )),
                    false => error,
                });
            add_unlisted(control?, directory).await
        }
    }
}

async fn add_unlisted(mut control: Open, directory: &Path) -> Result<Vec<ProfileName>> {
    let mut added = Vec::new();
    // `default` always exists, so without a file it is lost.
    for name in sqlite::profiles_in(directory)?.into_iter().chain([ProfileName::default_profile()])
    {
        // The list may be an old one, whose mark was not meant for this file.
        profiles::remove_erased(&mut control.db, &name).await?;
        if profiles::insert(&mut control.db, &name, now_micros()).await? {
            require_own(&DataFile::of_profile(directory, &name), &name).await?;
            // Whether it was asked for is not known any more, and a guard must not fall away unseen.
            let guarded = UpdateProfileRequest {
                require_learning_approval: Some(true),
                ..Default::default()
            };
            profiles::update(&mut control.db, &name, &guarded).await?;
            added.push(name);
        }
    }
    control.finish().await.map(|()| added)
}

/// A copy of another profile's file would pass for an empty profile. One that cannot be read is listed, and
/// is then reported as any damaged one.
async fn require_own(file: &DataFile, name: &ProfileName) -> Result<()> {
    let sql = "SELECT profile FROM sessions WHERE profile <> $1
               UNION ALL SELECT profile FROM knowledge WHERE profile <> $1 LIMIT 1";
    let foreign =
        async { Sql::new(sql).bind(name).optional(&mut Open::to_read(file).await?.db).await };
    match foreign.await {
        Ok(Some(row)) => Err(Error::Unfit(format!(
            "{} holds the data of profile `{}`; give it that name, or move it away",
            file.path().display(),
            row.get::<String>("profile")?
        ))),
        Ok(None) | Err(_) => Ok(()),
    }
}
