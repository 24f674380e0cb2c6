//! Overwrites the unused part of each page of a file.
//!
//! `secure_delete` clears a row where it is when it is deleted. But SQLite moves rows between pages as it balances
//! them, and leaves the old copy in the gap that it never reads again. No statement reaches that gap, so it is
//! cleared in the file itself. Only bytes that mean nothing to SQLite are written, so a crash at any point is safe.
//!
//! The file is read through while a reader keeps checkpoints out of it, and writes go on into the log. The writer
//! waits only for the pages that were logged meanwhile.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    ops::{Range, RangeInclusive},
    os::unix::fs::FileExt,
    sync::Arc,
};

use tokio::task::spawn_blocking;

use super::{DataFile, Readers, Transaction, Writer, writer::fold_log};
use crate::{
    db::{Connection, Sql},
    error::Result,
};

const PAGES_PER_READ: u64 = 256;

/// Returns whether it could.
pub(crate) async fn scrub(readers: &Arc<Readers>, writer: &Arc<Writer>) -> Result<bool> {
    let (file, lender) = (writer.file.clone(), Arc::clone(readers));
    let frozen =
        writer.write(Transaction::None, |db| Box::pin(async move { freeze(db, &lender).await }));
    let Some(frozen) = frozen.await? else { return Ok(false) };
    let frozen = spawn_blocking(move || clear(&file, [1..=u64::MAX]).map(|()| frozen)).await??;

    let (file, lender) = (writer.file.clone(), Arc::clone(readers));
    let catch_up = writer.write(Transaction::None, |db| {
        Box::pin(async move {
            let logged = logged_pages(&file)?;
            drop(frozen);
            let Some(_frozen) = freeze(db, &lender).await? else { return Ok(false) };
            clear(&file, logged.into_iter().map(|page| page..=page))?;
            // Or the writer would write its own copies of the pages back.
            Sql::new("PRAGMA shrink_memory").execute(db).await.map(|_| true)
        })
    });
    catch_up.await
}

/// Empties the log, and begins a read. SQLite copies nothing into the file while one that began so goes on.
async fn freeze(writer: &mut Connection, readers: &Arc<Readers>) -> Result<Option<Connection>> {
    if !fold_log(writer).await? {
        return Ok(None);
    }
    let mut reader = Connection::Sqlite(readers.lend().await?);
    for sql in ["BEGIN", "SELECT COUNT(*) FROM sqlite_schema"] {
        Sql::new(sql).execute(&mut reader).await?;
    }
    Ok(Some(reader))
}

/// The log has a header of 32 bytes, and then each page behind one of 24 that begins with the page's number.
fn logged_pages(file: &DataFile) -> io::Result<BTreeSet<u64>> {
    let log = File::open(file.beside("-wal"))?;
    let number_at = |offset| {
        let mut bytes = [0; 4];
        log.read_exact_at(&mut bytes, offset).map(|()| u64::from(u32::from_be_bytes(bytes)))
    };
    let length = log.metadata()?.len();
    if length <= 32 {
        return Ok(BTreeSet::new());
    }
    let frame = 24 + number_at(8)?;
    (0..(length - 32) / frame).map(|index| number_at(32 + index * frame)).collect()
}

fn clear(file: &DataFile, ranges: impl IntoIterator<Item = RangeInclusive<u64>>) -> io::Result<()> {
    file.handle.hold().with_file(file.path(), |file| {
        let (layout, mut buffer, mut has_written) = (Layout::read(file)?, Vec::new(), false);
        for range in ranges {
            // The first page holds only the schema.
            let (mut first, last) = (*range.start().max(&2), layout.pages.min(*range.end()));
            while first <= last {
                let count = PAGES_PER_READ.min(last - first + 1);
                buffer.resize(
                    usize::try_from(count).map_err(io::Error::other)? * layout.page_bytes,
                    0,
                );
                file.read_exact_at(&mut buffer, layout.offset(first))?;
                for (number, page) in (first..).zip(buffer.chunks_mut(layout.page_bytes)) {
                    for gap in layout.gaps(number, page).unwrap_or_default() {
                        if page[gap.clone()].iter().fold(0, |any, byte| any | byte) != 0 {
                            page[gap.clone()].fill(0);
                            file.write_all_at(
                                &page[gap.clone()],
                                layout.offset(number) + gap.start as u64,
                            )?;
                            has_written = true;
                        }
                    }
                }
                first += count;
            }
        }
        if has_written { file.sync_all() } else { Ok(()) }
    })
}

/// As in "Database File Format" at sqlite.org. These files reserve no bytes at the ends of their pages.
struct Layout {
    page_bytes: usize,
    pages: u64,
    /// A file that can shrink has pages that map the others.
    has_maps: bool,
}

impl Layout {
    fn read(file: &File) -> io::Result<Self> {
        let mut header = [0; 100];
        file.read_exact_at(&mut header, 0)?;
        let page_bytes = match u16::from_be_bytes([header[16], header[17]]) {
            1 => 1 << 16,
            bytes => usize::from(bytes.max(512)),
        };
        let pages = file.metadata()?.len() / page_bytes as u64;
        Ok(Self { page_bytes, pages, has_maps: header[52..56] != [0; 4] })
    }

    fn offset(&self, page: u64) -> u64 {
        (page - 1) * self.page_bytes as u64
    }

    /// A map that would fall on the page of the lock bytes, at 1 GiB, is on the next.
    fn is_map(&self, page: u64) -> bool {
        let is_due = |page: u64| (page - 2).is_multiple_of(self.page_bytes as u64 / 5 + 1);
        self.has_maps
            && (is_due(page) || page > 2 && self.offset(page - 1) == 1 << 30 && is_due(page - 1))
    }

    /// The unused parts of a b-tree's page. `None` for a page of any other kind, or one that is not sound.
    fn gaps(&self, number: u64, page: &[u8]) -> Option<Vec<Range<usize>>> {
        let short =
            |at: usize| Some(usize::from(u16::from_be_bytes(*page.get(at..)?.first_chunk()?)));
        // Overflow pages and the free list begin with a page's number.
        let may_be_link = u64::from(u32::from_be_bytes(*page.first_chunk()?)) <= self.pages;
        let header = match page[0] {
            _ if may_be_link || self.is_map(number) => return None,
            0x02 | 0x05 => 12,
            0x0A | 0x0D => 8,
            _ => return None,
        };
        let content = short(5).filter(|start| *start > 0).unwrap_or(1 << 16);
        let mut gaps = Vec::from_iter(std::iter::once(header + 2 * short(3)?..content));
        // Free blocks are chained in order, and each begins with the next one's place and its own size.
        let (mut block, mut end) = (short(1)?, content);
        while block != 0 {
            if block < end {
                return None;
            }
            end = block + short(block + 2)?.max(4);
            gaps.push(block + 4..end);
            block = short(block)?;
        }
        gaps.iter().all(|gap| page.get(gap.clone()).is_some()).then_some(gaps)
    }
}
