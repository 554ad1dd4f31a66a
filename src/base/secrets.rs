//! Keeps the values of keys out of prompts, logs and archives.

use serde_json::Value;

/// Shorter values are placeholders such as `none`; hiding them would garble ordinary text.
const SHORTEST: usize = 8;

const SUFFIXES: [&str; 6] = ["API_KEY", "ACCESS_KEY", "_TOKEN", "_SECRET", "_PASSWORD", "_PRIVATE_KEY"];

/// A development password such as `postgres` is also a word of the code under review.
fn is_word(value: &str) -> bool {
    value.len() <= 12 && value.bytes().all(|byte| byte.is_ascii_lowercase())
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

/// The secret values that this process knows.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The values of the variables in `names` and of every variable that is named like a secret.
    pub fn from_env<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<_> = names.into_iter().collect();
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self::default().with(
            variables
                .filter(|(name, value)| {
                    names.contains(&name.as_str()) || (Self::is_secret_name(name) && !is_word(value))
                })
                .map(|(_, value)| value),
        )
    }

    pub fn is_secret_name(name: &str) -> bool {
        SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
    }

    /// Adds the secrets among these variables.
    pub fn with_variables(self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.with(
            variables.into_iter().filter(|(name, _)| Self::is_secret_name(name)).map(|(_, value)| value),
        )
    }

    pub fn with(mut self, values: impl IntoIterator<Item = String>) -> Self {
        self.0.extend(
            values
                .into_iter()
                .flat_map(|value| spellings(value.trim()))
                .filter(|value| value.len() >= SHORTEST),
        );
        // Longest first, so that a secret which contains another goes whole.
        self.0.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.0.dedup();
        self
    }

    pub fn holds(&self, value: &str) -> bool {
        self.0.iter().any(|secret| secret == value.trim())
    }

    pub fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, "[redacted]");
            }
        }
        text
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
        write!(f, "Secrets({})", self.0.len())
    }
}
