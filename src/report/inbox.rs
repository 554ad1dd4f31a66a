//! The inbox for people at a terminal.

use console::style;
use indexmap::IndexMap;

use super::terminal::{colour_of, without_commands, wrap};
use crate::base::text::{count, name_of, one_line};
use crate::core::{Inbox, OpenIssue, OpenReview, ReviewState, SubjectKind};
use crate::findings::{Decision, Resolution};

/// The width of the longest word for a severity.
const SEVERITY_WIDTH: usize = 8;
/// The width of the column for a review's state.
const STATE_WIDTH: usize = 13;

/// A longer name is a run's id, and gets a line of its own.
const WIDEST_NAME: usize = 12;

/// `assize` is how a command on this repository begins. Only a work tree can be fixed.
pub fn render(Inbox { issues, reviews }: &Inbox, assize: &str, has_work_tree: bool) -> String {
    if issues.is_empty() && reviews.is_empty() {
        return "Nothing is open, and no review is waiting or has failed.".into();
    }
    let width =
        issues.iter().map(|open| open.name.len()).filter(|width| *width <= WIDEST_NAME).max().unwrap_or(0);
    let (minor, others): (Vec<_>, Vec<_>) = issues.iter().partition(|open| open.issue.minor);
    let mut blocks = Vec::new();
    for (title, issues) in
        [(count(others.len(), "open issue"), others), (count(minor.len(), "minor issue"), minor)]
    {
        blocks.extend((!issues.is_empty()).then(|| style(title).bold().to_string()));
        blocks.extend(issues.into_iter().map(|open| issue(open, width)));
    }
    if !reviews.is_empty() {
        blocks.push(style("Not reviewed in full").bold().to_string());
        blocks.extend(alike(reviews, assize));
    }
    if let Some(OpenIssue { name, .. }) = issues.first() {
        let batch = name.split('/').next().unwrap_or_default();
        let hints = [
            (format!("show {batch}"), "prints its batch in full"),
            (format!("ask {name} \"Why?\""), "asks about it"),
            (format!("fix {name}"), "fixes it"),
            (format!("decide {name}=reject"), "rules it out; defer puts it off"),
        ];
        let hint = |(command, effect)| {
            style(format!("{assize} {command:0$}  {effect}", name.len() + 14)).dim().to_string()
        };
        let hints = hints.into_iter().filter(|(command, _)| has_work_tree || !command.starts_with("fix"));
        blocks.push(Vec::from_iter(hints.map(hint)).join("\n"));
    }
    blocks.join("\n\n").lines().map(|line| without_commands(line) + "\n").collect()
}

fn issue(OpenIssue { name, other_branch, changed, issue, .. }: &OpenIssue, width: usize) -> String {
    let (finding, indent) = (&issue.finding, width + SEVERITY_WIDTH + 4);
    let state = match (issue.resolution, issue.user_decision) {
        (Some(Resolution::Fixed), _) => Some("its fix is no longer there"),
        (Some(_), _) => Some("its fix failed"),
        (_, Some(Decision::Approved)) => Some("approved"),
        _ => issue.needs_decision().then_some("needs a decision"),
    };
    let tags = [
        Some(finding.location.clone()),
        other_branch.as_ref().map(|branch| format!("on {branch}")),
        state.map(String::from),
        changed.then(|| "the code around it has changed".into()),
    ];
    let tags = Vec::from_iter(tags.into_iter().flatten()).join(" · ");
    let name = if name.len() > width { format!("{name}\n{:width$}", "") } else { format!("{name:width$}") };
    format!(
        "{}  {}  {}\n{:indent$}{}",
        style(name).bold(),
        colour_of(finding.severity).apply_to(format!("{:SEVERITY_WIDTH$}", finding.severity.word())),
        wrap(&one_line(&finding.summary), indent),
        "",
        style(wrap(&one_line(&tags), indent)).dim(),
    )
}

/// A block for each review. The commits that wait for the same reason share one.
fn alike(reviews: &[OpenReview], assize: &str) -> Vec<String> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for review in reviews {
        let own = review.run.as_ref().filter(|_| review.state != ReviewState::Waiting);
        groups.entry((review.state == ReviewState::Waiting, own)).or_default().push(review);
    }
    let block = |group: Vec<&OpenReview>| {
        // The oldest is the one that the others wait behind.
        let (review, indent) = (group[group.len() - 1], STATE_WIDTH);
        let more = if group.len() > 1 { format!(", and {} more", group.len() - 1) } else { String::new() };
        let state = style(format!("{:1$}", name_of(&review.state), indent));
        let state = if matches!(review.state, ReviewState::Waiting | ReviewState::Running) {
            state
        } else {
            state.yellow()
        };
        let mut lines = vec![format!("{state}{}", wrap(&format!("{}{more}", subject(review)), indent))];
        let dismissal = review.run.as_ref().map(|run| format!("To drop it: {assize} inbox --dismiss {run}"));
        let has_ended =
            matches!(review.state, ReviewState::Failed | ReviewState::Cancelled | ReviewState::Incomplete);
        let next = review
            .next
            .as_ref()
            .map(|next| next.replacen("assize", assize, 1))
            .map(|next| format!("To {}: {next}", if has_ended { "try again" } else { "go on" }));
        let notes = [review.reason.clone(), next, dismissal.filter(|_| has_ended)].into_iter().flatten();
        lines.extend(
            notes.map(|note| format!("{:indent$}{}", "", style(wrap(&one_line(&note), indent)).dim())),
        );
        lines.join("\n")
    };
    groups.into_values().map(block).collect()
}

pub fn subject(OpenReview { subject, branch, schedule, batch, .. }: &OpenReview) -> String {
    let commit = subject.as_ref().and_then(|subject| subject.head.as_deref()).unwrap_or_default();
    let what = match (schedule, subject.as_ref().map(|subject| subject.kind)) {
        (Some(name), _) => format!("the schedule {name}"),
        (_, None) => "the last review that was asked for".into(),
        (_, Some(SubjectKind::Commit)) => format!("the commit {commit:.8}"),
        (_, Some(SubjectKind::Range | SubjectKind::Pr)) => format!("the commits up to {commit:.8}"),
        (_, Some(SubjectKind::Staged)) => "what was staged".into(),
        (_, Some(SubjectKind::Worktree | SubjectKind::Files)) => "the work tree".into(),
    };
    let branch = branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    one_line(&format!("{what}{branch}{}", batch.map(|batch| format!(" (B{batch})")).unwrap_or_default()))
}

/// A review in one line.
pub fn sentence(review: &OpenReview) -> String {
    let reason = review.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{}: {}{reason}", name_of(&review.state), subject(review))
}
