//! Says when a map is worth a pass that drops its unused entries. A pass after each deletion would
//! make deleting all of them take quadratic time.

#[derive(Default)]
pub struct Sweep {
    /// So many entries have been deleted since the last pass.
    deleted: usize,
}

impl Sweep {
    /// Counts a deletion, and returns whether a pass over a map of this length is due.
    pub fn is_due_after_deletion(&mut self, length: usize) -> bool {
        self.deleted += 1;
        let is_due = self.deleted > length / 8;
        if is_due {
            self.deleted = 0;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deleting_everything_takes_linear_time_and_ends_with_a_pass() {
        let (mut sweep, mut length, mut visited) = (Sweep::default(), 10_000, 0);
        for left in (0..length).rev() {
            if sweep.is_due_after_deletion(length) {
                visited += length;
                length = left;
            }
        }
        assert_eq!(length, 0);
        assert!(visited <= 80_000, "{visited}");
    }
}
