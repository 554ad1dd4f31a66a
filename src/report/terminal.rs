//! A report for people at a terminal. `console` drops the colours where stdout is none.

use console::{Style, Term, measure_text_width, style};
use textwrap::{Options, WordSplitter};

use super::{Minor, outline};
use crate::base::text::{escape_controls, one_line, plain_line};
use crate::core::Report;
use crate::findings::{Issue, Severity, Verdict};

/// Prose is hard to read in longer lines than this.
const WIDEST: usize = 100;
const LABEL_WIDTH: usize = 12;

pub fn verdict(report: &Report, minor: Minor) -> String {
    let caveat = outline::caveat(report);
    let colour = match report.verdict {
        Some(Verdict::NoGo) => Style::new().red(),
        Some(Verdict::Go) if caveat.is_none() => Style::new().green(),
        None if caveat.is_none() => Style::new(),
        _ => Style::new().yellow(),
    };
    let word = colour.bold().apply_to(outline::verdict(report));
    let headline = format!("{word}  {}", plain_line(&outline::tally(report))).trim_end().to_owned();

    let mut blocks: Vec<_> =
        caveat.iter().map(|text| style(wrap(text, 0)).yellow().bold().to_string()).collect();
    blocks.push(headline.clone());
    blocks.extend(report.overview.iter().map(|overview| wrap(overview, 0)));
    blocks.extend(outline::issues(report, minor).map(|it| issue(it).trim_end().to_owned()));
    for (title, entries) in outline::sections(report, minor) {
        let entries: Vec<_> = entries.iter().map(|entry| format!("  - {}", wrap(entry, 4))).collect();
        blocks.push(format!("{}\n{}", style(title).bold(), entries.join("\n")));
    }
    // By now the issues have pushed the first verdict line off the screen.
    let mut footer: Vec<_> = (report.triage.issues.len() > 1).then_some(headline).into_iter().collect();
    let label = report.label();
    if outline::issues(report, minor).count() < report.triage.issues.len() {
        footer.push(
            style(format!("`assize show {label} --minor` prints the minor issues whole.")).dim().to_string(),
        );
    }
    footer.extend(outline::spending(report).map(|text| style(text).dim().to_string()));
    footer.extend(
        report.dir.iter().map(|dir| style(format!("Records: {}", plain_line(dir))).dim().to_string()),
    );
    footer.extend(report.pull.iter().map(|pull| style(plain_line(&pull.url)).dim().to_string()));
    if let Some(name) = report.schedule.as_ref().filter(|_| report.verdict.is_some()) {
        footer.push(format!("From the schedule {}. To decide on it, add --batch {label}", plain_line(name)));
    }
    blocks.extend((!footer.is_empty()).then(|| footer.join("\n")));
    blocks.join("\n\n").lines().map(|line| without_commands(line) + "\n").collect()
}

/// A runner of GitHub Actions obeys `::name::` at the start of a line of its log, and `##[name]` anywhere.
pub(super) fn without_commands(line: &str) -> String {
    let at_start = usize::from(line.trim_start().starts_with("::"));
    line.replacen("::", ":\\u{3a}", at_start).replace("##[", "##\\u{5b}")
}

pub fn issue(issue: &Issue) -> String {
    let finding = &issue.finding;
    let colour = colour_of(finding.severity);
    let name = format!("{} {}", plain_line(&finding.id), finding.severity.word());
    let summary = wrap(&one_line(&finding.summary), measure_text_width(&name) + 2);
    let mut lines = vec![
        format!("{}  {}", colour.clone().bold().apply_to(name), style(summary).bold()),
        format!("  {}", style(plain_line(&finding.location)).underlined()),
        format!("  {}", style(plain_line(&outline::tags(issue).join(" · "))).dim()),
        String::new(),
    ];
    if let Some(excerpt) = &issue.cited.code {
        for code in outline::code(excerpt) {
            let (mark, gutter) = if code.cited { ('>', colour.clone()) } else { (' ', Style::new().dim()) };
            let gutter = gutter.apply_to(format!("{mark} {} │", code.number));
            lines.push(
                format!("  {gutter} {}", escape_controls(&code.text).replace('\t', "    "))
                    .trim_end()
                    .to_owned(),
            );
        }
        lines.push(String::new());
    }
    for (label, text) in outline::fields(issue) {
        let label = style(format!("{label:LABEL_WIDTH$}")).dim();
        lines.push(format!("  {label}{}", wrap(&text, LABEL_WIDTH + 2)));
    }
    lines.join("\n") + "\n"
}

/// A patch below the issue that it fixes. Where stdout is no terminal, it is one that `git apply` takes.
pub fn patch(id: &str, summary: &str, patch: &str) -> String {
    let id = plain_line(id);
    let mut shown =
        format!("{}\n\n", style(format!("{id}  {}", wrap(&one_line(summary), id.len() + 2))).bold());
    let mut is_in_hunk = false;
    for line in patch.split_terminator('\n') {
        is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff "));
        let colour = match line.as_bytes().first() {
            _ if !is_in_hunk => Style::new().dim(),
            Some(b'+') => Style::new().green(),
            Some(b'-') => Style::new().red(),
            Some(b'@') => Style::new().cyan(),
            _ => Style::new(),
        };
        let (text, end) = line.strip_suffix('\r').map_or((line, "\n"), |text| (text, "\r\n"));
        shown += &format!("{}{end}", colour.apply_to(without_commands(&escape_controls(text))));
    }
    shown
}

/// A model's prose, made inert. Only a terminal gets its lines broken.
pub fn prose(text: &str) -> String {
    let text = if Term::stdout().is_term() { wrap(text, 0) } else { escape_controls(text) };
    text.lines().map(|line| without_commands(line) + "\n").collect()
}

pub(super) fn colour_of(severity: Severity) -> Style {
    match severity {
        Severity::C | Severity::H => Style::new().red(),
        Severity::M => Style::new().yellow(),
        Severity::L => Style::new().cyan(),
    }
}

/// Makes text inert and breaks it at spaces. It is to start in column `indent`, as its later lines do.
pub(super) fn wrap(text: &str, indent: usize) -> String {
    let columns = Term::stdout().size_checked().map_or(WIDEST, |(_, columns)| WIDEST.min(columns.into()));
    let room = columns.saturating_sub(indent).max(20);
    let options = Options::new(room).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    let text = escape_controls(text).replace('\t', "    ");
    let lines: Vec<_> = text.lines().flat_map(|paragraph| textwrap::wrap(paragraph, &options)).collect();
    lines.join(&format!("\n{:indent$}", ""))
}
