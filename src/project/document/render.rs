//! New lines for a document, in its own indentation.
//!
//! Text is always in double quotes, as sync-sdd writes it, so no reader takes it for a date, a
//! number or a boolean.

use serde_json::Value;

/// Words that a YAML 1.1 reader does not take as text.
const RESERVED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

#[derive(Debug, Clone, Copy)]
pub struct Style {
    /// How far a map is indented below its key.
    pub map_indent: usize,
    /// How far a list's dashes are indented below its key.
    pub list_indent: usize,
}

impl Style {
    /// Whole lines that start at `column`.
    pub fn block(self, value: &Value, column: usize) -> String {
        let margin = " ".repeat(column);
        match value {
            Value::Array(items) if is_block(value) => {
                let item = |item| format!("{margin}- {}", self.block(item, column + 2).trim_start());
                items.iter().map(item).collect()
            }
            Value::Object(map) if is_block(value) => {
                let pair = |(key, value): (&String, &Value)| match is_block(value) {
                    true => format!("{margin}{}:\n{}", word(key), self.below(value, column)),
                    false => format!("{margin}{}: {}\n", word(key), flow(value)),
                };
                map.iter().map(pair).collect()
            }
            _ => format!("{margin}{}\n", flow(value)),
        }
    }

    /// The lines of a collection under a key that starts at `column`.
    pub fn below(self, value: &Value, column: usize) -> String {
        self.block(value, column + if value.is_array() { self.list_indent } else { self.map_indent })
    }
}

/// Whether the value takes lines of its own.
pub fn is_block(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        _ => false,
    }
}

/// The value on one line.
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => {
            let pairs: Vec<_> =
                map.iter().map(|(key, value)| format!("{}: {}", word(key), flow(value))).collect();
            format!("{{{}}}", pairs.join(", "))
        }
        other => other.to_string(),
    }
}

/// Text without quotes where that is safe.
pub fn word(text: &str) -> String {
    let bare = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        && !RESERVED.iter().any(|reserved| text.eq_ignore_ascii_case(reserved));
    if bare { text.to_owned() } else { quoted(text) }
}

/// A JSON string is a YAML string once the characters that YAML forbids or folds are escaped too.
fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    Value::from(text).to_string().chars().map(escape).collect()
}
