//! Puts a conversation with branches into one line. Pure.

use super::conversation::Slot;

/// The way from a root to `leaf` is the conversation, and each abandoned branch comes where it left that.
///
/// The nodes are numbered in the order in which they were made.
pub(super) fn line_up(parents: &[Option<usize>], leaf: usize) -> Vec<Slot> {
    let is_taken = way_to(parents, leaf);
    let mut children = vec![Vec::new(); parents.len()];
    for (node, parent) in parents.iter().enumerate() {
        parent.iter().for_each(|parent| children[*parent].push(node));
    }
    // Nodes that are each other's parents have no root, so every node is tried as one in the end.
    let roots = (0..parents.len()).filter(|node| parents[*node].is_none());
    let mut unvisited = Vec::from_iter((0..parents.len()).rev());
    let push = |unvisited: &mut Vec<usize>, mut nodes: Vec<usize>| {
        nodes.sort_by_key(|node| is_taken[*node]);
        unvisited.extend(nodes.into_iter().rev());
    };
    push(&mut unvisited, roots.collect());
    let (mut line, mut is_placed) = (Vec::<Slot>::new(), vec![false; parents.len()]);
    while let Some(row) = unvisited.pop() {
        if !std::mem::replace(&mut is_placed[row], true) {
            let goes_on = line.last().is_some_and(|last| parents[row] == Some(last.row));
            line.push(Slot { row, is_abandoned: !is_taken[row], goes_on });
            push(&mut unvisited, std::mem::take(&mut children[row]));
        }
    }
    line
}

/// For each node, whether it is `leaf` or one of its ancestors.
pub(super) fn way_to(parents: &[Option<usize>], leaf: usize) -> Vec<bool> {
    let (mut is_taken, mut next) = (vec![false; parents.len()], Some(leaf));
    while let Some(node) = next.filter(|node| is_taken.get(*node) == Some(&false)) {
        (is_taken[node], next) = (true, parents[node]);
    }
    is_taken
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_abandoned_branch_comes_before_the_one_that_was_taken() {
        let line = line_up(&[None, Some(0), Some(0), Some(1), Some(2)], 3);
        let rows = Vec::from_iter(line.iter().map(|slot| (slot.row, slot.is_abandoned)));
        assert_eq!(rows, [(0, false), (2, true), (4, true), (1, false), (3, false)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_node_comes_once_whatever_its_parent(parents in vec(proptest::option::of(0..8_usize), 8), leaf in 0..8_usize) {
            let mut rows = Vec::from_iter(line_up(&parents, leaf).iter().map(|slot| slot.row));
            rows.sort_unstable();
            prop_assert_eq!(rows, Vec::from_iter(0..8));
        }
    }
}
