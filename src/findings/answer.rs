//! The answers of the briefer, the inspectors and the auditor, read as leniently as is safe.

use std::collections::HashSet;

use serde_json::Value;

use super::{Class, Finding, Severity};
use crate::base::text;

/// A field as text, whatever type the model gave it.
pub fn string(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim_end().trim_start_matches('\n').to_owned(),
        Value::Array(items) => items.iter().map(string).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

/// A field as a list of texts; a lone value is a list of one.
pub fn strings(value: &Value) -> Vec<String> {
    items(value).iter().map(string).filter(|text| !text.is_empty()).collect()
}

/// A field as a list; a lone value is a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        other => std::slice::from_ref(other),
    }
}

/// A list that must be there: a bare `issues:` may be an answer that was cut off.
pub fn list<'a>(document: &'a Value, key: &str) -> Result<&'a [Value], String> {
    document[key].as_array().map(Vec::as_slice).ok_or(format!("`{key}` is not a list; write [] for none"))
}

/// The first of several spellings of a field that holds text.
pub fn first(item: &Value, keys: &[&str]) -> String {
    keys.iter().map(|key| string(&item[key])).find(|text| !text.is_empty()).unwrap_or_default()
}

#[derive(Debug, Clone, Default)]
pub struct Briefing {
    pub focus: Vec<String>,
    pub dynamic: Vec<Dynamic>,
}

/// An inspector that the briefer asks for.
#[derive(Debug, Clone, PartialEq)]
pub struct Dynamic {
    /// Safe in a file name.
    pub slug: String,
    pub description: String,
    pub prompt: String,
    pub files: Vec<String>,
}

impl Briefing {
    pub fn read(document: &Value) -> Result<Self, String> {
        let dynamic = |item: &Value| match first(item, &["prompt", "description"]) {
            prompt if prompt.is_empty() => Err("a dynamic inspector has no `prompt`".to_owned()),
            prompt => Ok(Dynamic {
                slug: slug(&string(&item["slug"])),
                description: text::head(&text::one_line(&first(item, &["description", "prompt"])), 300),
                prompt,
                files: strings(&item["files"]),
            }),
        };
        Ok(Self {
            focus: strings(&document["focus"]),
            dynamic: list(document, "dynamic")?.iter().map(dynamic).collect::<Result<_, _>>()?,
        })
    }
}

fn slug(wanted: &str) -> String {
    let lower = wanted.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-");
    slug.truncate(40);
    if slug.is_empty() { "focus".into() } else { slug.trim_end_matches('-').into() }
}

#[derive(Debug, Clone, Default)]
pub struct Inspection {
    /// Their ids are unique.
    pub issues: Vec<Finding>,
    /// One finding for each compliance row that the inspector could not settle.
    pub uncertain: Vec<Finding>,
    pub unreviewed: Vec<String>,
}

impl Inspection {
    /// One finding that cannot be read fails the whole answer, so that none is dropped.
    pub fn read(document: &Value) -> Result<Self, String> {
        let numbered = list(document, "issues")?.iter().enumerate();
        let mut issues = numbered
            .map(|(n, item)| finding(item).map_err(|cause| format!("finding {}: {cause}", n + 1)))
            .collect::<Result<Vec<_>, _>>()?;
        let is_uncertain = |row: &&Value| string(&row["status"]).eq_ignore_ascii_case("uncertain");
        let rows = items(&document["compliance"]).iter().filter(is_uncertain);
        let uncertain: Vec<_> = rows.enumerate().map(|(n, row)| uncertain(n + 1, row)).collect();
        make_ids_unique(&mut issues, &uncertain);
        Ok(Self { issues, uncertain, unreviewed: strings(&document["unreviewed"]) })
    }
}

fn finding(item: &Value) -> Result<Finding, String> {
    let summary = first(item, &["summary", "title", "description", "detail"]);
    if summary.is_empty() {
        return Err("it has no `summary`".into());
    }
    let location = match (first(item, &["location", "file", "path"]), string(&item["line"])) {
        (path, line) if !line.is_empty() && !path.contains(':') => format!("{path}:{line}"),
        (location, _) => location,
    };
    Ok(Finding {
        id: string(&item["id"]),
        severity: string(&item["severity"]).parse()?,
        category: text::one_line(&string(&item["category"])),
        location: text::one_line(&location),
        summary: text::one_line(&summary),
        detail: first(item, &["detail", "description"]),
        impact: string(&item["impact"]),
        recommendation: string(&item["recommendation"]),
        evidence: string(&item["evidence"]),
    })
}

fn uncertain(number: usize, row: &Value) -> Finding {
    let target = text::one_line(&string(&row["target"]));
    Finding {
        id: format!("U{number}"),
        severity: Severity::M,
        category: "compliance".into(),
        summary: format!("Compliance could not be confirmed: {target}"),
        location: target,
        detail: first(row, &["citation", "note", "notes"]),
        impact: "The change may rely on behaviour that its specification does not promise.".into(),
        recommendation: "Check it against the specification.".into(),
        evidence: String::new(),
    }
}

fn make_ids_unique(issues: &mut [Finding], reserved: &[Finding]) {
    let is_plain = |id: &str| {
        (1..=32).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let mut taken: HashSet<_> = reserved.iter().map(|finding| finding.id.to_lowercase()).collect();
    let unnamed: Vec<_> =
        issues.iter_mut().filter(|f| !(is_plain(&f.id) && taken.insert(f.id.to_lowercase()))).collect();
    let free = (1..).filter(|n| !taken.contains(&format!("f{n}")));
    for (finding, number) in unnamed.into_iter().zip(free) {
        finding.id = format!("F{number}");
    }
}

/// The auditor's judgement, by reference to findings.
#[derive(Debug, Clone, Default)]
pub struct Audit {
    pub issues: Vec<Merge>,
    pub eliminated: Vec<Elimination>,
    pub resolved: Vec<Claim>,
    pub references_read: Vec<String>,
    pub notes: String,
    pub unreviewed: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Merge {
    pub from: Vec<String>,
    pub severity: Option<Severity>,
    pub class: Class,
    pub reference: String,
    pub options: Vec<String>,
    /// The whole entry, for the text fields that it rewords.
    pub wording: Value,
}

#[derive(Debug, Clone)]
pub struct Elimination {
    pub from: Vec<String>,
    pub reason: String,
    pub reference: String,
}

/// The auditor's claim that a tracked item is settled.
#[derive(Debug, Clone)]
pub struct Claim {
    /// Such as `B3/A2`.
    pub item: String,
    pub location: String,
    pub evidence: String,
    pub resolution: String,
}

impl Audit {
    pub fn read(document: &Value) -> Result<Self, String> {
        let merge = |item: &Value| {
            let severity = Some(string(&item["severity"])).filter(|text| !text.is_empty());
            let automatic = string(&item["classification"]).eq_ignore_ascii_case("a");
            Ok(Merge {
                from: strings(&item["from"]),
                severity: severity.map(|text| text.parse()).transpose()?,
                class: if automatic { Class::A } else { Class::B },
                reference: string(&item["ref"]),
                options: strings(&item["options"]),
                wording: item.clone(),
            })
        };
        let elimination = |item: &Value| Elimination {
            from: strings(&item["from"]),
            reason: string(&item["reason"]),
            reference: string(&item["ref"]),
        };
        let claim = |item: &Value| Claim {
            item: string(&item["item"]),
            location: string(&item["location"]),
            evidence: string(&item["evidence"]),
            resolution: string(&item["resolution"]),
        };
        Ok(Self {
            issues: list(document, "issues")?.iter().map(merge).collect::<Result<_, String>>()?,
            eliminated: items(&document["fp_eliminated"]).iter().map(elimination).collect(),
            resolved: items(&document["resolved"]).iter().map(claim).collect(),
            references_read: strings(&document["references_read"]),
            notes: string(&document["notes"]),
            unreviewed: strings(&document["unreviewed"]),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn severities_and_ids_are_understood() {
        let document = json!({"issues": [
            {"id": "F2", "severity": "high", "summary": "a"}, {"id": "F2", "severity": "Critical", "summary": "b"},
            {"severity": "h", "description": "c"}, {"id": "U1", "severity": " low ", "summary": "d"}],
            "compliance": [{"target": "x", "status": "OK"}, {"target": "y", "status": "uncertain"}]});
        let read = Inspection::read(&document).unwrap();
        let seen: Vec<_> =
            read.issues.iter().chain(&read.uncertain).map(|f| format!("{} {}", f.id, f.severity)).collect();
        assert_eq!(seen, ["F2 H", "F1 C", "F3 H", "F4 L", "U1 M"]);
        assert_eq!((&*read.issues[2].summary, &*read.issues[2].detail), ("c", "c"));
    }

    #[test]
    fn one_unreadable_finding_fails_the_answer() {
        for issues in
            [json!(null), json!("none"), json!(["text"]), json!([{"severity": "?", "summary": "a"}])]
        {
            assert!(Inspection::read(&json!({"issues": issues})).is_err(), "{issues}");
        }
    }

    #[test]
    fn slugs_are_safe() {
        assert_eq!(slug("../../x"), "x");
        assert_eq!(slug("Retry Bounds; #(id)"), "retry-bounds-id");
        assert_eq!(slug("日本語"), "focus");
        assert_eq!(slug(&"a".repeat(500)).len(), 40);
    }
}
