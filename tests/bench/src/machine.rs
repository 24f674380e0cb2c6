//! The hardware, and the floor that its disk puts under every acknowledgement.

use std::{fmt, fs, os::unix::fs::FileExt, path::Path, time::Instant};

use anyhow::Result;
use serde::Serialize;

use crate::meter::{kernel_bytes, milliseconds, percentile};

#[derive(Serialize)]
pub(crate) struct Machine {
    processor: String,
    cores: usize,
    memory_bytes: f64,
    kernel: String,
    sync_overwrite_ms: f64,
    sync_append_ms: f64,
}

impl Machine {
    /// `scratch` is where the data directories will be.
    pub(crate) fn describe(scratch: &Path) -> Result<Self> {
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let name = processors.lines().find_map(|line| line.strip_prefix("model name"));
        // The first pass grows the file, so the second finds its blocks in place, as a reused WAL does.
        let file = tempfile::tempfile_in(scratch)?;
        let sync_append_ms = sync_time(&file)?;
        Ok(Self {
            processor: name.unwrap_or("Unknown").trim_start_matches(['\t', ' ', ':']).into(),
            cores: std::thread::available_parallelism()?.get(),
            memory_bytes: kernel_bytes("/proc/meminfo", "MemTotal:")?,
            kernel: fs::read_to_string("/proc/sys/kernel/osrelease")?.trim().into(),
            sync_overwrite_ms: sync_time(&file)?,
            sync_append_ms,
        })
    }
}

fn sync_time(file: &fs::File) -> Result<f64> {
    let mut times = Vec::new();
    for page in 0..200 {
        let start = Instant::now();
        file.write_all_at(&[1; 4096], page * 4096)?;
        file.sync_data()?;
        times.push(milliseconds(start.elapsed()));
    }
    Ok(percentile(&mut times, 50))
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { processor, cores, kernel, sync_overwrite_ms, sync_append_ms, .. } = self;
        let memory = self.memory_bytes / f64::from(1 << 30);
        write!(
            f,
            "{processor}, {cores} cores, {memory:.0} GiB, Linux {kernel}. Writing 4 KiB with `fdatasync` \
             takes {sync_overwrite_ms:.3} ms in place and {sync_append_ms:.3} ms at a file's end."
        )
    }
}
