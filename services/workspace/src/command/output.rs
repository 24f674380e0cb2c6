//! What a command has printed: both ends in memory, and the whole in a file once there is more than those.

use std::{io::Write, path::Path};

use cap_std::fs::File;

use crate::folder::Folder;

/// Of the file, which is also as much as can be read back.
const MAX_KEPT_BYTES: usize = 8 << 20;

pub struct Output {
    start: Vec<u8>,
    /// Up to twice `end_bytes`, so that it is seldom moved.
    end: Vec<u8>,
    end_bytes: usize,
    total: usize,
    folder: Folder,
    name: String,
    file: Option<File>,
}

impl Output {
    /// `bytes` is the most that [`Self::ends`] gives. The file gets this name, in that folder.
    pub fn new(bytes: usize, folder: Folder, name: String) -> Self {
        Self {
            start: Vec::new(),
            end: Vec::new(),
            end_bytes: bytes / 2,
            total: 0,
            folder,
            name,
            file: None,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let room = 2 * self.end_bytes;
        if self.total <= room && self.total + bytes.len() > room {
            self.file = self.folder.create_file(Path::new(&self.name)).ok();
            self.keep(&[&self.start[..], &self.end].concat());
        }
        self.keep(&bytes[..bytes.len().min(MAX_KEPT_BYTES.saturating_sub(self.total))]);
        self.total += bytes.len();
        let (start, end) = bytes.split_at(bytes.len().min(self.end_bytes - self.start.len()));
        self.start.extend(start);
        self.end.extend(end);
        if self.end.len() > room {
            self.end.drain(..self.end.len() - self.end_bytes);
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.file.take_if(|file| file.write_all(bytes).is_err());
    }

    /// About its last `bytes`.
    pub fn latest(&self, bytes: usize) -> String {
        let last = |part: &[u8], bytes: usize| part[part.len().saturating_sub(bytes)..].to_vec();
        let latest =
            [last(&self.start, bytes.saturating_sub(self.end.len())), last(&self.end, bytes)];
        String::from_utf8_lossy(&latest.concat()).into_owned()
    }

    /// All of it if that fits. Otherwise it says between the ends where the rest is, with `folder` before the file's name.
    pub fn ends(&self, folder: &str) -> String {
        let Some(left_out @ 1..) = self.total.checked_sub(2 * self.end_bytes) else {
            return self.latest(self.total);
        };
        let rest = match (&self.file, self.total > MAX_KEPT_BYTES) {
            (None, _) => "they could not be kept".to_owned(),
            (Some(_), false) => format!("all of it is in {folder}/{}", self.name),
            (Some(_), true) => format!("its first {MAX_KEPT_BYTES} are in {folder}/{}", self.name),
        };
        format!(
            "{}\n[{left_out} bytes are left out; {rest}]\n{}",
            String::from_utf8_lossy(&self.start),
            self.latest(self.end_bytes)
        )
    }
}
