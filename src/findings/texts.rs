//! A list of texts that takes one allocation, since a file may have millions of lines.

#[derive(Default)]
pub struct Texts {
    joined: String,
    /// Where in `joined` each ends.
    ends: Vec<usize>,
}

impl Texts {
    /// Each of `lines` without its white space.
    pub fn squashed<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut texts = Self::default();
        lines.for_each(|line| texts.push(line.split_whitespace()));
        texts
    }

    fn push<'a>(&mut self, parts: impl IntoIterator<Item = &'a str>) {
        self.joined.extend(parts);
        self.ends.push(self.joined.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| &self[index])
    }

    /// The indexes of the first and the last text of each place where `quote`, which is not empty, stands.
    pub fn find(&self, quote: &str) -> impl Iterator<Item = (usize, usize)> {
        let index_at = |offset| self.ends.partition_point(|&end| end <= offset);
        self.joined.match_indices(quote).map(move |(at, _)| (index_at(at), index_at(at + quote.len() - 1)))
    }
}

impl std::ops::Index<usize> for Texts {
    type Output = str;

    fn index(&self, index: usize) -> &str {
        &self.joined[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }
}

impl<'a> FromIterator<&'a str> for Texts {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let mut texts = Self::default();
        all.into_iter().for_each(|text| texts.push([text]));
        texts
    }
}
