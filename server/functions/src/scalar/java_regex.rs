//! Java's regular expressions.
//!
//! `translate` rewrites a pattern for two engines. The plain one takes linear time, and is used
//! wherever it finds what Java finds. The other backtracks, up to a limit.

mod class;
mod escape;
mod property;
mod translate;

use std::fmt::Display;
use std::ops::Range;
use std::sync::OnceLock;

use deltawire_types::{Error, ErrorKind, Result};
use fancy_regex::RegexInput;
use translate::{Dialect, Outline, translate};

use crate::errors::excerpt;
use crate::statement::check_interrupt;

const BACKTRACK_LIMIT: usize = 10_000_000;
const COMPILED_BYTES_LIMIT: usize = 100 << 20;
/// The line ends that the plain engine does not know.
const RARE_LINE_ENDS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

pub(super) struct JavaRegex {
    pattern: String,
    outline: Outline,
    plain: Option<regex::Regex>,
    backtracking: OnceLock<Result<fancy_regex::Regex>>,
}

pub(super) struct Found<'t> {
    pub span: Range<usize>,
    groups: Vec<Option<&'t str>>,
}

impl<'t> Found<'t> {
    /// `None` for a group that took no part in the match.
    pub fn group(&self, index: usize) -> Option<&'t str> {
        self.groups.get(index).copied().flatten()
    }
}

impl JavaRegex {
    pub fn compile(pattern: &str) -> Result<Self> {
        check_interrupt()?;
        let (source, outline) = translate(pattern, Dialect::Plain)?;
        let plain = (!outline.backtracks)
            .then(|| regex::RegexBuilder::new(&source).size_limit(COMPILED_BYTES_LIMIT).build());
        let plain = plain.transpose().map_err(|cause| beyond_engine(pattern, cause))?;
        Ok(Self { pattern: pattern.into(), outline, plain, backtracking: OnceLock::new() })
    }

    pub fn group_count(&self) -> usize {
        self.outline.groups
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.outline.names.get(name).copied()
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.plain_for(text) {
            Some(plain) => Ok(plain.is_match(text)),
            None => self.backtracking()?.is_match(text).map_err(|_| self.exhausted()),
        }
    }

    /// The matches, without their groups.
    pub fn find<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Found<'t>>> {
        self.matches(text, false)
    }

    pub fn captures<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Found<'t>>> {
        self.matches(text, true)
    }

    /// Java allows an empty match straight after a longer one.
    pub fn matches<'t>(
        &self,
        text: &'t str,
        with_groups: bool,
    ) -> impl Iterator<Item = Result<Found<'t>>> {
        let (plain, mut next) = (self.plain_for(text), Some((0, true)));
        std::iter::from_fn(move || {
            let (from, adjoins) = next.take()?;
            let found = match plain {
                Some(plain) => {
                    check_interrupt().map(|()| search_plainly(plain, text, from, with_groups))
                }
                None => self.backtrack(text, from, adjoins),
            };
            next = match &found {
                Ok(Some(Found { span, .. })) if span.is_empty() => {
                    let skipped = text.get(span.end..).and_then(|rest| rest.chars().next());
                    skipped.map(|c| (span.end + c.len_utf8(), false))
                }
                Ok(Some(Found { span, .. })) => Some((span.end, true)),
                _ => None,
            };
            found.transpose()
        })
    }

    /// The plain engine has other ideas of `$` and `^` around a line end that closes the text.
    fn plain_for(&self, text: &str) -> Option<&regex::Regex> {
        let Outline { has_dollar, is_multiline, .. } = self.outline;
        let ends_line = || text.ends_with(['\n', '\r']) || text.ends_with(RARE_LINE_ENDS);
        let differs = ((has_dollar || is_multiline) && ends_line())
            || (is_multiline && (text.is_empty() || text.contains(RARE_LINE_ENDS)));
        self.plain.as_ref().filter(|_| !differs)
    }

    fn backtracking(&self) -> Result<&fancy_regex::Regex> {
        check_interrupt()?;
        let build = || {
            let dialect = Dialect::Backtracking { groups: self.outline.groups };
            let ascii_fold: fn(char) -> char = |c| c.to_ascii_lowercase();
            fancy_regex::RegexBuilder::new(&translate(&self.pattern, dialect)?.0)
                .backtrack_limit(BACKTRACK_LIMIT)
                .delegate_size_limit(COMPILED_BYTES_LIMIT)
                .backref_fold((!self.outline.folds_unicode).then_some(ascii_fold))
                .allow_input_assertion_overrides(self.outline.continues)
                .build()
                .map_err(|cause| beyond_engine(&self.pattern, cause))
        };
        self.backtracking.get_or_init(build).as_ref().map_err(Error::clone)
    }

    /// `adjoins` says whether the match before ended at `from`, which `\G` asks.
    fn backtrack<'t>(
        &self,
        text: &'t str,
        from: usize,
        adjoins: bool,
    ) -> Result<Option<Found<'t>>> {
        let input = RegexInput::new(text).from_pos(from).continue_from_previous_match_end(adjoins);
        let found = self.backtracking()?.captures_input(input).map_err(|_| self.exhausted())?;
        Ok(found.and_then(|found| {
            let groups = found.iter().map(|group| group.map(|group| group.as_str())).collect();
            Some(Found { span: found.get(0)?.range(), groups })
        }))
    }

    fn exhausted(&self) -> Error {
        let message = format!(
            "The regular expression {} backtracks too much on one value. Look for a repetition \
             inside another, or make one possessive.",
            excerpt(&self.pattern)
        );
        Error::new(ErrorKind::Runtime, "REGEX_BACKTRACK_LIMIT_EXCEEDED", "54000", message)
    }
}

fn search_plainly<'t>(
    regex: &regex::Regex,
    text: &'t str,
    from: usize,
    with_groups: bool,
) -> Option<Found<'t>> {
    if !with_groups {
        return Some(Found { span: regex.find_at(text, from)?.range(), groups: Vec::new() });
    }
    let found = regex.captures_at(text, from)?;
    let groups = found.iter().map(|group| group.map(|group| group.as_str())).collect();
    Some(Found { span: found.get(0)?.range(), groups })
}

/// For a pattern that is valid, but too large or too odd for its engine.
fn beyond_engine(pattern: &str, cause: impl Display) -> Error {
    let cause = cause.to_string();
    let cause = cause.lines().last().unwrap_or_default().trim_end_matches('.');
    Error::unsupported(format_args!("the regular expression {} ({cause})", excerpt(pattern)))
}
