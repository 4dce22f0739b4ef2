//! Shortens what goes into a table.

/// The most characters of a message that a table shows.
const LONGEST_MESSAGE: usize = 160;

pub fn truncate(message: String) -> String {
    if message.chars().count() <= LONGEST_MESSAGE {
        return message;
    }
    message.chars().take(LONGEST_MESSAGE - 3).chain("...".chars()).collect()
}

/// Cuts the hashes of revisions to eight digits, as `flux get` does.
pub fn shorten_hashes(text: &str) -> String {
    let parts = text.split(':').enumerate().map(|(index, part)| {
        let digits = part.bytes().take_while(u8::is_ascii_hexdigit).count();
        if index > 0 && digits >= 40 {
            format!("{}{}", &part[..8], &part[digits..])
        } else {
            part.to_owned()
        }
    });
    parts.collect::<Vec<_>>().join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_hash_after_a_colon_is_shortened() {
        let hash = "0123456789".repeat(4);
        let cases = [
            (format!("main@sha1:{hash}"), "main@sha1:01234567"),
            (format!("from sha1:{hash} to sha1:{hash}."), "from sha1:01234567 to sha1:01234567."),
            (hash.clone(), &hash),
            ("sha1:0123456789".to_owned(), "sha1:0123456789"),
        ];
        for (text, expected) in cases {
            assert_eq!(shorten_hashes(&text), expected);
        }
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(truncate("é".repeat(160)), "é".repeat(160));
        assert_eq!(truncate("é".repeat(161)), "é".repeat(157) + "...");
    }
}
