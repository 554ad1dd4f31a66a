//! Helpers for text that came from users, repositories or models.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

/// Text without a byte order mark and with LF line ends.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Text that cannot steer a terminal: control and direction characters are shown as escapes.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let directional = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\n' && c != '\t') || directional {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Text on one line, with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// At most the first `bytes` of `text`, with an ellipsis where it was cut.
pub fn head(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)])
}

/// At most the last `bytes` of `text`, with an ellipsis where it was cut.
pub fn tail(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("…{}", &text[text.ceil_char_boundary(text.len() - bytes)..])
}

/// A Markdown code block whose fence is longer than any run of backticks in `text`.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// An estimate of the tokens in `text`. It errs high: code averages three to four bytes a token.
pub fn tokens(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

pub const BYTES_PER_TOKEN: u64 = 3;

/// The known name that is most like `name`.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    known.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(&name, &candidate.to_lowercase()))
}

/// `1 file`, `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The name that a unit variant has in JSON, such as `NO-GO`.
pub fn name_of(value: &impl serde::Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// The index, depth and title of each Markdown heading among `lines`, but for those in code blocks.
pub fn headings<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<(usize, usize, &'a str)> {
    let mut in_code = false;
    let heading = |(index, line): (usize, &'a str)| {
        in_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        let title = line.trim_start_matches('#');
        let depth = line.len() - title.len();
        (!in_code && depth > 0 && title.starts_with(' ')).then(|| (index, depth, title.trim()))
    };
    lines.into_iter().enumerate().filter_map(heading).collect()
}

/// A path as a part of a URI.
pub fn uri_path(path: &str) -> String {
    const ESCAPED: AsciiSet =
        NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    percent_encoding::utf8_percent_encode(path, &ESCAPED).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_not_sent() {
        assert_eq!(inert("a\x1b[2J\rb\r\n\u{202e}"), "a\\u{1b}[2J\\u{d}b\n\\u{202e}");
    }

    #[test]
    fn a_fence_outgrows_its_content() {
        assert_eq!(fenced("", "a ```` b"), "`````\na ```` b\n`````");
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("ééé", 3), "é…");
        assert_eq!(tail("ééé", 3), "…é");
    }
}
