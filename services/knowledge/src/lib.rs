//! What Afterword holds about words, skills and learning. It does no I/O, so every service can share it.

pub mod exchange;
pub mod index;
pub mod markdown;
pub mod recall;
pub mod rules;
pub mod sentences;
pub mod skill;
pub mod terms;
pub mod words;
