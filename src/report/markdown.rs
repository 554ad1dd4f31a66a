//! A report as Markdown, in which foreign text is only ever text or code.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Minor, outline};
use crate::base::text::{escape_controls, fenced, head, plain_line};
use crate::core::Report;
use crate::findings::Issue;

pub fn render(report: &Report, minor: Minor) -> String {
    let issues = outline::issues(report, minor).map(|it| issue(it, usize::MAX));
    let blocks: Vec<_> =
        [opening(report, usize::MAX)].into_iter().chain(issues).chain(closing(report, minor)).collect();
    blocks.join("\n\n") + "\n"
}

/// The caveat and the verdict. Here and below, each foreign text is cut at `most` bytes.
pub fn opening(report: &Report, most: usize) -> String {
    let caveat =
        outline::caveat(report).map(|text| format!("> [!WARNING]\n> {}\n\n", line(&head(&text, most))));
    let (verdict, tally) = (outline::verdict(report), line(&head(&outline::tally(report), most)));
    format!("{}## assize: {verdict}\n\n{tally}", caveat.unwrap_or_default()).trim_end().to_owned()
}

pub fn issue(issue: &Issue, most: usize) -> String {
    let finding = &issue.finding;
    let short = |text: &str| line(&head(text, most));
    let mut blocks = vec![
        format!("### {} ({}): {}", short(&finding.id), finding.severity.word(), short(&finding.summary)),
        format!("{} · {}", short(&finding.location), short(&outline::tags(issue).join(" · "))),
    ];
    if let Some(excerpt) = &issue.cited.code {
        let numbered = |code: outline::CodeLine| {
            format!(
                "{} {} │ {}\n",
                if code.cited { '>' } else { ' ' },
                code.number,
                escape_controls(&code.text)
            )
        };
        blocks.push(fenced(
            "",
            &head(&outline::code(excerpt).into_iter().map(numbered).collect::<String>(), most),
        ));
    }
    blocks.extend(outline::fields(issue).into_iter().map(|(label, text)| field(label, &text, most)));
    blocks.join("\n\n")
}

/// A text under its label.
pub fn field(label: &str, text: &str, most: usize) -> String {
    let text = escape_controls(&head(text, most));
    let body = if label == outline::QUOTED { fenced("", &text) } else { prose(&text) };
    format!("**{label}:**{}{body}", if body.starts_with("```") { "\n\n" } else { " " })
}

/// What follows the issues, as blocks.
pub fn closing(report: &Report, minor: Minor) -> Vec<String> {
    let section = |(title, entries): (_, Vec<String>)| {
        let entries: String = entries.iter().map(|entry| format!("\n- {}", line(entry))).collect();
        format!("### {title}\n{entries}")
    };
    let spending = outline::spending(report).map(|text| format!("---\n\n{}", line(&text)));
    outline::sections(report, minor).into_iter().map(section).chain(spending).collect()
}

/// Paragraphs and code blocks. A block is fenced anew and loses its language, which could be `suggestion`.
fn prose(text: &str) -> String {
    let mut blocks = Vec::new();
    let mut lines = text.lines();
    while let Some(first) = lines.by_ref().find(|line| !line.trim().is_empty()) {
        let is_fence = |line: &str| line.trim().strip_prefix("```").is_some_and(|rest| !rest.contains('`'));
        let mut block = Vec::new();
        if is_fence(first) {
            block.extend(lines.by_ref().take_while(|line| line.trim() != "```").map(str::to_owned));
            blocks.push(fenced("", &block.join("\n")));
        } else {
            let rest = lines.clone().take_while(|line| !line.trim().is_empty() && !is_fence(line)).count();
            block.extend([first].into_iter().chain(lines.by_ref().take(rest)).map(line));
            blocks.push(block.join("  \n"));
        }
    }
    blocks.join("\n\n")
}

/// One line with its code spans kept and all other markup disarmed.
pub fn line(text: &str) -> String {
    static ACTIVE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x)
            (?<spans> (?:`[^`]+`)+ )
          | (?<ping> [@\#] )
          | (?<last> ^[-+=:] | ^[0-9]+[.)] | :/ | (?i:www\.) | [\\*_\[\]<>&~|${}] )
          | `";
        Regex::new(pattern).expect("a valid pattern")
    });
    let disarm = |found: &Captures| {
        let text = &found[0];
        if found.name("spans").is_some() {
            // Two spans that touch would pair their backticks differently.
            text.replace("``", "` `")
        } else if found.name("ping").is_some() {
            // GitHub looks for mentions and issue numbers after it has undone the escapes.
            format!("\\{text}\u{2060}")
        } else if found.name("last").is_some() {
            // An escape before the last character undoes a list marker, a bare link or a sign.
            let (before, last) = text.split_at(text.len() - 1);
            format!("{before}\\{last}")
        } else {
            "&#96;".to_owned()
        }
    };
    ACTIVE.replace_all(&plain_line(text), disarm).into_owned()
}
