//! Cuts a file that arrives as bytes into texts that can each be scanned alone.
//!
//! They end between words, and overlap, so that a secret is in one of them together with its label.

const PIECE_BYTES: usize = 64 << 10;
const OVERLAP_BYTES: usize = 512;
/// How far a cut moves to spare a word.
const REACH_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Pieces {
    unread: Vec<u8>,
}

impl Pieces {
    /// Gives each piece that `data` completes.
    pub(super) fn push(&mut self, data: &[u8], mut read: impl FnMut(&str)) {
        for chunk in data.chunks(PIECE_BYTES) {
            self.unread.extend_from_slice(chunk);
            if self.unread.len() >= PIECE_BYTES {
                let end = last_gap(&self.unread);
                read(&String::from_utf8_lossy(&self.unread[..end]));
                self.unread.drain(..last_gap(&self.unread[..end - OVERLAP_BYTES]));
            }
        }
    }

    /// The last piece.
    pub(super) fn finish(self) -> String {
        String::from_utf8_lossy(&self.unread).into_owned()
    }
}

/// The best place to cut near the end: before a space, else before a sign, else before a character.
fn last_gap(bytes: &[u8]) -> usize {
    let from = bytes.len().saturating_sub(REACH_BYTES);
    let begins_character = |byte: &u8| !(0x80..0xC0).contains(byte);
    let gaps = [u8::is_ascii_whitespace, u8::is_ascii_punctuation, begins_character];
    let gap = gaps.iter().find_map(|is_gap| bytes[from..].iter().rposition(is_gap));
    gap.map_or(bytes.len(), |gap| from + gap)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn pieces_hold_just_the_pairs_of_words_that_the_whole_does() {
        fn pairs(text: &str) -> Vec<String> {
            let words: Vec<_> = text.split([' ', ',']).filter(|word| !word.is_empty()).collect();
            words.windows(2).map(|pair| pair.join(" ")).collect()
        }
        for (gap, arriving) in [(' ', 1000), (',', 77_777), (' ', usize::MAX)] {
            let whole: String = (0..30_000).map(|number| format!("é{number}{gap}")).collect();
            let (mut pieces, mut found) = (Pieces::default(), HashSet::new());
            for data in whole.as_bytes().chunks(arriving) {
                pieces.push(data, |piece| found.extend(pairs(piece)));
            }
            found.extend(pairs(&pieces.finish()));
            assert!(found == HashSet::from_iter(pairs(&whole)), "{gap:?}, {arriving}");
        }
    }
}
