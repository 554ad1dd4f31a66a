//! Makes one answer of all that an agent said, so that no objection in it is lost.
//!
//! A reply may hold a block for each file, a draft and its correction, or a remark after the answer. Code
//! cannot tell a second thought from a second file, so it keeps every finding and lets the auditor judge.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::answer::{first, items, string};
use super::document::{self, Piece};
use super::wording::{is_placeholder, words};
use crate::base::text::pattern;

/// Stands between two messages of one agent.
const END_OF_MESSAGE: &str = "\n(End of a message.)\n";

/// The lists that are part of an answer even in a block of their own.
const LISTS: [&str; 6] = ["issues", "findings", "unreviewed", "compliance", "criteria", "checklist"];
/// From the mildest to the gravest.
const VERDICTS: [&str; 3] = ["approve", "reject", "escalate"];

static CRITICAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i-u)severity["'*]*\s*:[\s"'*]*(c|crit|critical|fatal|blocker|blocking)\b"#)
});
static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i-u)\b(location|issues|findings)["'*]*\s*:"#));
static QUOTED_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i-u)"(issues|findings|verdict|checklist|criteria)"\s*:"#));
static UNREAD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?im-u)^[ *-]*unreviewed[ *]*:[ *`\[]*[\w./-]*\w[./]\w[\w./-]+"));
static INABILITY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)(cannot|can't|could not|couldn't|unable to) (read|access|see|open|review|finish|complete)",
    )
});
/// Beside an answer, only words that can mean nothing else count. "I cannot see any fault" is no admission.
static ADMISSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\bI (cannot|can't|could not|couldn't|(was|am) unable to) (read|access|see|open|review) (the|this) (diff|change|changes|changed files?|artifacts?)\s*([.,;:]|$)",
    )
});

/// What is asked of an agent.
#[derive(Debug, Clone, Copy)]
pub struct Form {
    /// The key that every answer has.
    pub key: &'static str,
    /// It reads the work first hand, so what it says outside its answer may be an objection too.
    pub first_hand: bool,
}

pub struct Reading {
    pub answer: Value,
    /// Why the answer may not be all that the agent had to say.
    pub doubt: Option<String>,
}

/// An agent's messages as one reply, oldest first.
pub fn join<'a>(messages: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(messages).join(END_OF_MESSAGE)
}

pub fn last_message(reply: &str) -> &str {
    reply.rsplit(END_OF_MESSAGE).next().unwrap_or(reply)
}

/// Whether `text` gives something the gravest severity, even where it does not parse.
pub fn names_critical(text: &str) -> bool {
    CRITICAL.is_match(text)
}

/// Whether `text` says in prose that something could not be done.
pub fn tells_inability(text: &str) -> bool {
    INABILITY.is_match(text)
}

/// The answer in `reply`, if there is no doubt that it is whole.
pub fn whole(reply: &str, form: Form) -> Result<Value, String> {
    let Reading { answer, doubt } = read(reply, form)?;
    doubt.map_or(Ok(answer), Err)
}

/// Unites the documents of `reply`. At least one has to be an answer by itself.
pub fn read(reply: &str, form: Form) -> Result<Reading, String> {
    let mut union = Union::new(form);
    let mut prose = String::new();
    for message in crate::base::text::clean(reply).split(END_OF_MESSAGE) {
        let pieces = document::pieces(message, form.key);
        if pieces.iter().all(|piece| matches!(piece, Piece::Prose(_))) && tells_inability(message) {
            union.open = Some("it ends by saying that it could not do the work".into());
        }
        for piece in pieces {
            match piece {
                Piece::Prose(text) => prose += text,
                Piece::Document(values, source) => {
                    if !union.take(values, source) {
                        prose += source;
                    }
                }
                Piece::Broken(reason, source) => union.distrust(reason, source),
                Piece::Interruption(reason) => drop(union.lost.get_or_insert(reason.into())),
            }
        }
    }
    let Union { answer, answered, objected, lost, open, stranger, .. } = union;
    let key = form.key;
    let doubt = lost.or(open).or((stranger && !objected).then(|| format!("the answer has no `{key}`")));
    if !answered {
        return Err(doubt.unwrap_or_else(|| format!("the reply holds no JSON or YAML with `{key}`")));
    }
    let answer = Value::Object(answer);
    let doubt = doubt.or_else(|| form.first_hand.then(|| contradiction(&prose, &answer)).flatten());
    Ok(Reading { answer, doubt })
}

/// What the text around an answer holds against it.
fn contradiction(prose: &str, answer: &Value) -> Option<String> {
    let is_left_out = (QUOTED_KEY.is_match(prose) && document::may_object(prose))
        || (names_critical(prose) && PLACE.is_match(prose) && !names_critical(&answer.to_string()));
    if is_left_out {
        return Some("a finding stands outside the answer; put every finding into one JSON object".into());
    }
    let admitted = ADMISSION
        .find(prose)
        .or_else(|| UNREAD.find(prose))
        .filter(|_| items(&answer["unreviewed"]).is_empty())?;
    Some(format!("it says \"{}\", and lists nothing under `unreviewed`", admitted.as_str()))
}

struct Union {
    form: Form,
    answer: Map<String, Value>,
    /// The entries of earlier documents, by the name of their list.
    entries: HashMap<String, HashSet<String>>,
    /// The rank of the verdict in `answer`.
    gravest: Option<usize>,
    answered: bool,
    objected: bool,
    /// Why an objection may be lost.
    lost: Option<String>,
    /// What is wrong with the text since the last answer. A later answer makes that text a draft.
    open: Option<String>,
    /// A document that is no answer came after the last one.
    stranger: bool,
}

impl Union {
    fn new(form: Form) -> Self {
        let (answer, entries, gravest, lost, open) = Default::default();
        Self { form, answer, entries, gravest, answered: false, objected: false, lost, open, stranger: false }
    }

    fn distrust(&mut self, reason: String, source: &str) {
        if document::may_object(source) {
            self.lost.get_or_insert(reason);
        } else {
            self.open = Some(reason);
        }
    }

    /// Takes the documents of one block, and says whether any is part of the answer.
    fn take(&mut self, documents: Vec<Value>, source: &str) -> bool {
        let key = self.form.key;
        let (mut fault, mut is_part) = (None, false);
        for document in documents.into_iter().map(with_lower_keys) {
            let fault_of_own = document.get(key).map(|own| self.fault_of(own));
            match fault_of_own {
                Some(Some(reason)) => fault = Some(reason),
                Some(None) => {
                    (self.answered, self.open, self.stranger, is_part) = (true, None, false, true);
                    let fields = document.as_object().into_iter().flatten();
                    let others =
                        fields.filter(|(name, value)| value.is_array() && !LISTS.contains(&name.as_str()));
                    let others = others.map(|(_, list)| list.clone()).collect();
                    self.add(document);
                    // A list under a name of the model's own may hold findings too.
                    self.harvest(Value::Array(others));
                }
                None if self.harvest(document) => is_part = true,
                None => self.stranger = true,
            }
        }
        self.objected |= is_part && document::may_object(source);
        fault.into_iter().for_each(|reason| self.distrust(reason, source));
        is_part
    }

    /// Why a document with this under its key is no answer.
    fn fault_of(&self, own: &Value) -> Option<String> {
        let key = self.form.key;
        match own {
            _ if key == "verdict" => {
                rank(own).is_none().then(|| "`verdict` is not approve, reject or escalate".into())
            }
            Value::Array(items) => {
                items.iter().find_map(copied_field).map(|field| format!("it repeats the example's `{field}`"))
            }
            // A bare `issues:` may be an answer that was cut off.
            _ => Some(format!("`{key}` is not a list; write [] for none")),
        }
    }

    /// Takes the findings and lists out of a document that is no answer, and says whether it had any.
    fn harvest(&mut self, value: Value) -> bool {
        let has_list = LISTS.iter().any(|list| match &value[list] {
            Value::Array(entries) => *list == "unreviewed" || entries.iter().any(Value::is_object),
            Value::String(_) => *list == "unreviewed",
            _ => false,
        });
        let is_finding = self.form.first_hand
            && self.form.key != "verdict"
            && value["severity"].is_string()
            && !first(&value, &["summary", "title", "description", "detail"]).is_empty();
        let inner: Vec<_> = match value {
            _ if is_finding => {
                self.add(json!({self.form.key: [value]}));
                return true;
            }
            Value::Object(mut fields) if has_list => {
                fields.retain(|name, _| LISTS.contains(&name.as_str()));
                self.add(Value::Object(fields));
                return true;
            }
            Value::Object(fields) => fields.into_values().collect(),
            Value::Array(items) => items,
            _ => Vec::new(),
        };
        inner.into_iter().map(|inner| self.harvest(with_lower_keys(inner))).filter(|had| *had).count() > 0
    }

    /// Lists grow by the entries that are new, the gravest verdict stands, and of other fields the last.
    fn add(&mut self, document: Value) {
        let Value::Object(fields) = document else { return };
        for (name, value) in fields {
            if name == "verdict" {
                if rank(&value) < self.gravest {
                    continue;
                }
                self.gravest = rank(&value);
            }
            let tags: Vec<_> = items(&value).iter().map(Value::to_string).collect();
            let earlier = self.entries.entry(name.clone()).or_default();
            match self.answer.get_mut(&name) {
                Some(known) if known.is_array() || value.is_array() || LISTS.contains(&name.as_str()) => {
                    let new = items(&value).iter().zip(&tags).filter(|(_, tag)| !earlier.contains(*tag));
                    append(known, new.map(|(entry, _)| entry.clone()));
                }
                _ => drop(self.answer.insert(name, value)),
            }
            earlier.extend(tags);
        }
    }
}

/// The field in which a finding only copies the example. A server that enforces a schema makes such a finding valid, with
/// a severity and a score that mean nothing.
fn copied_field(finding: &Value) -> Option<&'static str> {
    // No severity starts so, whichever prompt the example is from. A real location or summary may.
    if string(&finding["severity"]).starts_with('<') {
        return Some("severity");
    }
    ["location", "summary", "title"].into_iter().find(|field| is_placeholder(&string(&finding[field])))
}

fn rank(verdict: &Value) -> Option<usize> {
    VERDICTS.iter().position(|known| *known == words(&string(verdict)))
}

/// A lone value counts as a list of one.
fn append(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    if !list.is_array() {
        *list = items(list).into();
    }
    if let Value::Array(entries) = list {
        entries.extend(more);
    }
}

fn with_lower_keys(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let mut lower = Map::new();
    for (name, value) in fields {
        let name = name.to_lowercase();
        match lower.get_mut(&name) {
            Some(known) => append(known, items(&value).to_vec()),
            None => drop(lower.insert(name, value)),
        }
    }
    Value::Object(lower)
}

#[cfg(test)]
mod tests;
