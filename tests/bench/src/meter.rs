//! Wall time, and what the kernel has counted for the server's processes.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::rows::Figure;

const EMBEDDER: &str = "embed";

/// The processes of one server.
#[derive(Clone)]
pub(crate) struct Processes(pub(crate) Vec<u32>);

impl Processes {
    pub(crate) fn resident_bytes(&self) -> Result<f64> {
        self.0.iter().map(|id| kernel_bytes(&format!("/proc/{id}/status"), "VmRSS:")).sum()
    }

    /// Resident memory in which a shared page counts once.
    pub(crate) fn proportional_bytes(&self) -> Result<f64> {
        self.0.iter().map(|id| kernel_bytes(&format!("/proc/{id}/smaps_rollup"), "Pss:")).sum()
    }

    pub(crate) fn descriptors(&self) -> Result<usize> {
        self.0.iter().map(|id| Ok(fs::read_dir(format!("/proc/{id}/fd"))?.count())).sum()
    }

    /// Without the thread that embeds in the background, which takes only what no other wants.
    pub(crate) fn cpu(&self) -> Result<CpuReading> {
        self.cpu_of(|name| name != EMBEDDER)
    }

    pub(crate) fn embedder_cpu(&self) -> Result<CpuReading> {
        self.cpu_of(|name| name == EMBEDDER)
    }

    fn cpu_of(&self, counts: fn(&str) -> bool) -> Result<CpuReading> {
        let mut threads = HashMap::new();
        for id in &self.0 {
            for thread in fs::read_dir(format!("/proc/{id}/task"))? {
                let thread = thread?;
                // A thread may have ended since it was listed.
                let read = |file| fs::read_to_string(thread.path().join(file));
                if let (Ok(name), Ok(line)) = (read("comm"), read("schedstat"))
                    && counts(name.trim())
                {
                    let nanoseconds = line.split(' ').next().unwrap_or_default().parse()?;
                    threads.insert(thread.file_name(), Duration::from_nanos(nanoseconds));
                }
            }
        }
        Ok(CpuReading(threads))
    }
}

/// How long each thread has run. A process's own counter has only ticks of 10 ms.
#[derive(Default)]
pub(crate) struct CpuReading(HashMap<OsString, Duration>);

impl CpuReading {
    /// Leaves out any thread that ended in between, which a pool's thread does only after idling.
    pub(crate) fn ms_since(&self, earlier: &Self) -> f64 {
        let spent = self.0.iter().map(|(thread, now)| {
            now.saturating_sub(earlier.0.get(thread).copied().unwrap_or_default())
        });
        milliseconds(spent.sum())
    }
}

/// Repetitions of one operation: their median wall time, and the server's mean CPU time.
pub(crate) struct Meter {
    processes: Processes,
    walls: Vec<f64>,
    cpu_ms: f64,
    since: CpuReading,
}

impl Meter {
    /// CPU time counts from now, so work that the server does after answering counts too.
    pub(crate) fn start(processes: Processes) -> Result<Self> {
        Ok(Self { since: processes.cpu()?, processes, walls: Vec::new(), cpu_ms: 0.0 })
    }

    pub(crate) async fn time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let start = Instant::now();
        let result = work.await?;
        self.record(start.elapsed());
        Ok(result)
    }

    pub(crate) fn record(&mut self, wall: Duration) {
        self.walls.push(milliseconds(wall));
    }

    /// Does something between repetitions, without counting its CPU time.
    pub(crate) async fn aside<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cpu_ms += self.processes.cpu()?.ms_since(&self.since);
        let result = work.await?;
        self.since = self.processes.cpu()?;
        Ok(result)
    }

    pub(crate) fn finish(mut self, row: &str) -> Result<Figure> {
        let cpu_ms = self.cpu_ms + self.processes.cpu()?.ms_since(&self.since);
        let figure = Figure::new(row, percentile(&mut self.walls, 50));
        Ok(figure.with_cpu(cpu_ms / self.walls.len() as f64))
    }
}

/// The one with the median value.
pub(crate) fn median_figure(mut figures: Vec<Figure>) -> Result<Figure> {
    figures.sort_by(|a, b| a.value.total_cmp(&b.value));
    let middle = figures.len() / 2;
    figures.into_iter().nth(middle).context("nothing was measured")
}

/// The rate at which `work` does this many operations.
pub(crate) async fn rate<T>(
    row: &str,
    processes: &Processes,
    operations: usize,
    work: impl Future<Output = Result<T>>,
) -> Result<Figure> {
    let (before, start) = (processes.cpu()?, Instant::now());
    work.await?;
    let figure = Figure::new(row, operations as f64 / start.elapsed().as_secs_f64());
    Ok(figure.with_cpu(processes.cpu()?.ms_since(&before) / operations as f64))
}

pub(crate) fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_unstable_by(f64::total_cmp);
    samples.get(samples.len() * percent / 100).copied().unwrap_or(f64::NAN)
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Reads a line such as `VmRSS: 120 kB`.
pub(crate) fn kernel_bytes(file: &str, label: &str) -> Result<f64> {
    let text = fs::read_to_string(file).with_context(|| format!("reading {file}"))?;
    let line = text.lines().find_map(|line| line.strip_prefix(label));
    let amount = line.with_context(|| format!("{file} has no {label}"))?;
    Ok(amount.trim().trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}
