//! What recall reads and writes: the texts that it finds, their vectors, and what each turn was given.

pub(crate) mod forgotten;
pub(crate) mod recalled;
pub(crate) mod texts;
pub(crate) mod ticks;
pub(crate) mod vectors;
