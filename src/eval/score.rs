//! Pairs issues with defects, and works out precision, recall and F1.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
pub struct Counts {
    /// The known defects.
    pub expected: usize,
    /// The issues that are not minor.
    pub shown: usize,
    /// The defects that are paired with one of those.
    pub found: usize,
    /// The defects that are paired with any issue, minor or not.
    pub found_all: usize,
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            expected: a.expected + b.expected,
            shown: a.shown + b.shown,
            found: a.found + b.found,
            found_all: a.found_all + b.found_all,
        })
    }
}

/// Each is from 0 to 1, and null where there is nothing to divide by.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct Figures {
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    /// Recall with the minor issues counted.
    pub recall_all: Option<f64>,
    pub counts: Counts,
}

impl Figures {
    pub fn of(counts: Counts, partial: bool) -> Self {
        let Counts { expected, shown, found, found_all } = counts;
        let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        Self {
            precision: share(found, shown).filter(|_| !partial),
            recall: share(found, expected),
            f1: share(2 * found, shown + expected).filter(|_| !partial),
            recall_all: share(found_all, expected),
            counts,
        }
    }
}

/// For each issue, the defect that it is paired with. `matches` has the defects that each issue matches.
///
/// It makes as many pairs as there can be, and gives as many of them as it can to issues that are not minor.
pub fn pair(matches: &[Vec<usize>], is_minor: &[bool], defects: usize) -> Vec<Option<usize>> {
    let mut issue_of = vec![None; defects];
    let mut in_turn: Vec<_> = (0..matches.len()).collect();
    in_turn.sort_by_key(|&issue| is_minor[issue]);
    // An issue that has a defect may be moved to another, and never loses its pair.
    for issue in in_turn {
        place(issue, matches, &mut issue_of, &mut vec![false; defects]);
    }
    let mut defect_of = vec![None; matches.len()];
    for (defect, issue) in issue_of.into_iter().enumerate() {
        issue.into_iter().for_each(|issue| defect_of[issue] = Some(defect));
    }
    defect_of
}

fn place(issue: usize, matches: &[Vec<usize>], issue_of: &mut [Option<usize>], tried: &mut [bool]) -> bool {
    matches[issue].iter().any(|&defect| {
        let is_free = !std::mem::replace(&mut tried[defect], true)
            && issue_of[defect].is_none_or(|other| place(other, matches, issue_of, tried));
        if is_free {
            issue_of[defect] = Some(issue);
        }
        is_free
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issue_gives_way_where_that_makes_one_more_pair() {
        assert_eq!(pair(&[vec![0, 1], vec![0], vec![0]], &[false; 3], 2), [Some(1), Some(0), None]);
    }

    #[test]
    fn a_minor_issue_takes_no_defect_from_one_that_is_shown() {
        assert_eq!(pair(&[vec![0], vec![0]], &[true, false], 1), [None, Some(0)]);
        assert_eq!(pair(&[vec![0], vec![0, 1]], &[true, false], 2), [Some(0), Some(1)]);
    }
}
