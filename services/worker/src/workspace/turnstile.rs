//! Lets a profile's folder be changed by one call or restoration at a time, and with it the folders above and beneath it.
//! Otherwise no checkpoint could say whose a change was.

use std::{path::PathBuf, sync::Arc};

use afterword_kit::ProfileName;
use tokio::sync::watch;

type Key = (ProfileName, PathBuf);

/// The folders that are being changed.
#[derive(Clone, Default)]
pub(super) struct Turnstiles(Arc<watch::Sender<Vec<Key>>>);

/// While it is held, nothing else of its profile's changes the folder.
pub(crate) struct Turnstile(Turnstiles, Key);

impl Turnstiles {
    pub(super) async fn pass(&self, key: Key) -> Turnstile {
        let is_in_the_way = |(profile, path): &Key| {
            *profile == key.0 && (path.starts_with(&key.1) || key.1.starts_with(path))
        };
        let take = |held: &mut Vec<Key>| {
            let is_free = !held.iter().any(is_in_the_way);
            held.extend(is_free.then(|| key.clone()));
            is_free
        };
        let mut changes = self.0.subscribe();
        while !self.0.send_if_modified(take) {
            let _ = changes.changed().await;
        }
        Turnstile(self.clone(), key)
    }
}

impl Drop for Turnstile {
    fn drop(&mut self) {
        self.0.0.send_modify(|held| held.retain(|key| *key != self.1));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_a_folder_above_or_beneath_waits() {
        let turnstiles = Turnstiles::default();
        let pass = |profile, path: &str| {
            turnstiles.pass((ProfileName::parse(profile).unwrap(), path.into()))
        };
        let held = pass("one", "/repo/api").await;
        for (profile, path, passes) in [
            ("one", "/repo", false),
            ("one", "/repo/api/v1", false),
            ("one", "/repo/apis", true),
            ("two", "/repo", true),
        ] {
            assert_eq!(pass(profile, path).now_or_never().is_some(), passes, "{path}");
        }
        tokio::join!(pass("one", "/repo"), async { drop(held) });
    }
}
