//! A YAML file that users keep, edited so that only our own lines change.
//!
//! Each edit is made twice: as a splice in the text and as a change to the tree. The new text is
//! accepted only if it parses to that tree, so a layout that nobody foresaw is refused, never damaged.

mod node;
mod render;
mod splice;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use serde_json::{Value, json};

use super::Home;
use crate::base::{Refusal, refuse};
pub use node::Node;
use node::NodeKind;
use splice::{SourceText, Splice};

const BOM: &str = "\u{feff}";

/// One step of a path from the root.
#[derive(Debug, Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Item(usize),
}

pub struct Document {
    name: String,
    bom: &'static str,
    text: String,
    pub root: Node,
}

/// What [`Document::edit_around`] made of a text.
pub struct Around {
    pub text: String,
    /// The bytes of `text` that the edit did not see.
    pub gap: Range<usize>,
    /// The rest of `text`.
    pub seen: Document,
}

/// Changes to the children of one collection, in the text and in the tree.
struct Edit<'a> {
    splices: Vec<Splice>,
    path: Vec<Step<'a>>,
    change: Box<dyn FnOnce(&mut NodeKind) + 'a>,
}

impl<'a> Edit<'a> {
    fn new(splices: Vec<Splice>, path: &[Step<'a>], change: impl FnOnce(&mut NodeKind) + 'a) -> Self {
        Self { splices, path: path.to_vec(), change: Box::new(change) }
    }
}

impl Home {
    /// A YAML file of the home. A missing one is empty.
    pub(super) fn document(&self, relative: &str) -> Result<Document> {
        Document::parse(&self.shown(relative), &self.read_exact(relative)?.unwrap_or_default())
    }

    /// Edits a YAML file of the home under the writers' lock. A missing one starts as `blank`.
    pub(super) fn edit<T: Default>(
        &self,
        relative: &str,
        blank: &str,
        change: impl FnOnce(&mut Document) -> Result<T>,
    ) -> Result<T> {
        let mut result = T::default();
        self.rewrite(relative, blank, |text| {
            let mut document = Document::parse(&self.shown(relative), text)?;
            result = change(&mut document)?;
            Ok(document.into_text())
        })?;
        Ok(result)
    }
}

impl Document {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let (bom, text) = split_bom(text);
        let root = Node::parse(text).map_err(|problem| Refusal(format!("{name}: {problem}")))?;
        Ok(Self { name: name.to_owned(), bom, text: text.to_owned(), root })
    }

    pub fn into_text(mut self) -> String {
        self.text.insert_str(0, self.bom);
        self.text
    }

    /// The bytes of the file that hold `items` of a list. Empty unless the rest means the same without them.
    pub fn gap(&self, list: &[Step], items: Range<usize>) -> Range<usize> {
        let lines = self.at(list).and_then(|list| self.source().separable(list, items));
        lines.map_or(0..0, |lines| lines.start + self.bom.len()..lines.end + self.bom.len())
    }

    /// `text` after `edit`, which does not see a [`Document::gap`] and so costs the same however long
    /// that is. It may change what comes before the gap or after it, not both.
    pub fn edit_around(
        name: &str,
        text: &str,
        gap: Range<usize>,
        edit: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<Around> {
        let edited = |text: &str| {
            let mut document = Self::parse(name, text)?;
            edit(&mut document).map(|()| document)
        };
        let (head, tail) = (&text[..gap.start], &text[gap.end..]);
        let (seen, gap) = match edited(&[head, tail].concat()) {
            Ok(seen) => (seen, &text[gap]),
            // Only the whole text gives a refusal its true line.
            Err(_) => (edited(text)?, ""),
        };
        let ends = [seen.bom, &seen.text].concat();
        let at = if gap.is_empty() { 0 } else { ends.strip_suffix(tail).map_or(head.len(), str::len) };
        Ok(Around { text: [&ends[..at], gap, &ends[at..]].concat(), gap: at..at + gap.len(), seen })
    }

    /// A refusal that points at the line of `node`.
    pub fn refusal(&self, node: &Node, problem: impl std::fmt::Display) -> anyhow::Error {
        let line = self.text[..node.span.start].matches('\n').count() + 1;
        Refusal(format!("{}: line {line}: {problem}", self.name)).into()
    }

    /// Refuses a map that has a key twice, as one of the two values would be dropped.
    pub fn require_distinct_keys(&self, map: &Node) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        let mut names = map.pairs().iter().filter_map(|(name, _)| Some((name, name.text()?)));
        match names.find(|(_, text)| !seen.insert(text.to_lowercase())) {
            Some((name, text)) => {
                Err(self
                    .refusal(name, format!("`{text}` is there twice in one entry; a dash may be missing")))
            }
            None => Ok(()),
        }
    }

    pub fn at(&self, path: &[Step]) -> Option<&Node> {
        path.iter().try_fold(&self.root, |node, step| match step {
            Step::Key(key) => node.get(key),
            Step::Item(index) => node.items().get(*index),
        })
    }

    /// The path of the file's list: the root if that is a list, else `key`.
    pub fn list_path<'a>(&self, key: &'a str) -> Vec<Step<'a>> {
        if matches!(self.root.kind, NodeKind::List(_)) { Vec::new() } else { vec![Step::Key(key)] }
    }

    /// The items at [`Document::list_path`]. A file that holds something else is refused.
    pub fn entries(&self, key: &str) -> Result<&[Node]> {
        let node = self.at(&self.list_path(key)).unwrap_or(&self.root);
        if node.items().is_empty() && !node.is_empty() {
            return Err(self.refusal(node, format_args!("expected a list under `{key}:`")));
        }
        Ok(node.items())
    }

    /// Sets the value of a key, making the maps that lead to it.
    pub fn set(&mut self, parent: &[Step], key: &str, value: Value) -> Result<()> {
        if self.at(parent).is_none_or(Node::is_empty) {
            return self.fill(parent, json!({key: value}));
        }
        self.set_each(&[parent.to_vec()], key, &value)
    }

    /// Gives a key the same value in several maps, none of which is empty or holds another.
    pub fn set_each(&mut self, maps: &[Vec<Step>], key: &str, value: &Value) -> Result<()> {
        let (source, mut edits) = (self.source(), Vec::new());
        for (path, map) in maps.iter().filter_map(|path| Some((path, self.at(path)?))) {
            if !matches!(map.kind, NodeKind::Map(_)) {
                return Err(self.refusal(map, "expected keys and values"));
            }
            let (new, pairs, index) = (Node::from(value), map.pairs(), map.position(key));
            let splice = match index {
                Some(index) if pairs[index].1 == new => continue,
                Some(index) => source.replace(map, index, value),
                None => source.insert(map, pairs.len(), &[json!({key: value})], false),
            };
            edits.push(Edit::new(vec![splice], path, move |kind| match (kind, index) {
                (NodeKind::Map(pairs), Some(index)) => pairs[index].1 = new,
                (NodeKind::Map(pairs), None) => pairs.push((key.into(), new)),
                _ => {}
            }));
        }
        self.apply(edits)
    }

    /// Inserts an item into a list, making the list if need be.
    pub fn insert(&mut self, list: &[Step], index: usize, item: Value) -> Result<()> {
        self.insert_as(list, vec![(index, item)], false)
    }

    /// Adds items at the end of a list, making the list if need be.
    pub fn append(&mut self, list: &[Step], items: Vec<Value>) -> Result<()> {
        let end = self.at(list).map_or(0, |list| list.items().len());
        self.insert_as(list, items.into_iter().map(|item| (end, item)).collect(), false)
    }

    /// Inserts items that each take one line. Their indexes ascend, and count the items that are there now.
    pub fn insert_lines(&mut self, list: &[Step], items: Vec<(usize, Value)>) -> Result<()> {
        if items.is_empty() || self.at(list).is_some_and(|list| !list.is_empty()) {
            return self.insert_as(list, items, true);
        }
        // A placeholder has the list laid out as a block, in the file's own indentation.
        let placeholder = Step::Item(items.len());
        self.insert(list, 0, json!(0))?;
        self.insert_as(list, items, true)?;
        self.remove(list, placeholder)
    }

    /// Removes a pair or an item, if it is there.
    pub fn remove(&mut self, parent: &[Step], child: Step) -> Result<()> {
        self.remove_each(&[parent.to_vec()], &[child])
    }

    /// Removes these pairs or items, as far as they are there, from several collections of which none holds another.
    pub fn remove_each(&mut self, parents: &[Vec<Step>], children: &[Step]) -> Result<()> {
        let (source, mut edits) = (self.source(), Vec::new());
        for (path, node) in parents.iter().filter_map(|path| Some((path, self.at(path)?))) {
            let position = |child: &Step| match *child {
                Step::Key(key) => node.position(key),
                Step::Item(index) => (index < node.items().len()).then_some(index),
            };
            let gone: BTreeSet<_> = children.iter().filter_map(position).collect();
            if gone.is_empty() {
                continue;
            }
            if node.is_alias() {
                return Err(self.refusal(node, "an alias cannot be edited; write its value out"));
            }
            edits.push(Edit::new(source.remove(node, &gone), path, move |kind| {
                let mut stays = (0..).map(|index| !gone.contains(&index));
                match kind {
                    NodeKind::Map(pairs) => pairs.retain(|_| stays.next() == Some(true)),
                    NodeKind::List(items) => items.retain(|_| stays.next() == Some(true)),
                    _ => {}
                }
            }));
        }
        self.apply(edits)
    }

    fn insert_as(&mut self, path: &[Step], new: Vec<(usize, Value)>, one_line: bool) -> Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        let Some(list) = self.at(path).filter(|list| !list.is_empty()) else {
            return self.fill(path, new.into_iter().map(|(_, item)| item).collect());
        };
        if !matches!(list.kind, NodeKind::List(_)) {
            return Err(self.refusal(list, "expected a list"));
        }
        let source = self.source();
        let splice = |together: &[(usize, Value)]| {
            let additions = Vec::from_iter(together.iter().map(|(_, item)| json!([item])));
            source.insert(list, together[0].0, &additions, one_line)
        };
        let splices = new.chunk_by(|a, b| a.0 == b.0).map(splice).collect();
        self.apply(vec![Edit::new(splices, path, move |kind| {
            if let NodeKind::List(items) = kind {
                let (mut old, mut taken) = (std::mem::take(items).into_iter(), 0);
                for (index, item) in &new {
                    items.extend(old.by_ref().take(index - taken).chain([item.into()]));
                    taken = *index;
                }
                items.extend(old);
            }
        })])
    }

    /// Puts a collection where there is nothing, or an empty one.
    fn fill(&mut self, path: &[Step], value: Value) -> Result<()> {
        match path.split_last() {
            Some((Step::Key(key), parent)) => self.set(parent, key, value),
            Some((Step::Item(_), _)) => refuse!("{}: an entry is empty; remove it", self.name),
            None => {
                let splice = self.source().fill(&self.root, &value);
                self.apply(vec![Edit::new(vec![splice], path, move |kind| *kind = Node::from(&value).kind)])
            }
        }
    }

    fn source(&self) -> SourceText<'_> {
        SourceText::new(&self.text, &self.root)
    }

    /// Splices the text, and checks the result against the tree as the edits leave it. However many they are,
    /// the text is parsed once.
    fn apply(&mut self, edits: Vec<Edit>) -> Result<()> {
        let (mut splices, mut is_sound) = (Vec::new(), true);
        for Edit { splices: more, path, change } in edits {
            splices.extend(more);
            is_sound &=
                path.iter().try_fold(&mut self.root, child_mut).map(|node| change(&mut node.kind)).is_some();
        }
        splices.sort_by_key(|(bytes, _)| bytes.start);
        let Some((first, _)) = splices.first() else { return Ok(()) };
        let line = self.text[..first.start].matches('\n').count() + 1;
        let (mut text, mut copied, line_end) = (String::new(), 0, line_end(&self.text));
        for (bytes, new) in splices {
            text.extend([
                self.text.get(copied..bytes.start).unwrap_or_default(),
                &new.replace('\n', line_end),
            ]);
            copied = bytes.end;
        }
        self.text = text + &self.text[copied..];
        match Node::parse(&self.text) {
            Ok(root) if is_sound && root == self.root => {
                self.root = root;
                Ok(())
            }
            _ if self.text.replace("\r\n", "").contains('\r') => {
                refuse!("{}: line {line}: lines end with CR alone; save the file with LF or CRLF", self.name)
            }
            _ => refuse!(
                "{}: line {line}: an edit here would change what other lines mean; write this part as plain keys and lists",
                self.name
            ),
        }
    }
}

fn child_mut<'a>(node: &'a mut Node, step: &Step) -> Option<&'a mut Node> {
    let index = match step {
        Step::Key(key) => node.position(key)?,
        Step::Item(index) => *index,
    };
    match (&mut node.kind, step) {
        (NodeKind::Map(pairs), Step::Key(_)) => pairs.get_mut(index).map(|(_, value)| value),
        (NodeKind::List(items), Step::Item(_)) => items.get_mut(index),
        _ => None,
    }
}

/// The byte order mark that `text` starts with, which may be empty, and the rest.
pub fn split_bom(text: &str) -> (&'static str, &str) {
    text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest))
}

/// The line end that new lines in `text` get: that of its first line.
pub fn line_end(text: &str) -> &'static str {
    if text.split('\n').next().is_some_and(|line| line.ends_with('\r')) { "\r\n" } else { "\n" }
}
