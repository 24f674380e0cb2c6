//! Ranks passages for a query, by their words and by their meaning. Pure.
//!
//! A text becomes a [`Bag`] of keys and goes on a [`Shelf`]. [`rank`] scores a [`Query`] against some shelves.

mod bm25;
mod keys;
mod rank;
mod shelf;
mod vector;

pub use self::{
    keys::{Bag, Query},
    rank::{Hit, rank},
    shelf::{Passage, Place, Shelf},
    vector::Vector,
};
