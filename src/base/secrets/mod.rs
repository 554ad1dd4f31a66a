//! Keeps the values of keys out of prompts, logs and archives.

mod signs;

use std::collections::BTreeSet;

use serde_json::Value;

use signs::{is_path, is_word, secret_parts};
pub use signs::{is_secret_name, is_sensitive, shaped_secrets};

/// Shorter values are placeholders such as `none`; hiding them would garble ordinary text.
const SHORTEST: usize = 8;
const SHORTEST_WEAK: usize = 4;
const MARK: &str = "[redacted]";

/// Whether a value may well stand in ordinary text.
pub fn is_weak(value: &str) -> bool {
    value.len() < SHORTEST || is_word(value)
}

/// The forms in which a secret turns up: whole, line by line as a diff or a tool shows it, and quoted as in JSON or YAML.
fn spellings(secret: &str) -> Vec<String> {
    let unfolded = secret.replace("\\n", "\n");
    // The armour of a PEM block is no secret, and tells a reviewer that a key stands there.
    let lines = unfolded.lines().map(str::trim).filter(|line| !line.starts_with("-----") && !is_word(line));
    let escaped = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    [secret]
        .into_iter()
        .chain(lines)
        .flat_map(|text| [text.to_owned(), escaped(text), text.replace('\'', "''")])
        .collect()
}

/// The secrets that this process knows.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The variables of which the settings say that they hold one.
    names: BTreeSet<String>,
    values: BTreeSet<String>,
    /// Those that are short or a plain word, and may stand in the code by chance. Only logs hide them.
    weak: BTreeSet<String>,
    /// Longest first, so that a secret which contains another goes whole.
    spellings: Vec<String>,
}

impl Secrets {
    /// The values of the variables in `keys`, and every secret in the environment that its name or shape gives away.
    pub fn from_env<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        let names: BTreeSet<_> = keys.into_iter().map(String::from).collect();
        let values: Vec<_> = names.iter().filter_map(|name| std::env::var(name).ok()).collect();
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self { names, ..Self::default() }.with(values).with_variables(variables)
    }

    /// Adds the variables that a `pass_env` names. Unlike a key, one may hold a path or a plain word.
    pub fn with_passed<'a>(mut self, names: impl IntoIterator<Item = &'a String>) -> Self {
        let names: Vec<_> = names.into_iter().filter(|name| *name != "PATH").cloned().collect();
        let values: Vec<_> = names.iter().filter_map(|name| std::env::var(name).ok()).collect();
        self.names.extend(names);
        self.with_found(values.into_iter().filter(|value| !is_path(value)))
    }

    /// Adds the secrets among these variables.
    pub fn with_variables(self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let parts = |(name, value): (String, String)| {
            secret_parts(&name, value.trim()).into_iter().map(String::from).collect::<Vec<_>>()
        };
        self.with_found(variables.into_iter().flat_map(parts))
    }

    /// Adds values that may be weak, as a development password is.
    pub fn with_found(mut self, values: impl IntoIterator<Item = String>) -> Self {
        let (weak, strong): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| is_weak(value));
        self.weak.extend(weak.into_iter().filter(|value| value.len() >= SHORTEST_WEAK));
        self.with(strong)
    }

    pub fn with(mut self, values: impl IntoIterator<Item = String>) -> Self {
        for value in values.into_iter().filter(|value| value.trim().len() >= SHORTEST) {
            self.spellings.extend(spellings(value.trim()).into_iter().filter(|text| text.len() >= SHORTEST));
            self.values.insert(value.trim().to_owned());
        }
        self.spellings.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.spellings.dedup();
        self
    }

    /// What another process of ours needs to redact the same. It is handed over in memory, and never stored.
    pub fn values(&self) -> impl Iterator<Item = String> {
        self.values.iter().chain(&self.weak).cloned()
    }

    pub fn holds(&self, value: &str) -> bool {
        self.values.contains(value.trim())
    }

    /// Whether a variable is one of these secrets or has one inside. A path has one only by chance.
    pub fn covers(&self, name: &str, value: &str) -> bool {
        let is_copy =
            |secret: &String| value == secret || (!value.starts_with('/') && value.contains(secret));
        self.names.contains(name) || self.values.iter().any(is_copy)
    }

    pub fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.spellings {
            if text.contains(secret) {
                text = text.replace(secret, MARK);
            }
        }
        text
    }

    /// For what a program printed, which no model has to quote and no patch has to match.
    pub fn redact_log(&self, text: &str) -> String {
        self.weak.iter().fold(self.redact(text), |text, secret| {
            let (mut hidden, mut done) = (String::new(), 0);
            for (at, _) in text.match_indices(secret) {
                let end = at + secret.len();
                if !text[..at].ends_with(char::is_alphanumeric)
                    && !text[end..].starts_with(char::is_alphanumeric)
                {
                    hidden.extend([&text[done..at], MARK]);
                    done = end;
                }
            }
            hidden + &text[done..]
        })
    }

    /// Redacts each text of a parsed document, however the document had quoted it.
    pub fn redact_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_within(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.redact_within(item)),
            _ => {}
        }
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secrets({})", self.values.len())
    }
}
