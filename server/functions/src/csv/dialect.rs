//! The characters that shape CSV text.

use deltawire_types::{Error, Options, Result};
use memchr::{memchr, memmem};

use crate::records::{LineBreaks, invalid_option};

#[derive(Clone, Debug)]
pub struct Dialect {
    pub breaks: LineBreaks,
    /// Whether a line break within quotes belongs to the field.
    pub multi_line: bool,
    pub(super) separator: String,
    /// Whether two quotes within quotes stand for one, whatever `escape` is.
    pub(super) doubles_quotes: bool,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    /// What makes `escape` stand for itself.
    pub(super) escape_of_escape: Option<u8>,
    pub(super) stray_quote: StrayQuote,
    pub(super) comment: Option<u8>,
    pub(super) trim_start: bool,
    pub(super) trim_end: bool,
}

/// What becomes of a field with text after its closing quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StrayQuote {
    /// It goes on to the next separator, and keeps its quotes.
    StopAtDelimiter,
    /// It goes on to a quote that ends a field.
    StopAtClosingQuote,
    SkipValue,
    RaiseError,
}

impl Dialect {
    /// Spark trims fields by default when it writes, but not when it reads.
    pub(super) fn new(options: &Options, trims: bool) -> Result<Self> {
        let character = |key, usual: Option<u8>| match options.get(key) {
            None => Ok(usual),
            Some(text) => match text.as_bytes() {
                [] | [0] => Ok(None),
                [character] => Ok(Some(*character)),
                _ => Err(invalid_option(key, text, "one ASCII character")),
            },
        };
        let escape = character("escape", Some(b'\\'))?;
        Ok(Self {
            breaks: LineBreaks::new(options)?,
            multi_line: options.flag("multiLine")?.unwrap_or(false),
            separator: separator(options.get("sep").or(options.get("delimiter")).unwrap_or(","))?,
            doubles_quotes: false,
            quote: character("quote", Some(b'"'))?,
            escape,
            escape_of_escape: character("charToEscapeQuoteEscaping", escape)?,
            stray_quote: stray_quote(options)?,
            comment: character("comment", None)?,
            trim_start: options.flag("ignoreLeadingWhiteSpace")?.unwrap_or(trims),
            trim_end: options.flag("ignoreTrailingWhiteSpace")?.unwrap_or(trims),
        })
    }

    /// Whether a line is blank or a comment.
    pub fn skips(&self, line: &str) -> bool {
        let is_blank =
            if self.multi_line { line.is_empty() } else { line.bytes().all(|byte| byte <= b' ') };
        is_blank || self.is_comment(line)
    }

    pub(super) fn is_comment(&self, line: &str) -> bool {
        self.comment.is_some_and(|mark| line.as_bytes().first() == Some(&mark))
    }

    /// Whether a record has several fields and nothing in them, as a spreadsheet saves an empty row.
    pub(super) fn is_empty_row(&self, line: &str) -> bool {
        line.starts_with(&self.separator) && line.trim_start_matches(&self.separator).is_empty()
    }

    /// The text before the first separator, and the text after it if there is one.
    #[inline(always)]
    pub(super) fn split<'a>(&self, line: &'a str) -> (&'a str, Option<&'a str>) {
        let found = match self.separator.as_bytes() {
            [byte] => find_near(*byte, line.as_bytes()),
            several => memmem::find(line.as_bytes(), several),
        };
        found.map_or((line, None), |at| (&line[..at], Some(&line[at + self.separator.len()..])))
    }
}

/// Most fields end within a few words, sooner than a call of `memchr` pays.
#[inline(always)]
fn find_near(byte: u8, text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, _) = text[..text.len().min(48)].as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        // The lowest bit that is left lies in the first byte that is zero.
        let zeros = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        if zeros != 0 {
            return Some(8 * number + zeros.trailing_zeros() as usize / 8);
        }
    }
    memchr(byte, &text[8 * words.len()..]).map(|at| 8 * words.len() + at)
}

fn stray_quote(options: &Options) -> Result<StrayQuote> {
    const KEY: &str = "unescapedQuoteHandling";
    let given = options.get(KEY).unwrap_or("STOP_AT_DELIMITER");
    match given.to_ascii_uppercase().as_str() {
        "STOP_AT_DELIMITER" => Ok(StrayQuote::StopAtDelimiter),
        "STOP_AT_CLOSING_QUOTE" => Ok(StrayQuote::StopAtClosingQuote),
        "SKIP_VALUE" => Ok(StrayQuote::SkipValue),
        "RAISE_ERROR" => Ok(StrayQuote::RaiseError),
        "BACK_TO_DELIMITER" => Err(Error::unsupported(format_args!("the option {KEY}='{given}'"))),
        _ => {
            let expected = "STOP_AT_DELIMITER, STOP_AT_CLOSING_QUOTE, SKIP_VALUE or RAISE_ERROR";
            Err(invalid_option(KEY, given, expected))
        }
    }
}

fn separator(option: &str) -> Result<String> {
    let invalid = || invalid_option("sep", option, r"some text, with no escape but \t and \\");
    let mut separator = String::new();
    let mut chars = option.chars();
    while let Some(c) = chars.next() {
        separator.push(match (c == '\\').then(|| chars.next()) {
            None => c,
            Some(Some('t')) => '\t',
            Some(Some('\\')) => '\\',
            Some(_) => return Err(invalid()),
        });
    }
    if separator.is_empty() { Err(invalid()) } else { Ok(separator) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_separator_is_found_at_any_place_among_any_bytes() {
        for (length, other) in (0..60).flat_map(|it| [b'+', b'-', 0, 0xac].map(|byte| (it, byte))) {
            let mut text = vec![other; length];
            assert_eq!(find_near(b',', &text), None);
            for at in (0..length).rev() {
                text[at] = b',';
                assert_eq!(find_near(b',', &text), Some(at));
            }
        }
    }
}
