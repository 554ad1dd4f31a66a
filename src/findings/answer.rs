//! The answers of the briefer, the inspectors and the auditor, read as leniently as is safe.

use std::collections::HashSet;

use serde_json::Value;

use super::wording::is_filler;
use super::{Class, Finding, HIGHEST_SCORE, Severity};
use crate::base::text;

const MOST_LOCATIONS: usize = 50;
const LONGEST_DESCRIPTION_BYTES: usize = 300;
const LONGEST_SLUG_BYTES: usize = 40;
const LONGEST_ID_BYTES: usize = 32;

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

/// The findings in the [`list`] under `key`, followed by those that a model filed under `wrong_key`.
pub fn with_misfiled<'a>(document: &'a Value, key: &str, wrong_key: &str) -> Result<Vec<&'a Value>, String> {
    let misfiled = items(&document[wrong_key]).iter().filter(|item| item.get("severity").is_some());
    Ok(list(document, key)?.iter().chain(misfiled).collect())
}

/// The first of several spellings of a field that holds text.
pub fn first(item: &Value, keys: &[&str]) -> String {
    keys.iter().map(|key| string(&item[key])).find(|text| !text.is_empty()).unwrap_or_default()
}

/// An entry's score. One that is off the scale counts as none, so that it folds nothing.
pub fn score(item: &Value) -> Option<u8> {
    let number =
        string(&item["score"]).trim().trim_end_matches("/100").trim_end_matches('%').parse::<f64>().ok()?;
    // A fraction is a score from 0 to 1.
    let number = if number.fract() != 0.0 && number < 1.0 { number * 100.0 } else { number };
    (0.0..=f64::from(HIGHEST_SCORE)).contains(&number).then(|| number.round() as u8)
}

/// An entry's `locations`, each on one line.
pub fn locations(item: &Value) -> Vec<String> {
    strings(&item["locations"]).iter().take(MOST_LOCATIONS).map(|place| text::one_line(place)).collect()
}

fn class(item: &Value) -> Class {
    if string(&item["classification"]).eq_ignore_ascii_case("a") { Class::A } else { Class::B }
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
                description: text::head(
                    &text::one_line(&first(item, &["description", "prompt"])),
                    LONGEST_DESCRIPTION_BYTES,
                ),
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
    slug.truncate(LONGEST_SLUG_BYTES);
    if slug.is_empty() { "focus".into() } else { slug.trim_end_matches('-').into() }
}

#[derive(Debug, Clone, Default)]
pub struct Inspection {
    /// Their ids are unique.
    pub issues: Vec<Finding>,
    /// The class that the inspector gave each of them, which counts where no auditor does.
    pub classes: Vec<Class>,
    /// One finding for each compliance row that the inspector could not settle.
    pub uncertain: Vec<Finding>,
    pub unreviewed: Vec<String>,
    /// Why a part of the reply could not be read, where the rest was kept for its critical finding.
    pub doubt: Option<String>,
}

/// The key under which an inspector's answer is stored with its [`Inspection::doubt`].
pub const DOUBT: &str = "unreadable";

/// What an agent says that it did not read.
pub fn unreviewed(document: &Value) -> Vec<String> {
    let mut named = strings(&document["unreviewed"]);
    named.retain(|name| !["none", "n/a"].contains(&name.trim().to_lowercase().as_str()));
    named
}

impl Inspection {
    /// No finding is dropped. One that cannot be read is kept as well as can be, or fails the whole answer.
    pub fn read(document: &Value) -> Result<Self, String> {
        let all = with_misfiled(document, "issues", "findings")?;
        // A second try might lose the findings that can be read, so bad severities fail an answer only if all are bad.
        if let Some(item) = all.first().filter(|_| all.iter().all(|item| severity(item).is_none())) {
            return Err(format!(
                "finding 1: severity {:?} is not one of C, H, M, L",
                string(&item["severity"])
            ));
        }
        let classes = all.iter().map(|item| class(item)).collect();
        let numbered = (1..).zip(all);
        let mut issues = numbered
            .map(|(n, item)| finding(item).ok_or_else(|| format!("finding {n}: it has no `summary`")))
            .collect::<Result<Vec<_>, _>>()?;
        let is_uncertain = |row: &&Value| string(&row["status"]).eq_ignore_ascii_case("uncertain");
        let rows = items(&document["compliance"]).iter().filter(is_uncertain);
        let uncertain: Vec<_> = rows.enumerate().map(|(n, row)| uncertain(n + 1, row)).collect();
        make_ids_unique(&mut issues, &uncertain);
        let doubt = document[DOUBT].as_str().map(String::from);
        Ok(Self { issues, classes, uncertain, unreviewed: unreviewed(document), doubt })
    }

    /// Takes the entries that say nothing out of an answer, whose other findings are to stand.
    pub fn drop_unreadable(document: &mut Value) {
        for key in ["issues", "findings"] {
            match document.get_mut(key) {
                Some(Value::Array(items)) => items.retain(|item| finding(item).is_some()),
                Some(lone) if finding(lone).is_none() => *lone = Value::Null,
                _ => {}
            }
        }
    }
}

fn severity(item: &Value) -> Option<Severity> {
    Severity::meant(&string(&item["severity"]))
}

/// A severity that is not on the scale may mean the worst, so it counts as that until the auditor has judged.
fn finding(item: &Value) -> Option<Finding> {
    let summary = match item {
        Value::String(text) => text.clone(),
        _ => {
            first(item, &["summary", "title", "description", "detail", "message", "impact", "recommendation"])
        }
    };
    if summary.trim().is_empty() {
        return None;
    }
    let mut detail = first(item, &["detail", "description"]);
    if severity(item).is_none() {
        let given = text::head(&string(&item["severity"]), 40);
        let note = format!("Its severity, {given:?}, is not on the scale, so it counts as critical.");
        detail = format!("{detail}\n\n{note}").trim_start().to_owned();
    }
    let location = match (first(item, &["location", "file", "path"]), string(&item["line"])) {
        (path, line) if !line.is_empty() && !path.contains(':') => format!("{path}:{line}"),
        (location, _) if location.is_empty() => locations(item).into_iter().next().unwrap_or_default(),
        (location, _) => location,
    };
    Some(Finding {
        id: string(&item["id"]),
        severity: severity(item).unwrap_or(Severity::C),
        category: text::one_line(&string(&item["category"])),
        location: text::one_line(&location),
        locations: locations(item),
        summary: text::one_line(&summary),
        detail,
        impact: string(&item["impact"]),
        recommendation: string(&item["recommendation"]),
        evidence: string(&item["evidence"]),
        suggestion: string(&item["suggestion"]),
        score: score(item),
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
        locations: Vec::new(),
        detail: first(row, &["citation", "note", "notes"]),
        impact: "The change may rely on behaviour that its specification does not promise.".into(),
        recommendation: "Check it against the specification.".into(),
        evidence: String::new(),
        suggestion: String::new(),
        score: None,
    }
}

fn make_ids_unique(issues: &mut [Finding], reserved: &[Finding]) {
    let is_plain = |id: &str| {
        (1..=LONGEST_ID_BYTES).contains(&id.len())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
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
    pub resolved: Vec<ResolvedClaim>,
    pub references_read: Vec<String>,
    pub notes: String,
    pub unreviewed: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Merge {
    pub from: Vec<String>,
    pub severity: Option<Severity>,
    pub score: Option<u8>,
    /// Why the severity is lower than the reported one, or a grave issue has a low score.
    pub reason: Option<String>,
    pub class: Class,
    pub reference: String,
    pub options: Vec<String>,
    /// The whole entry, for the text fields that it rewords.
    pub wording: Value,
}

#[derive(Debug, Clone)]
pub struct Elimination {
    pub from: Vec<String>,
    pub reason: Option<String>,
    pub reference: String,
}

/// The auditor's claim that a tracked item is settled.
#[derive(Debug, Clone)]
pub struct ResolvedClaim {
    /// Such as `B3/A2`.
    pub item: String,
    pub location: String,
    pub evidence: String,
    pub resolution: String,
}

impl Merge {
    /// The entry as a finding of the auditor's own. With a `from` and no severity it only rewords one.
    pub fn as_finding(&self) -> Option<Finding> {
        finding(&self.wording).filter(|_| self.from.is_empty() || self.severity.is_some())
    }
}

/// An entry's reason, unless it only fills the field or repeats the prompt's example or a severity.
fn reason(item: &Value) -> Option<String> {
    let reason = first(item, &["reason", "severity_reason", "rationale"]).trim().to_owned();
    let is_example = reason.starts_with("<why");
    (!is_filler(&reason) && !is_example && Severity::meant(&reason).is_none()).then_some(reason)
}

impl Audit {
    pub fn read(document: &Value) -> Result<Self, String> {
        let merge = |item: &Value| Merge {
            from: strings(&item["from"]),
            severity: severity(item),
            score: score(item),
            reason: reason(item),
            class: class(item),
            reference: string(&item["ref"]),
            options: strings(&item["options"]),
            wording: item.clone(),
        };
        let elimination = |item: &Value| Elimination {
            from: strings(&item["from"]),
            reason: reason(item),
            reference: string(&item["ref"]),
        };
        let claim = |item: &Value| ResolvedClaim {
            item: string(&item["item"]),
            location: string(&item["location"]),
            evidence: string(&item["evidence"]),
            resolution: string(&item["resolution"]),
        };
        Ok(Self {
            issues: list(document, "issues")?.iter().map(merge).collect(),
            eliminated: items(&document["fp_eliminated"]).iter().map(elimination).collect(),
            resolved: items(&document["resolved"]).iter().map(claim).collect(),
            references_read: strings(&document["references_read"]),
            notes: string(&document["notes"]),
            unreviewed: unreviewed(document),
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
    fn an_answer_without_a_readable_finding_fails() {
        for issues in
            [json!(null), json!("none"), json!(["text"]), json!([{"severity": "?", "summary": "a"}])]
        {
            assert!(Inspection::read(&json!({"issues": issues})).is_err(), "{issues}");
        }
    }

    #[test]
    fn a_finding_of_no_known_severity_counts_as_critical_beside_a_readable_one() {
        let document = json!({
            "issues": [{"severity": "Info", "summary": "a"}, {"severity": "showstopper", "summary": "b"}, "c"],
            "findings": [{"severity": "**high**", "message": "d"}], "unreviewed": "None"});
        let read = Inspection::read(&document).unwrap();
        let seen: Vec<_> = read.issues.iter().map(|f| format!("{} {}", f.summary, f.severity)).collect();
        assert_eq!(seen, ["a L", "b C", "c C", "d H"]);
        assert!(read.issues[1].detail.contains("\"showstopper\"") && read.unreviewed.is_empty());
    }

    #[test]
    fn a_score_is_read_as_it_was_meant_or_not_at_all() {
        let scores =
            [json!(70), json!("70/100"), json!(0.7), json!(69.6), json!(-1), json!(101), json!("high")];
        let read = scores.map(|given| score(&json!({"score": given})));
        assert_eq!(read, [Some(70), Some(70), Some(70), Some(70), None, None, None]);
    }

    #[test]
    fn slugs_are_safe() {
        assert_eq!(slug("../../x"), "x");
        assert_eq!(slug("Retry Bounds; #(id)"), "retry-bounds-id");
        assert_eq!(slug("日本語"), "focus");
        assert_eq!(slug(&"a".repeat(500)).len(), 40);
    }
}
