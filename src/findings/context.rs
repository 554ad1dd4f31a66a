//! The code around a cited place, on which a decision about that place rests.
//!
//! That is the function that holds it, else the nearby lines. Functions are told by their indentation and their first
//! line, in any language. Moving and re-indenting the code keeps its context.

use std::collections::{BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use regex::Regex;

use super::texts::Texts;
use crate::base::text::pattern;
use crate::base::{fingerprint, sha256};

/// How many lines before and after a place count outside a function. More count before it, since that is where a
/// check that guards it would stand.
const NEARBY: (usize, usize) = (12, 3);
/// The lines on each side that count in a very long function.
const REACH: usize = 100;
/// The hex digits of the hash of the first cited line, by which a context is looked up.
const KEY_DIGITS: usize = 8;
/// The hex digits of the hash of all the lines that count.
const HASH_DIGITS: usize = 16;
const TAB_WIDTH: usize = 8;

static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(def|sub) |\b(def|fn|fun|func|function)\b[^(]*\(|=> *[{(]$"));
/// What may have a parenthesis and braces, and is no function.
static OTHER_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(if|else|for|foreach|while|switch|try|catch)\b|",
        r"^(pub\([^)]*\))?[\w ]*\b(class|record|struct|enum|object|interface|trait|impl|mod|namespace)\b"
    ))
});
/// Comments and a preprocessor's lines, which often ignore the indentation around them.
static ASIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(#|//|/\*|\*[ /]|\*$|--)"));
/// What goes on with a function at the indentation of its first line.
static SEQUEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([)\]{}]|(where|end|rescue|ensure)\b)"));
static END: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\}[;,)]*|end)( *(//|/\*|#).*)?$"));

type Key = [u8; KEY_DIGITS];

struct Line {
    number: usize,
    indent: usize,
}

/// A file's lines that are not blank, and its outermost functions.
pub struct Layout {
    lines: Vec<Line>,
    /// Each line without its white space.
    texts: Texts,
    functions: Vec<Range<usize>>,
    /// The key and the index of each line, in the order of both.
    by_key: Vec<(Key, usize)>,
    /// For each line, how many equal ones stand before it in its function, or like it in none.
    equal_before: Vec<usize>,
    /// Code that a change deletes is never the same as code that stands.
    is_base: bool,
}

/// A context as it is written: `BEFORE+CITED+AFTER:HASH`, with the numbers of lines that the hash covers.
struct Parsed<'a> {
    before: usize,
    cited: usize,
    after: usize,
    key: &'a str,
}

fn parse(context: &str) -> Option<Parsed<'_>> {
    let (sizes, hash) = context.split_once(':')?;
    let sizes: Vec<u32> = sizes.split('+').map(|size| size.parse().ok()).collect::<Option<_>>()?;
    let [before, cited @ (1..), after] = sizes[..] else { return None };
    let key = hash.get(..KEY_DIGITS)?;
    Some(Parsed { before: before as usize, cited: cited as usize, after: after as usize, key })
}

/// The part of a context that is equal for equal lines, whatever stands around them.
pub fn line_key(context: &str) -> Option<&str> {
    parse(context).map(|parsed| parsed.key)
}

fn key(text: &str) -> String {
    sha256(text)[..KEY_DIGITS].to_owned()
}

fn packed(key: &str) -> Key {
    key.as_bytes().try_into().unwrap_or_default()
}

impl Layout {
    pub fn new<'a>(source: impl Iterator<Item = &'a str>, is_base: bool) -> Self {
        let (mut lines, mut trimmed) = (Vec::new(), Vec::new());
        for (number, line) in (1..).zip(source).filter(|(_, line)| !line.trim().is_empty()) {
            let margin = line.chars().take_while(|c| c.is_whitespace());
            lines.push(Line { number, indent: margin.map(|c| if c == '\t' { TAB_WIDTH } else { 1 }).sum() });
            trimmed.push(line.trim());
        }
        let (functions, texts) = (functions(&lines, &trimmed), Texts::squashed(trimmed.into_iter()));
        let mut by_key: Vec<_> = texts.iter().map(|text| packed(&key(text))).zip(0..).collect();
        by_key.sort_unstable();
        let mut equal_before = vec![0; lines.len()];
        for equal in by_key.chunk_by(|a, b| a.0 == b.0).filter(|equal| equal.len() > 1) {
            let mut counts = HashMap::new();
            for &(_, at) in equal {
                let count = counts.entry(function_of(&functions, at)).or_insert(0);
                (equal_before[at], *count) = (*count, *count + 1);
            }
        }
        Self { lines, texts, functions, by_key, equal_before, is_base }
    }

    /// Compiles the patterns that [`Self::new`] needs.
    pub fn prepare() {
        for pattern in [&FUNCTION, &OTHER_BLOCK, &ASIDE, &SEQUEL, &END] {
            LazyLock::force(pattern);
        }
    }

    /// The context of the lines from `first` to `last`, unless they are blank.
    pub fn context(&self, first: usize, last: usize) -> Option<String> {
        let cited = self.between(first, last);
        (!cited.is_empty()).then(|| self.written(&cited, &self.around(&cited).0))
    }

    /// The numbers of the lines of each function that lies in no other.
    pub fn functions(&self) -> Vec<RangeInclusive<usize>> {
        self.functions.iter().map(|it| self.lines[it.start].number..=self.lines[it.end - 1].number).collect()
    }

    /// The first line of the function that holds the line `number`.
    pub fn function_at(&self, number: usize) -> Option<usize> {
        function_of(&self.functions, self.between(number, number).start)
            .map(|function| self.lines[function.start].number)
    }

    /// Words for the lines from `first` to `last` that stay the same while the first of them and its function's name do.
    pub fn name(&self, first: usize, last: usize) -> Option<String> {
        let at = self.between(first, last).next()?;
        let (function, text) = (function_of(&self.functions, at), &self.texts[at]);
        let mut texts = function.cloned().unwrap_or_default().map(|at| &self.texts[at]);
        let opening = texts.find(|text| !text.starts_with(['@', '#', '[']));
        // In Go the first parenthesis holds the receiver, and the name follows it.
        let name = opening.map_or("", |text| text.rsplit_once('(').map_or(text, |(name, _)| name));
        Some(format!("{name} {text} {} {}", self.equal_before[at], self.is_base))
    }

    /// The first line of each place that has this context.
    pub fn places(&self, context: &str) -> Vec<usize> {
        let Some(parsed) = parse(context) else { return Vec::new() };
        let wanted = packed(parsed.key);
        let from = &self.by_key[self.by_key.partition_point(|(key, _)| *key < wanted)..];
        let equal = from.iter().take_while(|(key, _)| *key == wanted).map(|(_, at)| *at);
        equal.filter(|&at| self.has_at(at, &parsed, context)).map(|at| self.lines[at].number).collect()
    }

    /// Whether the lines from `first` to `last` have this context.
    pub fn has(&self, first: usize, last: usize, context: &str) -> bool {
        let cited = self.between(first, last);
        parse(context)
            .is_some_and(|parsed| parsed.cited == cited.len() && self.has_at(cited.start, &parsed, context))
    }

    fn has_at(&self, at: usize, &Parsed { before, cited, after, .. }: &Parsed, context: &str) -> bool {
        if at < before || at + cited + after > self.lines.len() {
            return false;
        }
        let (cited, then) = (at..at + cited, at - before..at + cited + after);
        let (now, is_function) = self.around(&cited);
        // Nearby lines end where the file did, which may have grown since.
        (now == then || !is_function) && self.written(&cited, &then) == context
    }

    fn between(&self, first: usize, last: usize) -> Range<usize> {
        self.lines.partition_point(|line| line.number < first)
            ..self.lines.partition_point(|line| line.number <= last)
    }

    /// The lines that count for a place, and whether they are those of its function.
    fn around(&self, cited: &Range<usize>) -> (Range<usize>, bool) {
        let function = function_of(&self.functions, cited.start).filter(|it| cited.end <= it.end);
        let (bounds, (before, after)) =
            function.map_or((0..self.lines.len(), NEARBY), |function| (function.clone(), (REACH, REACH)));
        let start = cited.start.saturating_sub(before).max(bounds.start);
        (start..bounds.end.min(cited.end + after), function.is_some())
    }

    fn written(&self, cited: &Range<usize>, around: &Range<usize>) -> String {
        // Where indentation makes the blocks, a line that leaves its `if` is other code.
        let indents: BTreeSet<_> = self.lines[around.clone()].iter().map(|line| line.indent).collect();
        let depth = |at: usize| indents.range(..self.lines[at].indent).count();
        let nested = around.clone().map(|at| format!("{} {}", depth(at), &self.texts[at]));
        let sizes = format!("{}+{}+{}", cited.start - around.start, cited.len(), around.end - cited.end);
        let hash = fingerprint(nested.chain(self.is_base.then(|| "deleted".into())));
        format!("{sizes}:{}{}", key(&self.texts[cited.start]), &hash[..HASH_DIGITS])
    }
}

fn function_of(functions: &[Range<usize>], at: usize) -> Option<&Range<usize>> {
    functions.get(functions.partition_point(|it| it.end <= at)).filter(|it| it.contains(&at))
}

/// The functions that lie in no other, each with its decorators or attributes.
fn functions(lines: &[Line], texts: &[&str]) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::<Range<usize>>::new(), 0);
    while at < lines.len() {
        let Some(end) = end_of_function(lines, texts, at) else {
            at += 1;
            continue;
        };
        let free = found.last().map_or(0, |earlier| earlier.end)..at;
        let adjoining = free.rev().take_while(|&above| {
            lines[above].number + 1 == lines[above + 1].number && lines[above].indent >= lines[at].indent
        });
        let decorators =
            adjoining.filter(|&above| ["@", "#[", "["].iter().any(|sign| texts[above].starts_with(sign)));
        found.push(decorators.last().unwrap_or(at)..end);
        at = end;
    }
    found
}

/// Where the function ends that opens at `start`, if one does.
fn end_of_function(lines: &[Line], texts: &[&str], start: usize) -> Option<usize> {
    let opening = texts[start];
    let is_named_so = FUNCTION.is_match(opening);
    let may_be = is_named_so || (opening.contains('(') && !OTHER_BLOCK.is_match(opening));
    if !may_be || !opening.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return None;
    }
    let mut end = None;
    for at in (start + 1..lines.len()).filter(|&at| !ASIDE.is_match(texts[at])) {
        let is_level = lines[at].indent == lines[start].indent;
        if is_level && END.is_match(texts[at]) {
            // A call whose last argument is an object ends with `})`.
            return (is_named_so || !texts[at].starts_with("})")).then_some(at + 1);
        } else if lines[at].indent > lines[start].indent || (is_level && SEQUEL.is_match(texts[at])) {
            end = Some(at + 1);
        } else {
            break;
        }
    }
    end.filter(|_| is_named_so)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the context of the first `run(q)` in `before` is anywhere in `after`.
    fn holds(before: &str, after: &str) -> bool {
        let layout = |text: &str| Layout::new(text.lines(), false);
        let line = before.lines().position(|line| line.contains("run(q)")).unwrap() + 1;
        !layout(after).places(&layout(before).context(line, line).unwrap()).is_empty()
    }

    #[test]
    fn a_function_keeps_its_context_among_other_code_and_loses_it_with_its_check() {
        for function in [
            "def f(q):\n    check(q)\n    run(q)\n",
            "@check(q)\n@route(\n    '/'\n)\nasync def f(\n    q,\n):\n    run(q)\n",
            "def f(q)\n  check(q)\n  run(q)\nend\n",
            "pub(crate) fn f<T>(q: T)\nwhere\n    T: Q,\n{\n    check(q);\n    if a {\n        run(q);\n    }\n}\n",
            "static int f(char *q)\n{\n\tcheck(q);\n#ifdef A\n\trun(q);\n#endif\n}\n",
            "public void f(int a,\n        String q) {\n    check(q);\n    run(q);\n}\n",
            "func (s *S) f(q string) {\n\tcheck(q)\n\trun(q)\n}\n",
            "app.get('/', (q) => {\n  check(q);\n  run(q);\n});\n",
        ] {
            assert!(holds(function, &format!("import a\n\n{function}other = 1\n# a note\n")), "{function}");
            let method: String = function.lines().map(|line| format!("  {line}\r\n")).collect();
            assert!(holds(function, &format!("class A(B) {{\n  x = 1\n{method}}}\n")), "{function}");
            assert!(!holds(function, &function.replace("check(q)", "log(q)")), "{function}");
        }
    }

    #[test]
    fn nesting_and_a_new_last_line_change_a_function() {
        let function = "def f(q):\n    while safe(q):\n        log(q)\n        run(q)\n";
        assert!(holds(function, &function.replace("    ", "\t")));
        assert!(!holds(function, &function.replace("    run(q)", "run(q)")));
        assert!(!holds(function, &format!("{function}        q = input()\n")));
    }

    #[test]
    fn outside_a_function_the_nearby_lines_count() {
        for script in [
            "check(q)\nrun(q)\n",
            "check(q)\nwrap(\n    run(q)\n)\n",
            "check(q)\nif (a) {\n    run(q)\n}\n",
            "def f(q):\n    check(q)\n    q += '''\nSELECT count(a)\n'''\n    run(q)\n",
        ] {
            assert!(holds(script, &format!("import a\n\n{script}\nother = 1\n")), "{script}");
            assert!(!holds(script, &script.replace("check(q)", "log(q)")), "{script}");
        }
    }

    #[test]
    fn a_context_that_was_edited_by_hand_is_nowhere() {
        let layout = Layout::new("run(q)".lines(), false);
        let hash = layout.context(1, 1).unwrap().split_off(5);
        for sizes in ["0+0+0", "9+1+0", "0+4294967295+4294967295", "0+1", "é"] {
            assert!(!layout.has(1, 1, &format!("{sizes}{hash}")) && layout.places(sizes).is_empty());
        }
    }
}
