//! Finds any of a great many secrets in a text.
//!
//! A Secret may have millions of lines, for which an automaton would take gigabytes. This is a sorted
//! list of ranges instead, which takes a few times the size of the secrets.

use std::ops::Range;

use super::{SHORTEST, view::loosen};

/// A longer text is looked for in pieces of this length. That bounds the work at each position, and
/// masks most of a long secret that a message has cut short.
const PIECE: usize = 64;
/// This marks where a quotation was cut, which is between two words.
const CUT: &[u8] = b"...";
const FILTER_BITS_PER_PATTERN: usize = 16;

pub struct Index {
    bytes: Vec<u8>,
    /// The ranges of `bytes` to look for, in the order of their content.
    patterns: Vec<Range<usize>>,
    /// Has a bit set for the start of each pattern, so that most positions need no search.
    filter: Vec<u64>,
}

impl Index {
    /// Takes in each secret and each of its lines, both exact and loosened.
    pub fn of<'a>(secrets: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut index = Self { bytes: Vec::new(), patterns: Vec::new(), filter: Vec::new() };
        for secret in secrets {
            index.add_secret(secret);
        }
        let Self { bytes, patterns, filter } = &mut index;
        patterns.sort_unstable_by(|a, b| bytes[a.clone()].cmp(&bytes[b.clone()]));
        patterns.dedup_by(|a, b| bytes[a.clone()] == bytes[b.clone()]);
        patterns.shrink_to_fit();
        filter.resize(1 + patterns.len() * FILTER_BITS_PER_PATTERN / 64, 0);
        for pattern in patterns {
            let (word, bit) = place_in_filter(&bytes[pattern.clone()], filter.len());
            filter[word] |= bit;
        }
        index
    }

    /// Returns the parts of the text that patterns cover.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        for (start, window) in text.windows(SHORTEST).enumerate() {
            if !self.may_start_pattern(window) {
                continue;
            }
            let Some(length) = self.longest_at_start(&text[start..]) else { continue };
            match found.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(start + length),
                _ => found.push(start..start + length),
            }
        }
        let cuts = text
            .windows(CUT.len())
            .enumerate()
            .filter(|(at, window)| *window == CUT && !text[at + 1..].starts_with(CUT));
        found.extend(cuts.filter_map(|(end, _)| Some(self.start_of_cut(&text[..end])?..end)));
        found
    }

    fn may_start_pattern(&self, text: &[u8]) -> bool {
        let (word, bit) = place_in_filter(text, self.filter.len());
        self.filter[word] & bit != 0
    }

    /// Returns where a pattern starts whose first words end the text.
    fn start_of_cut(&self, text: &[u8]) -> Option<usize> {
        let starts = text.len().saturating_sub(PIECE)..=text.len().checked_sub(SHORTEST)?;
        starts.filter(|start| self.may_start_pattern(&text[*start..])).find(|start| {
            let words = [&text[*start..], b" "].concat();
            let next = self.patterns.partition_point(|it| self.bytes[it.clone()] < *words);
            self.patterns.get(next).is_some_and(|it| self.bytes[it.clone()].starts_with(&words))
        })
    }

    /// Returns the length of the longest pattern that the text starts with.
    fn longest_at_start(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= SHORTEST {
            let after = self.patterns.partition_point(|it| self.bytes[it.clone()] <= *text);
            let nearest = &self.bytes[self.patterns[..after].last()?.clone()];
            if text.starts_with(nearest) {
                return Some(nearest.len());
            }
            // A pattern that fits sorts before this one, so it is no longer than what the two share.
            text = &text[..nearest.iter().zip(text).take_while(|(a, b)| a == b).count()];
        }
        None
    }

    fn add_secret(&mut self, secret: &[u8]) {
        let mut start = self.bytes.len();
        self.bytes.extend(secret);
        self.add_text(start, secret);
        if secret.contains(&b'\n') {
            for line in secret.split_inclusive(|&byte| byte == b'\n') {
                let indent = line.len() - line.trim_ascii_start().len();
                self.add_text(start + indent, line.trim_ascii());
                start += line.len();
            }
        }
    }

    /// Adds a text that `bytes` already has at `start`.
    fn add_text(&mut self, start: usize, text: &[u8]) {
        if text.len() < SHORTEST {
            return;
        }
        self.add_pieces(start..start + text.len());
        if text.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'\'') {
            return;
        }
        let mut loose = Vec::new();
        loosen(text, |bytes, _| loose.extend_from_slice(bytes));
        let loose = loose.trim_ascii();
        if loose != text && loose.len() >= SHORTEST {
            let start = self.bytes.len();
            self.bytes.extend(loose);
            self.add_pieces(start..self.bytes.len());
        }
    }

    /// The last piece overlaps the one before it, since a short one could match ordinary text.
    fn add_pieces(&mut self, range: Range<usize>) {
        let length = range.len().min(PIECE);
        let last = range.end - length;
        let starts = (range.start..last).step_by(PIECE).chain([last]);
        self.patterns.extend(starts.map(|start| start..start + length));
    }
}

/// Returns the word and the bit that stand for the start of a text, in a filter of so many words.
fn place_in_filter(text: &[u8], words: usize) -> (usize, u64) {
    let mut start = [0; 8];
    start[..SHORTEST].copy_from_slice(&text[..SHORTEST]);
    // This is Fibonacci hashing, whose high bits are the good ones.
    let hash = u64::from_le_bytes(start).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 38) as usize % words, 1 << (hash >> 32 & 63))
}
