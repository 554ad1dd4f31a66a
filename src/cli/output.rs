//! Writes results to stdout, and all else to stderr.

use std::io::Write;

use anyhow::{Context, Result};

use crate::base::text;

/// Prints a result. A reader that has left, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

/// [`print`], but no line at all for no text: an editor would list an empty one.
pub fn print_lines(text: &str) -> Result<()> {
    if text.is_empty() { Ok(()) } else { print(text) }
}

/// Prints `value` as JSON, or else the text that `human` makes.
pub fn print_either<T: serde::Serialize>(
    json: bool,
    value: &T,
    human: impl FnOnce(&T) -> String,
) -> Result<()> {
    print(&if json { serde_json::to_string_pretty(value)? } else { human(value) })
}

/// Tells people something that is no part of the result.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Rows in columns that are as wide as their widest cell.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<_>> =
        rows.into_iter().map(|row| row.iter().map(|cell| text::plain_line(cell)).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| console::measure_text_width(cell)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| console::pad_str(cell, width + 2, console::Alignment::Left, None));
        format!("{}\n", String::from_iter(cells).trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn warn(warning: &str) {
    say(&text::escape_controls(&format!("warning: {warning}")));
}
