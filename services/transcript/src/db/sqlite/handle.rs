//! A descriptor of a file that SQLite has open too.
//!
//! Closing any descriptor of a file drops every POSIX lock that the process has on it, SQLite's included. So this
//! one is closed only once each connection has been.

use std::{
    fs::File,
    io,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use afterword_kit::Locked;

#[derive(Clone, Default)]
pub(super) struct Handle(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    holds: usize,
    /// Opened when it is first needed.
    file: Option<Arc<File>>,
}

/// Each connection has one, from before it is opened until after it is closed.
pub(super) struct Hold(Handle);

impl Handle {
    pub(super) fn hold(&self) -> Hold {
        self.shared().holds += 1;
        Hold(self.clone())
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.locked()
    }
}

impl Hold {
    pub(super) fn with_file<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let file = match &mut self.0.shared().file {
            Some(file) => Arc::clone(file),
            none => {
                Arc::clone(none.insert(File::options().read(true).write(true).open(path)?.into()))
            }
        };
        work(&file)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut shared = self.0.shared();
        shared.holds -= 1;
        if shared.holds == 0 {
            shared.file = None;
        }
    }
}
