//! `sentences`, by the rules of Java's `BreakIterator`.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringViewBuilder};
use deltawire_types::{DataType, Error, Result};
use regex::Regex;

use super::characters::{Shape, digit, is_letter};
use crate::Typed;
use crate::call::{Call, Param};
use crate::input::Input;
use crate::nested::ELEMENT_BYTES;
use crate::scalar::string::Budget;

/// The next sentence starts after the group that took part, or else after the match.
static SENTENCE_END: Shape = Shape::new(|| {
    let (space, closing) = (r"[\t\r\f\n\x{2028}\p{Zs}]", r#"\p{Pe}\p{Pf}"'"#);
    let (period, stop) = (r".\x{FF0E}", r"!?\x{3002}\x{FF01}\x{FF1F}");
    let sign = format!(r#"["'[^\p{{L}}\p{{N}}\p{{M}}\p{{Cf}},{space}{closing}{period}{stop}]]"#);
    let dotted = format!("[{period}][{period}{closing}]*");
    [
        format!(r"\x{{2029}}|[\x{{964}}\x{{965}}]{space}*"),
        format!(r"[{stop}][{stop}{period}{closing}]*{space}*\x{{2029}}?"),
        format!(r"({dotted}{space}+)[\p{{L}}--\p{{Ll}}]"),
        format!(r"({dotted}{space}{{2,}})\p{{L}}"),
        format!(r"({dotted}{space}*){sign}+\p{{L}}"),
    ]
    .join("|")
});

static WORD: Shape = Shape::new(|| {
    let kanji = r"\x{3005}\x{4E00}-\x{9FA5}\x{F900}-\x{FA2D}";
    let (katakana, hiragana) =
        (r"\x{30A1}-\x{30FA}\x{30FD}\x{30FE}", r"\x{3041}-\x{3094}\x{309D}\x{309E}");
    let (voicing, marks) = (r"\x{3099}-\x{309C}\x{30FB}\x{30FC}", r"[\p{Mn}\p{Me}\p{Cf}]*");
    let letters = format!(r"(?:[\p{{L}}\p{{Mc}}--[{kanji}{katakana}{hiragana}{voicing}]]{marks})+");
    let digits = format!(r"(?:\p{{N}}{marks})+");
    let (in_word, in_number) = (r#"[\p{Pd}\p{Pc}\x{2027}"'.]"#, r#"["',.\x{66B}]"#);
    let word = format!(r"(?:{letters}(?:{in_word}{letters})*[\x{{964}}\x{{965}}]?)");
    let number = format!("(?:{digits}(?:{in_number}{digits})*)");
    let (before, after) = (r"[\p{Sc}#.--\x{A2}]", r"[%&\x{A2}\x{66A}\x{2030}\x{2031}]");
    let rest = format!("(?:{number}{word})*(?:{number}{after}?)?");
    format!(
        "(?:{word}|{before}|{number}{word}){rest}|{number}{after}?\
         |[{katakana}{voicing}]+|[{hiragana}{voicing}]+|[{kanji}]+"
    )
});

pub(super) fn resolve(call: Call) -> Result<Typed> {
    let array =
        |element: DataType| DataType::Array { element: element.into(), contains_null: false };
    call.expect_each(Param::Str)?.finish(array(array(DataType::String)))
}

pub(super) fn kernel(input: &Input) -> Result<ArrayRef> {
    let (texts, languages) = (input.texts(0)?, input.texts_or(1, "")?);
    let (ends, words) = (SENTENCE_END.regex()?, WORD.regex()?);
    let mut lists = ListBuilder::new(ListBuilder::new(StringViewBuilder::new()));
    let mut budget = Budget::default();
    for row in 0..input.rows {
        if languages.get(row).is_some_and(|language| language.eq_ignore_ascii_case("th")) {
            return Err(Error::unsupported("`sentences` in Thai, which needs a dictionary"));
        }
        let mut rest = texts.get(row).unwrap_or_default();
        while !rest.is_empty() {
            let (sentence, later) = rest.split_at(sentence_length(ends, rest));
            for word in words.find_iter(sentence).map(|word| word.as_str()) {
                if word.starts_with(|c: char| is_letter(c) || digit(c).is_some()) {
                    budget.spend(word.len() + ELEMENT_BYTES)?;
                    lists.values().values().append_value(word);
                }
            }
            lists.values().append(true);
            rest = later;
        }
        lists.append(texts.get(row).is_some());
    }
    Ok(Arc::new(lists.finish()))
}

fn sentence_length(ends: &Regex, text: &str) -> usize {
    let end = ends.captures(text).and_then(|groups| groups.iter().flatten().last());
    end.map_or(text.len(), |end| end.end())
}
