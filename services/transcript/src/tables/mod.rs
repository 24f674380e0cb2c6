//! The queries, by table. Each is written once, for both engines, and runs in its caller's transaction.

pub(crate) mod blobs;
pub(crate) mod compactions;
pub(crate) mod events;
pub(crate) mod grants;
pub(crate) mod knowledge;
pub(crate) mod leases;
pub(crate) mod mentions;
pub(crate) mod messages;
pub(crate) mod profiles;
pub(crate) mod recall;
pub(crate) mod receipts;
pub(crate) mod runs;
pub(crate) mod schedules;
pub(crate) mod search;
pub(crate) mod sessions;
pub(crate) mod tally;
pub(crate) mod tokens;
pub(crate) mod upgrade;

/// Rows to a multi-row `INSERT`: few enough that the statement cache holds every size.
const ROWS_PER_INSERT: usize = 16;

/// Rows that one write of the upkeep deletes, so that conversations never wait long behind it.
const ROWS_PER_TRIM: u32 = 2000;
