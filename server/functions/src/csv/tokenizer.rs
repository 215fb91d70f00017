//! Splits CSV text into records and fields as Spark does, stray quotes included.

use memchr::{memchr, memchr3};

use super::dialect::{Dialect, StrayQuote};

/// Walks over the records of a text.
pub(super) struct Tokenizer<'d, 'a> {
    dialect: &'d Dialect,
    /// What follows the last whole record.
    pub rest: &'a str,
    /// Whether some field has had text after its closing quote.
    pub saw_stray_quote: bool,
    /// Whether some record has ended within quotes.
    pub saw_open_quote: bool,
    is_last: bool,
    unescaped: String,
}

impl<'d, 'a> Tokenizer<'d, 'a> {
    /// With `is_last` no more text follows.
    pub fn new(dialect: &'d Dialect, text: &'a str, is_last: bool) -> Self {
        let (saw_stray_quote, saw_open_quote, unescaped) = Default::default();
        Self { dialect, rest: text, saw_stray_quote, saw_open_quote, is_last, unescaped }
    }

    /// The text of the next record that is not blank or a comment.
    pub fn next_record(&mut self) -> Option<&'a str> {
        let dialect = self.dialect;
        while !self.rest.is_empty() {
            let (line, after) = dialect.breaks.split(self.rest);
            if dialect.skips(line) {
                self.rest = after;
                continue;
            }
            let has_quote =
                || dialect.quote.and_then(|quote| memchr(quote, line.as_bytes())).is_some();
            let record;
            (record, self.rest) = if dialect.multi_line && has_quote() {
                self.spanning_record()?
            } else {
                (line, after)
            };
            return Some(record);
        }
        None
    }

    /// The fields of a record, with an empty text for a missing one.
    pub fn cells(&mut self, record: &str) -> Vec<String> {
        let mut cells = Vec::new();
        self.fields(record, |_, text| cells.push(text.unwrap_or_default().to_owned()));
        cells
    }

    /// Gives `field` each field's position and text, which is `None` if empty and unquoted.
    /// Returns the number of fields.
    pub(super) fn fields(
        &mut self,
        record: &str,
        mut field: impl FnMut(usize, Option<&str>),
    ) -> usize {
        let dialect = self.dialect;
        let (mut count, mut rest) = (0, Some(record));
        while let Some(text) = rest {
            let value = if let Some(inside) = self.opening_quote(text) {
                let after = self.unquote(inside);
                self.saw_open_quote |= after.is_none();
                let (stray, more) = dialect.split(after.unwrap_or_default());
                let is_stray = !stray.trim_ascii().is_empty();
                if is_stray {
                    let quote = char::from(dialect.quote.unwrap_or_default());
                    self.unescaped.insert(0, quote);
                    self.unescaped.push(quote);
                    self.unescaped += stray;
                    self.saw_stray_quote = true;
                }
                if dialect.multi_line && self.unescaped.contains("\r\n") {
                    self.unescaped = self.unescaped.replace("\r\n", "\n");
                }
                let is_skipped = is_stray && dialect.stray_quote == StrayQuote::SkipValue;
                rest = more;
                (!is_skipped).then_some(self.unescaped.as_str())
            } else {
                let (mut value, more) = dialect.split(text);
                if dialect.trim_start {
                    value = value.trim_ascii_start();
                }
                if dialect.trim_end {
                    value = value.trim_ascii_end();
                }
                rest = more;
                Some(value).filter(|value| !value.is_empty())
            };
            field(count, value);
            count += 1;
        }
        count
    }

    /// A record that goes on past the line breaks within its quotes, unless more text is needed.
    fn spanning_record(&mut self) -> Option<(&'a str, &'a str)> {
        let (dialect, text) = (self.dialect, self.rest);
        let mut rest = text;
        let mut line_end = 0;
        loop {
            if let Some(inside) = self.opening_quote(rest) {
                rest = match self.unquote(inside) {
                    Some(after) => after,
                    None => return self.is_last.then_some((text, "")),
                };
            }
            let start = text.len() - rest.len();
            if start >= line_end {
                line_end = start + dialect.breaks.split(rest).0.len();
            }
            match dialect.split(&text[start..line_end]) {
                (_, Some(more)) => rest = &text[line_end - more.len()..],
                (_, None) => {
                    return Some((&text[..line_end], dialect.breaks.split(&text[line_end..]).1));
                }
            }
        }
    }

    /// The text after the quote, if the field begins with one.
    #[inline]
    fn opening_quote<'t>(&self, mut text: &'t str) -> Option<&'t str> {
        if self.dialect.trim_start {
            text = self.after_blanks(text);
        }
        (text.as_bytes().first() == Some(&self.dialect.quote?)).then(|| &text[1..])
    }

    fn after_blanks<'t>(&self, text: &'t str) -> &'t str {
        text.trim_start_matches(|c| {
            (c == ' ' || c == '\t') && !self.dialect.separator.starts_with(c)
        })
    }

    /// Whether a quote that `after` follows is the closing one.
    fn closes(&self, after: &str) -> bool {
        self.dialect.stray_quote != StrayQuote::StopAtClosingQuote || {
            let next = self.after_blanks(after);
            next.is_empty()
                || next.starts_with(&self.dialect.separator)
                || next.starts_with(['\r', '\n'])
                || next.starts_with(self.dialect.breaks.for_writing())
        }
    }

    /// Unescapes up to the closing quote. Returns what follows it.
    fn unquote<'t>(&mut self, mut text: &'t str) -> Option<&'t str> {
        let dialect = self.dialect;
        let quote = dialect.quote?;
        let escape = dialect.escape.unwrap_or(quote);
        let guard = dialect.escape_of_escape.unwrap_or(escape);
        self.unescaped.clear();
        loop {
            let Some(at) = memchr3(quote, escape, guard, text.as_bytes()) else {
                self.unescaped += text;
                return None;
            };
            self.unescaped += &text[..at];
            let (found, next) = (text.as_bytes()[at], text.as_bytes().get(at + 1).copied());
            text = &text[at + 1..];
            let escapes_quote = found == escape || (found == quote && dialect.doubles_quotes);
            match next {
                Some(next)
                    if (escapes_quote && next == quote) || (found == guard && next == escape) =>
                {
                    self.unescaped.push(char::from(next));
                    text = &text[1..];
                }
                _ if found == quote && next != Some(quote) && self.closes(text) => {
                    return Some(text);
                }
                _ => self.unescaped.push(char::from(found)),
            }
        }
    }
}
