//! Changes JSON a word at a time. Random bytes mostly break its syntax, and get no further.

const PUNCTUATION: &[u8] = b"{}[]:,\"\\\n\0";
const AWKWARD: &str = "|0|-1|1.5|1e400|2147483647|2147483648|-2147483648|9223372036854775807|\
    -9223372036854775808|18446744073709551615|null|true|false|NaN|é|%|%ff|..|/|file:/|9999-12-31|\
    +262143-12-31|interval 9223372036854775807 weeks|decimal(38,38)|decimal(0,0)|void|variant|\
    string|timestamp|long|name|id|v2";

/// Puts an awkward word, or another of `text`, in the place of one.
pub fn replace_a_word(text: &[u8], seed: u32) -> Option<Vec<u8>> {
    let (mut words, mut start) = (Vec::new(), 0);
    for word in text.split(|byte| PUNCTUATION.contains(byte)) {
        words.extend((!word.is_empty()).then_some(start..start + word.len()));
        start += word.len() + 1;
    }
    let draw = |salt: u32, count: usize| {
        (crc32fast::hash(&seed.wrapping_mul(salt).to_le_bytes()) as usize).checked_rem(count)
    };
    let awkward: Vec<_> = AWKWARD.split('|').collect();
    let old = &words[draw(1, words.len())?];
    let new = match draw(3, 3)? {
        0 => &text[words[draw(5, words.len())?].clone()],
        _ => awkward[draw(7, awkward.len())?].as_bytes(),
    };
    Some([&text[..old.start], new, &text[old.end..]].concat())
}
