//! Lines that an editor can jump to: `path:line: severity: text`.

use std::path::Path;

use super::annotation::{self, Annotation};
use super::{Minor, inbox, outline};
use crate::base::text::{escape_controls, one_line, plain_line};
use crate::core::{Inbox, Report};
use crate::findings::Issue;

/// The open issues of a report. The paths lead from `dir`.
pub fn of_report(report: &Report, minor: Minor, dir: &Path) -> String {
    let issues = outline::issues(report, minor).filter(|issue| issue.is_open()).map(|issue| {
        let Annotation { path, .. } = annotation::of(report, issue);
        let place = path.map(|path| (path, issue.cited.code.as_ref().map_or(1, |code| code.line)));
        line(&report.repo, dir, place, issue, &issue.finding.id)
    });
    outline::caveat(report).map(|caveat| remark(&caveat)).into_iter().chain(issues).collect()
}

/// The issues of an inbox whose code is in the work tree of `repo`, after a remark for all else that it lists.
pub fn of_inbox(open: &Inbox, repo: &Path, dir: &Path) -> String {
    let issues = open.issues.iter().map(|it| {
        let place = it.path.as_deref().zip(it.line).filter(|_| it.other_branch.is_none());
        let branch = it.other_branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
        line(repo, dir, place, &it.issue, &format!("{}{branch}", it.name))
    });
    open.reviews.iter().map(|review| remark(&inbox::sentence(review))).chain(issues).collect()
}

fn line(
    repo: &Path,
    dir: &Path,
    place: Option<(&str, usize)>,
    Issue { finding, .. }: &Issue,
    name: &str,
) -> String {
    let text = one_line(&format!("{}: {} [{name}]", finding.severity.word(), finding.summary));
    let Some((path, number)) = place else { return remark(&text) };
    let below = dir.strip_prefix(repo).unwrap_or(Path::new(""));
    let path = match Path::new(path).strip_prefix(below) {
        Ok(inside) => inside.display().to_string(),
        Err(_) => format!("{}{path}", "../".repeat(below.components().count())),
    };
    escape_controls(&format!("{path}:{number}: {text}")).replace('\n', "\\n") + "\n"
}

/// A line without a place, which editors show and do not jump to.
fn remark(text: &str) -> String {
    format!("assize: {}\n", plain_line(text))
}
