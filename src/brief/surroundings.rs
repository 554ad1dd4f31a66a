//! What a reviewer opens first beside a diff: the whole of each changed function, and where changed names are used.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{LazyLock, Once};

use anyhow::Result;
use indexmap::IndexSet;
use regex::Regex;

use super::shown;
use crate::base::text;
use crate::base::text::pattern;
use crate::findings::Layout;
use crate::outbound::private_files;
use crate::repo::{ChangedFile, DiffLine, Hunk, Patterns, Snapshot};

/// What a line costs in a prompt beside its text: its number, its sign and its end.
const GUTTER_BYTES: usize = 7;
const LARGEST_FILE_BYTES: usize = 1 << 20;
/// A function's name is looked for in so many of its first lines, as decorators may come before it.
const OPENING_LINES: usize = 4;
const MOST_NAMES: usize = 40;
const SHORTEST_NAME: usize = 3;
const MOST_MATCHES: usize = 4_000;
/// A name with more uses than this is a common word, and its uses say nothing about the change.
const COMMON_USES: usize = 60;
const USES_SHOWN: usize = 6;
const LONGEST_USE_BYTES: usize = 160;

const USES: &str = "# Where changed names are used\n\nThese lines lie outside the changed functions. They were found by name, so some may \
                    mean something else.";

/// A line that declares a name which other code may use.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:def|fn|fun|func|function|sub|class|struct|enum|interface|trait)\s+(?:\([^)]*\)\s*|self\.)?([A-Za-z_]\w*)|",
        r"^(?:(?:export|pub|const|let|var|static|type)\s+)+([A-Za-z_]\w*)|^([A-Z][A-Z0-9_]+)\s*[:=]"
    ))
});
static CALLED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)([A-Za-z_]\w*)\s*(?:=\s*(?:async\s*)?)?\("));
static NOT_SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(^|/)(vendor|node_modules|third_party|dist)/|\.(min\.js|map|lock|json|snap|svg|po)$|(^|/)CHANGE",
    )
});

/// A changed function, of which the diff shows only a part or all.
struct Function {
    file: usize,
    lines: RangeInclusive<usize>,
    /// What its lines outside the diff cost.
    bytes: usize,
}

pub struct Surroundings {
    /// The files, with as many of their changed functions whole as there was room for.
    pub files: Vec<ChangedFile>,
    /// The section on the uses of changed names.
    pub uses: String,
    /// The files that it quotes.
    pub quoted: BTreeSet<String>,
}

impl Surroundings {
    /// Has another thread compile the patterns that [`Self::of`] needs. That takes as long as several runs of git.
    pub fn prepare() {
        static BEGUN: Once = Once::new();
        BEGUN.call_once(|| {
            std::thread::spawn(|| {
                Layout::prepare();
                for pattern in [&DECLARATION, &CALLED, &NOT_SOURCE] {
                    LazyLock::force(pattern);
                }
            });
        });
    }

    /// Adds at most `room` bytes to the diff of `files`, and no line of a file that is `excluded`.
    pub fn of(snapshot: &Snapshot, files: &[&ChangedFile], excluded: &Patterns, room: usize) -> Result<Self> {
        let mut files: Vec<_> = files.iter().map(|&file| file.clone()).collect();
        let (mut sources, mut functions, mut names) =
            (HashMap::new(), Vec::new(), changed_declarations(&files));
        for (index, file) in
            files.iter().enumerate().filter(|(_, file)| file.skip.is_none() && file.removed + file.added > 0)
        {
            let Some(source) = source_of(snapshot, file)? else { continue };
            let (known, edited) = (shown_lines(file), edited_lines(file));
            for lines in Layout::new(source.iter().map(String::as_str), false).functions() {
                if edited.iter().any(|(before, after)| lines.contains(before) && lines.contains(after)) {
                    names.extend(
                        source[lines.start() - 1..*lines.end()]
                            .iter()
                            .take(OPENING_LINES)
                            .find_map(|line| name_of(line)),
                    );
                    let unknown = lines.clone().filter(|number| !known.contains(number));
                    let bytes = unknown.map(|number| source[number - 1].len() + GUTTER_BYTES).sum();
                    functions.push(Function { file: index, lines, bytes });
                }
            }
            sources.insert(index, source);
        }
        let (uses, quoted) = uses(snapshot, &files, &functions, excluded, names, room / 3)?;

        functions.sort_by_key(|function| function.bytes);
        let (mut left, mut wanted) = (room.saturating_sub(uses.len()), BTreeMap::<_, Vec<_>>::new());
        for Function { file, lines, bytes } in functions {
            let Some(rest) = left.checked_sub(bytes) else { break };
            left = rest;
            wanted.entry(file).or_default().extend(lines);
        }
        for (index, mut lines) in wanted {
            lines.sort_unstable();
            files[index].hunks = widened(std::mem::take(&mut files[index].hunks), &lines, &sources[&index]);
        }
        Ok(Self { files, uses, quoted })
    }
}

/// The lines of a file that the diff does not show whole.
fn source_of(snapshot: &Snapshot, file: &ChangedFile) -> Result<Option<Vec<String>>> {
    let text = if matches!(file.status, "added" | "deleted") { None } else { snapshot.text(&file.path)? };
    let text = text.filter(|text| text.len() <= LARGEST_FILE_BYTES);
    Ok(text.map(|text| text.trim_start_matches('\u{feff}').lines().map(String::from).collect()))
}

fn shown_lines(file: &ChangedFile) -> HashSet<usize> {
    file.hunks.iter().flat_map(Hunk::new_numbers).collect()
}

/// For each edit, two lines of the new file that a function has to hold to be changed by it.
fn edited_lines(file: &ChangedFile) -> Vec<(usize, usize)> {
    let mut edited = Vec::new();
    for hunk in &file.hunks {
        for (line, next) in hunk.lines().zip(hunk.lines().skip(1)) {
            match (line.sign, next.sign) {
                (' ', '-') => edited.push((line.number, line.number)),
                (_, '+') => edited.push((next.number, next.number)),
                _ => {}
            }
        }
    }
    edited
}

/// `hunks` with the `wanted` lines of the new file around them. Hunks that then touch become one.
fn widened(hunks: Vec<Hunk>, wanted: &[usize], source: &[String]) -> Vec<Hunk> {
    let (mut wide, mut last, mut wanted) = (Vec::<Hunk>::new(), None, wanted.iter().copied().peekable());
    let mut add = |first: usize, end: usize, hunk: Hunk| {
        match wide.last_mut().filter(|_| last == Some(first - 1)) {
            Some(open) => hunk.lines().for_each(|line| open.push(line)),
            None => wide.push(hunk),
        }
        last = Some(end);
    };
    let plain = |number: usize| Hunk::new("", [DiffLine { sign: ' ', number, text: &source[number - 1] }]);
    for hunk in hunks {
        let (first, end) = hunk.span().unwrap_or((1, 1));
        while let Some(number) = wanted.next_if(|&number| number <= end) {
            if number < first {
                add(number, number, plain(number));
            }
        }
        add(first, end, hunk);
    }
    wanted.for_each(|number| add(number, number, plain(number)));
    wide
}

fn declared(line: &str) -> Option<String> {
    DECLARATION.captures(line)?.iter().skip(1).flatten().next().map(|name| name.as_str().to_owned())
}

/// The name of the function that `line` opens.
fn name_of(line: &str) -> Option<String> {
    let is_decorator = line.trim_start().starts_with(['@', '#', '[']);
    declared(line).or_else(|| Some(CALLED.captures(line)?[1].to_owned())).filter(|_| !is_decorator)
}

/// The names whose declarations the change removes or rewrites. Their uses are the likeliest to be left wrong.
fn changed_declarations(files: &[ChangedFile]) -> IndexSet<String> {
    let lines =
        files.iter().filter(|file| file.skip.is_none()).flat_map(|file| &file.hunks).flat_map(Hunk::lines);
    lines.filter(|line| line.sign == '-').filter_map(|line| declared(line.text)).collect()
}

fn uses(
    snapshot: &Snapshot,
    files: &[ChangedFile],
    functions: &[Function],
    excluded: &Patterns,
    mut names: IndexSet<String>,
    room: usize,
) -> Result<(String, BTreeSet<String>)> {
    names.retain(|name| name.len() >= SHORTEST_NAME && !name.starts_with("__"));
    names.truncate(MOST_NAMES);
    if names.is_empty() || room <= USES.len() {
        return Ok(Default::default());
    }
    let mut in_diff: HashMap<_, _> =
        files.iter().map(|file| (file.path.as_str(), (file.skip, shown_lines(file)))).collect();
    for Function { file, lines, .. } in functions {
        in_diff.entry(&files[*file].path).and_modify(|(_, known)| known.extend(lines.clone()));
    }
    let mut by_name = vec![Vec::new(); names.len()];
    for found in snapshot.find_words(&Vec::from_iter(names.iter().map(String::as_str)), MOST_MATCHES)? {
        let is_known = in_diff
            .get(found.path.as_str())
            .is_some_and(|(skip, lines)| skip.is_some() || lines.contains(&found.number));
        if is_known
            || private_files::is_named_as_env(&found.path)
            || NOT_SOURCE.is_match(&found.path)
            || excluded.matches(&found.path)
        {
            continue;
        }
        let words: HashSet<_> = found.text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let line = format!(
            "{}:{}: {}\n",
            shown(&found.path),
            found.number,
            text::head(found.text.trim(), LONGEST_USE_BYTES)
        );
        for index in words.into_iter().filter_map(|word| names.get_index_of(word)) {
            by_name[index].push((found.path.clone(), line.clone()));
        }
    }
    let (mut section, mut quoted) = (String::new(), BTreeSet::new());
    for (name, lines) in
        names.iter().zip(by_name).filter(|(_, lines)| (1..=COMMON_USES).contains(&lines.len()))
    {
        let more = lines
            .len()
            .checked_sub(USES_SHOWN)
            .filter(|more| *more > 0)
            .map(|more| format!("({more} more)\n"));
        let (paths, lines): (Vec<_>, String) = lines.into_iter().take(USES_SHOWN).unzip();
        let block = format!("## {name}\n{lines}{}", more.unwrap_or_default());
        if USES.len() + section.len() + block.len() <= room {
            section += &block;
            quoted.extend(paths);
        }
    }
    Ok((if section.is_empty() { section } else { format!("{USES}\n\n{section}") }, quoted))
}
