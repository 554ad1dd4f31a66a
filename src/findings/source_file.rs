//! A cited file, indexed so that no citation costs a pass over all the places that repeat its line.

use std::collections::{HashMap, HashSet};
use std::ops::{Range, RangeInclusive};
use std::sync::{Mutex, OnceLock};

use super::context::Layout;
use super::texts::Texts;
use super::{Citation, Cited, Excerpt};
use crate::base::{fingerprint, locked, text};

/// The pinned snapshot and its base. Neither changes, so reading them is pure.
pub trait Code: Sync {
    fn read(&self, path: &str) -> Option<String>;
    fn read_base(&self, path: &str) -> Option<String>;
    fn is_dir(&self, path: &str) -> bool;

    /// A line as an excerpt may show it.
    fn shown(&self, line: &str) -> String {
        line.to_owned()
    }
}

const LINES_AROUND: usize = 2;
const LONGEST_EXCERPT_LINES: usize = 24;
const LONGEST_EXCERPT_LINE_BYTES: usize = 300;
/// How many lines an anchor takes in on each side to tell equal lines apart.
const WIDEST_ANCHOR: usize = 8;

pub type Lines = RangeInclusive<usize>;

pub fn squash(text: &str) -> String {
    text.split_whitespace().collect()
}

pub fn distance(a: &Lines, b: &Lines) -> usize {
    a.start().saturating_sub(*b.end()).max(b.start().saturating_sub(*a.end()))
}

/// A quote is found in it however that is indented or wrapped.
pub struct SourceFile {
    path: String,
    base: bool,
    pub lines: Texts,
    /// The lines without white space.
    squashed: Texts,
    layout: OnceLock<Layout>,
    code: OnceLock<CodeLines>,
    /// Where each quote that was looked for stands, in order.
    occurrences: Mutex<HashMap<String, Vec<Lines>>>,
    /// All anchors of each width that was asked about.
    anchors: Mutex<HashMap<usize, HashSet<String>>>,
}

/// The lines that are not blank.
#[derive(Default)]
struct CodeLines {
    numbers: Vec<usize>,
    /// For each, the index of its text in `places`.
    texts: Vec<usize>,
    /// The lines that have each text.
    places: Vec<Vec<usize>>,
}

impl CodeLines {
    /// Whether these lines stand nowhere else. It looks only where the rarest of them does.
    fn is_unique(&self, own: &Range<usize>) -> bool {
        let texts = &self.texts[own.clone()];
        let places = texts.iter().map(|text| &self.places[*text]).enumerate();
        let Some((offset, rarest)) = places.min_by_key(|(_, places)| places.len()) else { return false };
        let mut starts = rarest.iter().filter_map(|at| at.checked_sub(offset));
        !starts.any(|start| start != own.start && self.texts[start..].starts_with(texts))
    }
}

impl SourceFile {
    pub fn new(path: &str, base: bool, content: &str) -> Self {
        let lines: Texts = text::clean(content).lines().collect();
        let squashed = Texts::squashed(lines.iter());
        let (layout, code, occurrences, anchors) = Default::default();
        Self { path: path.to_owned(), base, lines, squashed, layout, code, occurrences, anchors }
    }

    pub fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::new(self.lines.iter(), self.base))
    }

    fn squashed_line(&self, number: usize) -> &str {
        &self.squashed[number - 1]
    }

    fn code(&self) -> &CodeLines {
        self.code.get_or_init(|| {
            let (mut code, mut known) = (CodeLines::default(), HashMap::new());
            for number in (1..=self.lines.len()).filter(|number| !self.squashed_line(*number).is_empty()) {
                let text = *known.entry(self.squashed_line(number)).or_insert(code.places.len());
                code.places.resize_with(known.len(), Vec::new);
                code.places[text].push(code.numbers.len());
                code.texts.push(text);
                code.numbers.push(number);
            }
            code
        })
    }

    /// The lines of the occurrence nearest to `near`, of the first spelling that occurs.
    pub fn find(&self, quotes: &[String], near: &Lines) -> Option<Lines> {
        let mut occurrences = locked(&self.occurrences);
        quotes.iter().filter(|quote| !quote.is_empty()).find_map(|quote| {
            let all = occurrences.entry(quote.clone()).or_insert_with(|| {
                let mut all: Vec<_> =
                    self.squashed.find(quote).map(|(first, last)| first + 1..=last + 1).collect();
                all.dedup();
                all
            });
            let first_to_reach = |line: &usize| all.partition_point(|found| found.end() < line);
            let (before, rest) = all.split_at(first_to_reach(near.start()));
            let before = before.last().map(|last| &all[first_to_reach(last.end())]);
            before.into_iter().chain(rest.first()).min_by_key(|found| distance(found, near)).cloned()
        })
    }

    /// The hash of the code lines with these indexes.
    fn anchor_of(&self, window: Range<usize>) -> String {
        let lines = self.code().numbers[window.clone()].iter().map(|number| self.squashed_line(*number));
        format!("{}:{}", window.len(), &fingerprint(lines)[..16])
    }

    /// Hashes the cited lines and, where the file repeats them, enough neighbours to tell which.
    fn anchor(&self, cited: &Lines) -> Option<String> {
        let code = self.code();
        let start = code.numbers.partition_point(|number| number < cited.start());
        let end = code.numbers.partition_point(|number| number <= cited.end());
        let widened =
            (0..=WIDEST_ANCHOR).map(|by| start.saturating_sub(by)..code.numbers.len().min(end + by));
        widened.filter(|_| start < end).find(|own| code.is_unique(own)).map(|own| self.anchor_of(own))
    }

    /// Whether it holds the code that `anchor` was made from.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        let width =
            anchor.split_once(':').and_then(|(width, _)| width.parse().ok()).unwrap_or(1_usize).max(1);
        let all =
            || (width..=self.code().numbers.len()).map(|end| self.anchor_of(end - width..end)).collect();
        locked(&self.anchors).entry(width).or_insert_with(all).contains(anchor)
    }

    pub fn cite(&self, cited: Lines, citation: Citation, code: &dyn Code) -> Cited {
        let first_line = cited.start().saturating_sub(LINES_AROUND).max(1);
        let shown = (first_line - 1..self.lines.len().min(cited.end() + LINES_AROUND))
            .take(LONGEST_EXCERPT_LINES)
            .map(|index| text::head(&code.shown(&self.lines[index]), LONGEST_EXCERPT_LINE_BYTES));
        let excerpt = Excerpt {
            path: self.path.clone(),
            line: *cited.start(),
            end_line: *cited.end(),
            first_line,
            text: shown.collect::<Vec<_>>().join("\n"),
            deleted: self.base,
        };
        let context = self.layout().context(*cited.start(), *cited.end());
        Cited { citation, code: Some(excerpt), anchor: self.anchor(&cited), context }
    }

    pub fn relocate(&self, found: Lines, location: &mut String, code: &dyn Code) -> Cited {
        *location = match (found.start(), found.end()) {
            (start, end) if start == end => format!("{}:{start}", self.path),
            (start, end) => format!("{}:{start}-{end}", self.path),
        };
        self.cite(found, Citation::Relocated, code)
    }
}
