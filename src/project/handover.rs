//! `session/handover.md`: the note from which sync-sdd's next session starts.

use std::ops::Range;

use anyhow::Result;

use super::Home;
use super::document::{BOM, line_end};
use super::home::template;
use crate::base::{self, text};
use crate::pipeline::Report;

const HANDOVER: &str = "session/handover.md";

impl Home {
    /// Adds the review to the handover, once for each batch. Only sync-sdd's home gets a new file.
    pub fn draft_handover(&self, report: &Report) -> Result<()> {
        let Some(batch) = report.batch else { return Ok(()) };
        if !self.is_sdd() && !self.path(HANDOVER)?.exists() {
            return Ok(());
        }
        let title = format!("**Review {} B{batch}**", report.review_type);
        let dir = self.scope(&report.review_type).relative(Some(batch));
        self.rewrite(HANDOVER, template!("handover.md"), |old| {
            if old.contains(&title) {
                return Ok(old.to_owned());
            }
            let mut page = Page::new(old);
            page.set_field("Mode", "auto-draft");
            page.set_field("Generated", &base::stamp(base::now()));
            page.replace_section("Immediate Next Action", &next_action(report, &dir));
            page.add_to_section("Accomplished", &format!("- {title}: {}", outcome(report)));
            Ok(page.into_text())
        })
    }
}

fn outcome(report: &Report) -> String {
    let Some((verdict, disposition)) = report.verdict.zip(report.disposition) else {
        return "failed, with no verdict".into();
    };
    let (verdict, disposition) = (text::name_of(&verdict), text::name_of(&disposition));
    let incomplete = if report.complete { "" } else { ", incomplete" };
    format!("{verdict}, {disposition}{incomplete} ({})", report.counts)
}

/// No text of a model goes here: the next session takes this section as its instructions.
fn next_action(report: &Report, dir: &str) -> String {
    let open: Vec<_> = report.docket.open().into_iter().map(|issue| issue.id).collect();
    let mut steps = Vec::new();
    if !report.complete {
        steps.push(format!("Review again: `{dir}` is incomplete."));
    }
    if !open.is_empty() {
        steps.push(format!("Decide or fix {} in `{dir}/verdict.yaml`.", open.join(", ")));
    }
    if !report.fixed_files.is_empty() {
        steps.push(format!(
            "Check and commit the fixes to {}.",
            text::count(report.fixed_files.len(), "file")
        ));
    }
    if steps.is_empty() {
        steps.push(format!("Go on with the active goals: `{dir}` leaves nothing open."));
    }
    steps.iter().zip(1..).map(|(step, n)| format!("{n}. {step}")).collect::<Vec<_>>().join("\n")
}

/// Markdown as lines that keep their own ends.
struct Page {
    bom: &'static str,
    lines: Vec<String>,
    line_end: &'static str,
}

impl Page {
    fn new(text: &str) -> Self {
        let bom = if text.starts_with(BOM) { BOM } else { "" };
        let lines = text[bom.len()..].split_inclusive('\n').map(String::from).collect();
        Self { bom, lines, line_end: line_end(text) }
    }

    fn into_text(self) -> String {
        self.bom.to_owned() + &self.lines.concat()
    }

    /// Sets `**name**: value` above the first section. A new field goes below the title.
    fn set_field(&mut self, name: &str, value: &str) {
        let (label, headings) = (format!("**{name}**"), self.headings());
        let head = headings.iter().find(|(_, level)| *level > 1).map_or(self.lines.len(), |(at, _)| *at);
        let is_field = |line: &String| line.to_lowercase().starts_with(&label.to_lowercase());
        let below_title = headings.first().filter(|(_, level)| *level == 1).map_or(0, |(at, _)| at + 1);
        let found = self.lines[..head].iter().position(is_field);
        self.splice(found.map_or(below_title..below_title, |at| at..at + 1), &format!("{label}: {value}"));
    }

    fn replace_section(&mut self, title: &str, text: &str) {
        let body = self.body(title);
        self.splice(body, text);
    }

    /// Adds a line to a section's own text, above its subsections.
    fn add_to_section(&mut self, title: &str, line: &str) {
        let end = self.body(title).end;
        self.splice(end..end, line);
    }

    /// The lines from a heading to the next, without the blank ones at the end. Makes the section if need be.
    fn body(&mut self, title: &str) -> Range<usize> {
        let headings = self.headings();
        let is_it =
            |(at, level): &(usize, usize)| self.lines[*at][*level..].trim().eq_ignore_ascii_case(title);
        let Some(index) = headings.iter().position(is_it) else {
            self.splice(self.lines.len()..self.lines.len(), &format!("\n## {title}"));
            return self.lines.len()..self.lines.len();
        };
        let start = headings[index].0 + 1;
        let end = headings.get(index + 1).map_or(self.lines.len(), |(at, _)| *at);
        let blank = self.lines[start..end].iter().rev().take_while(|line| line.trim().is_empty()).count();
        start..end - blank
    }

    /// The line and level of each heading outside code blocks.
    fn headings(&self) -> Vec<(usize, usize)> {
        let headings = text::headings(self.lines.iter().map(String::as_str));
        headings.into_iter().map(|(at, level, _)| (at, level)).collect()
    }

    fn splice(&mut self, lines: Range<usize>, text: &str) {
        if let Some(before) = self.lines[..lines.start].last_mut().filter(|line| !line.ends_with('\n')) {
            before.push_str(self.line_end);
        }
        self.lines.splice(lines, text.lines().map(|line| format!("{line}{}", self.line_end)));
    }
}
