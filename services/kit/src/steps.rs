//! Counts the steps that a thread takes through text, and stops work that nobody waits for any more.
//!
//! A step is about one byte or one word looked at. A scanner reports its steps as it goes, which is all that it has to
//! do to be stoppable on the [`pool`](crate::pool). Stopping unwinds, so no half-finished result can pass for a whole one.

use std::{
    cell::{Cell, RefCell},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use tokio_util::sync::CancellationToken;

const STEPS_BETWEEN_CHECKS: u64 = 1 << 14;

thread_local! {
    static TAKEN: Cell<u64> = const { Cell::new(0) };
    static STOP: RefCell<Option<CancellationToken>> = const { RefCell::new(None) };
}

/// What a thread unwinds with.
struct Stopped;

/// Reports steps. On the pool, it does not return if the work has been given up.
#[inline]
pub fn take(steps: usize) {
    let before = TAKEN.get();
    let after = before + steps as u64;
    TAKEN.set(after);
    if before / STEPS_BETWEEN_CHECKS != after / STEPS_BETWEEN_CHECKS {
        check();
    }
}

/// Reports a pass over `text`, and gives it back.
#[inline]
pub fn over(text: &str) -> &str {
    take(text.len() + 1);
    text
}

/// The outcome of `work`, and the steps that it took.
pub fn count<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let before = TAKEN.get();
    (work(), TAKEN.get() - before)
}

/// `None` if `work` was cut short, because `stop` was cancelled.
pub(crate) fn until<T>(stop: CancellationToken, work: impl FnOnce() -> T) -> Option<T> {
    let outer = STOP.replace(Some(stop));
    // The work owns what it changes, and that is dropped with it.
    let outcome = catch_unwind(AssertUnwindSafe(work));
    STOP.set(outer);
    match outcome {
        Ok(value) => Some(value),
        Err(cause) if cause.is::<Stopped>() => None,
        Err(panic) => resume_unwind(panic),
    }
}

#[cold]
fn check() {
    if STOP.with_borrow(|stop| stop.as_ref().is_some_and(CancellationToken::is_cancelled)) {
        // Unlike a panic, this runs no hook and prints nothing.
        resume_unwind(Box::new(Stopped));
    }
}
