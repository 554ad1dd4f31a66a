//! Finds the answer in a model's message: its last JSON or YAML document.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::{text, yaml};

/// The last line of every prompt. What an agent repeats up to it is not its answer.
pub const END_OF_PROMPT: &str = "(End of the assize prompt.)";

/// The first line of every prompt.
pub const START_OF_PROMPT: &str = "(Start of the assize prompt.)";

/// The top-level keys that can open a YAML answer which stands outside a fence.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "scope|issues|unreviewed|compliance|focus|dynamic|fp_eliminated|references_read|resolved|\
                findings|criteria|verdict|checklist|notes";
    Regex::new(&format!(r"^({keys}):(\s|$)")).expect("a valid pattern")
});
static CONTINUING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(\s|$|-(\s|$)|#|[\]}]|[a-z_-]+:(\s|$))").expect("a valid pattern"));
static STRAY_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(- +)?\{?(id|severity|from|unreviewed|compliance):").expect("a valid pattern")
});
static OBJECT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\s*\{|\{\s*("[\w-]+"\s*:|$)"#).expect("a valid pattern"));

enum Candidate<'a> {
    Text(&'a str),
    Broken(&'static str),
}

/// Taking the document up to such a break would drop the findings that follow it.
const INTERRUPTED: Candidate = Candidate::Broken("the answer is interrupted by a line that is not YAML");

/// The last document of `message`, which must be a map with `key`.
///
/// If that document does not parse, no earlier one stands in: it may be a draft or an example.
pub fn last(message: &str, key: &str) -> Result<Value, String> {
    let message = text::clean(message);
    let document = match json(&message) {
        Ok(document) => document,
        Err(_) => match last_candidate(after_echo(&message)?, key) {
            Some(Candidate::Text(source)) => json(source)
                .or_else(|_| yaml::parse::<Value>(source))
                .map_err(|error| format!("the answer is neither JSON nor YAML: {error}"))?,
            Some(Candidate::Broken(reason)) => return Err(reason.into()),
            None => return Err(format!("the reply holds no JSON or YAML with `{key}`")),
        },
    };
    match document.get(key) {
        Some(_) => Ok(document),
        None => Err(format!("the answer has no `{key}`")),
    }
}

/// JSON in which no list stands twice, as the later one would hide the findings of the earlier.
fn json(source: &str) -> serde_json::Result<Value> {
    #[derive(serde::Deserialize)]
    struct Once {
        #[serde(rename = "issues")]
        _issues: Option<serde::de::IgnoredAny>,
        #[serde(rename = "findings")]
        _findings: Option<serde::de::IgnoredAny>,
        #[serde(rename = "unreviewed")]
        _unread: Option<serde::de::IgnoredAny>,
    }
    serde_json::from_str::<Once>(source)?;
    serde_json::from_str(source)
}

/// What follows a repetition of the prompt. A quote of the marker inside an answer is indented
/// or in a string, so only a line of its own counts.
fn after_echo(message: &str) -> Result<&str, String> {
    if let Some((_, rest)) = message.rsplit_once(&format!("\n{END_OF_PROMPT}")) {
        return Ok(rest);
    }
    if message.trim_start().starts_with(START_OF_PROMPT) {
        return Err("the reply only repeats the prompt".into());
    }
    Ok(message)
}

fn last_candidate<'a>(mut rest: &'a str, key: &str) -> Option<Candidate<'a>> {
    let mut last = None;
    while !rest.is_empty() {
        let line = first_line(rest);
        let (candidate, used) = if let Some(fence) = Fence::opening(line) {
            fence.block(rest, key)
        } else if OPENING.is_match(line) {
            match bare_yaml(rest, key) {
                (None, used)
                    if last.is_some() && rest[..used].lines().any(|line| STRAY_FIELD.is_match(line)) =>
                {
                    (Some(INTERRUPTED), used)
                }
                found => found,
            }
        } else if let Some(found) = OBJECT.find(line.trim_end()) {
            let start = found.start() + found.as_str().find('{').unwrap_or(0);
            let (source, alone) = (bare_object(&rest[start..]), line[..start].trim().is_empty());
            let counts = alone || source.contains(key);
            (counts.then_some(Candidate::Text(source)), start + source.len())
        } else if last.is_some() && STRAY_FIELD.is_match(line) {
            (Some(INTERRUPTED), line.len())
        } else {
            (None, line.len())
        };
        last = candidate.or(last);
        rest = &rest[used..];
    }
    last
}

fn first_line(text: &str) -> &str {
    text.split_inclusive('\n').next().unwrap_or(text)
}

fn bare_yaml<'a>(rest: &'a str, key: &str) -> (Option<Candidate<'a>>, usize) {
    let lines = rest.split_inclusive('\n').take_while(|line| CONTINUING.is_match(line));
    let source = &rest[..lines.map(str::len).sum()];
    let has_key = source.lines().any(|line| line.strip_prefix(key).is_some_and(|r| r.starts_with(':')));
    (has_key.then_some(Candidate::Text(source)), source.len())
}

/// The JSON value that `rest` starts with or, where it is not JSON, all up to the next fence.
fn bare_object(rest: &str) -> &str {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => &rest[..values.byte_offset()],
        _ => rest.find("\n```").map_or(rest, |end| &rest[..end]),
    }
}

struct Fence<'a> {
    indent: usize,
    marks: &'a str,
    language: &'a str,
}

impl<'a> Fence<'a> {
    fn opening(line: &'a str) -> Option<Self> {
        let trimmed = line.trim_start();
        let mark = trimmed.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let language = trimmed.trim_start_matches(mark);
        let marks = &trimmed[..trimmed.len() - language.len()];
        let fence = Self { indent: line.len() - trimmed.len(), marks, language: language.trim() };
        (marks.len() >= 3 && !language.contains('`')).then_some(fence)
    }

    /// A fence in one of the answer's own strings is indented further, and so closes nothing.
    fn closes(&self, line: &str) -> bool {
        Fence::opening(line).is_some_and(|other| {
            other.indent <= self.indent && other.marks.starts_with(self.marks) && other.language.is_empty()
        })
    }

    fn block<'b>(&self, rest: &'b str, key: &str) -> (Option<Candidate<'b>>, usize) {
        let start = first_line(rest).len();
        let inside = rest[start..].split_inclusive('\n').take_while(|line| !self.closes(line));
        let end = start + inside.map(str::len).sum::<usize>();
        let source = &rest[start..end];
        let is_document = match self.language.to_lowercase().as_str() {
            "json" | "yaml" | "yml" | "jsonc" | "json5" => true,
            "" | "text" => source.contains(&format!("{key}:")) || source.contains(&format!("\"{key}\"")),
            _ => false,
        };
        // Cut-off YAML still parses, so only JSON may go without its closing fence.
        let whole = end < rest.len() || source.trim_start().starts_with('{');
        let candidate =
            if whole { Candidate::Text(source) } else { Candidate::Broken("the answer is cut off") };
        (is_document.then_some(candidate), end + first_line(&rest[end..]).len())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn issues(message: &str) -> Result<Value, String> {
        last(message, "issues").map(|document| document["issues"].clone())
    }

    #[test]
    fn an_answer_is_found_however_it_is_wrapped() {
        for message in [
            "{\"issues\": [1]}",
            "\u{feff}issues:\r\n  - 1\r\n",
            "---\nscope: x\nissues:\n- 1\n...\n",
            "Done.\n\nissues: [1]\n\nThat is all.",
            "Here it is: {\"issues\": [1]} and good luck",
            "Here: {\n \"issues\": [1]\n}\n",
            "{issues: [1]}",
            "Draft:\n```json\n{\"issues\": []}\n```\nFinal:\n```YAML\nissues: [1]\n```\n```python\nx = {\"issues\": 2}\n```",
            "1. Result\n   ```\n   issues: [1]\n   ```\n",
            "```json\n{\"issues\": [1]}",
            "{\"issues\": []}\n{\"issues\": [1]}\nI saw {\"a\": 1} there.",
        ] {
            assert_eq!(issues(message), Ok(json!([1])), "{message}");
        }
    }

    #[test]
    fn fences_inside_strings_do_not_end_the_answer() {
        let message = "So:\n```yaml\nissues:\n  - |\n    ```json\n    {}\n    ```\n  - two\n```\n";
        assert_eq!(issues(message), Ok(json!(["```json\n{}\n```\n", "two"])));
        assert_eq!(issues("So:\n```json\n{\"issues\": [\"```\\n```\"]}\n```"), Ok(json!(["```\n```"])));
    }

    #[test]
    fn no_earlier_document_stands_in_for_a_broken_one() {
        for tail in [
            "```json\n{\"issues\": [{\"id\": \n```",
            "```yaml\nissues:\n  - id: F1\n",
            "{\"issues\": [{\"detail\": \"a \"b\" {\"issues\": []}",
            "{\"issues\": [1], \"issues\": []}",
            "issues: []\nNotes: x\nunreviewed: [a.py]",
            "issues:\n  - summary: if x: y: z\n",
            "```json\n{\"findings\": [1]}\n```",
            "issues:\n  - id: F1\n    detail: one\nTwo\n  - id: F2\n",
        ] {
            assert!(issues(&format!("```json\n{{\"issues\": []}}\n```\n{tail}")).is_err(), "{tail}");
        }
    }

    #[test]
    fn prose_and_an_echo_are_no_answers() {
        assert!(issues("I cannot read the diff. No issues found.").is_err());
        let prompt = format!("{START_OF_PROMPT}\nissues: []\n{END_OF_PROMPT}\n");
        assert!(issues(&prompt).is_err());
        assert!(issues(&format!("{START_OF_PROMPT}\nissues: []\n")).is_err());
        assert_eq!(issues(&format!("{prompt}issues: [1]")), Ok(json!([1])));
    }
}
