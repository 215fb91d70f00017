//! Feeds the text of a file to a parser in blocks of whole lines.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use deltawire_delta::scan::{ScanFile, damaged, read_failed};
use deltawire_functions::records::{LineBreaks, ambiguous_content, invalid_option};
use deltawire_storage::Store;
use deltawire_types::{Error, Options, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;

use super::charset::Charset;
use super::compression::{Chunks, Compression};

const BLOCK_BYTES: usize = 1 << 20;
/// Less than the first piece of any file that a scan divides.
const HEAD_BYTES: usize = 64 << 10;
pub const MAX_RECORD_BYTES: usize = 256 << 20;
/// The share of a file that one task looks at to infer a schema.
const SURVEY_BYTES: usize = 8 << 20;

/// How bytes become lines.
#[derive(Clone, Debug)]
pub struct Lines {
    pub breaks: LineBreaks,
    /// Whether a file must be read from its start, as when a record may span lines.
    pub is_indivisible: bool,
    /// Whether a byte-order mark names the encoding, where no option does.
    pub obeys_mark: bool,
    /// Whether a byte-order mark is part of the text.
    pub keeps_mark: bool,
    charset: Option<Charset>,
}

/// A file whose encoding is known.
pub struct TextFile {
    pub lines: Lines,
    pub name: String,
    store: Store,
    file: ScanFile,
    /// All its bytes, unpacked, if it is short and they have been read.
    content: Option<Bytes>,
}

/// The first whole lines of a file.
#[derive(Default)]
pub struct Head {
    pub text: String,
    pub is_whole: bool,
}

/// Parses the whole records that a text begins with, and says how many bytes they took.
/// With `is_last` no more text follows.
pub trait Parser<T>: FnMut(&str, bool) -> Result<(usize, T)> + Send + 'static {}
impl<T, F: FnMut(&str, bool) -> Result<(usize, T)> + Send + 'static> Parser<T> for F {}

impl Lines {
    pub fn new(options: &Options, obeys_mark: bool) -> Result<Self> {
        let (breaks, charset) = (LineBreaks::new(options)?, Charset::given(options)?);
        if !breaks.for_writing().is_ascii()
            && charset.is_some_and(|it| it.is_bytewise() && it != Charset::utf8())
        {
            return Err(invalid_option("lineSep", breaks.for_writing(), "ASCII in this encoding"));
        }
        Ok(Self { breaks, is_indivisible: false, obeys_mark, keeps_mark: false, charset })
    }

    /// If a file turns out not to be divisible after all, its first piece reads all of it.
    pub fn can_split(&self, file: &ScanFile) -> bool {
        !self.is_indivisible
            && self.breaks.are_found_from_anywhere()
            && self.charset.is_none_or(Charset::is_bytewise)
            && Compression::of_file(&file.path).is_ok_and(|it| it == Compression::None)
    }

    pub async fn open(&self, store: &Store, file: &ScanFile) -> Result<TextFile> {
        let name = store.locate(&file.path).to_string();
        let mut text = TextFile {
            lines: self.clone(),
            name,
            store: store.clone(),
            file: file.clone(),
            content: None,
        };
        if self.obeys_mark && self.charset.is_none() {
            let start = text.first_bytes().await?;
            text.lines.charset = Charset::marked(&start);
        }
        Ok(text)
    }

    /// Like `open`. Also refuses a file that is plainly not in UTF-8, if nothing names its encoding.
    pub async fn open_with_head(&self, store: &Store, file: &ScanFile) -> Result<(TextFile, Head)> {
        let mut text = Self { obeys_mark: false, ..self.clone() }.open(store, file).await?;
        let mut bytes = text.first_bytes().await?;
        let is_whole = text.content.is_some();
        text.lines.charset = self.charset.or_else(|| Charset::marked(&bytes));
        let charset = text.lines.charset.unwrap_or(Charset::utf8());
        let whole_lines = |text: &[u8]| {
            if is_whole { text.len() } else { self.breaks.end_of_last_line(text).unwrap_or(0) }
        };
        if charset.is_bytewise() {
            bytes.truncate(whole_lines(&bytes));
        }
        let (head, is_malformed) = charset.decode(&bytes);
        if text.lines.charset.is_none() && (is_malformed || bytes.iter().take(2).any(|it| *it == 0))
        {
            let remedy = "Set the option encoding, such as 'windows-1252' or 'UTF-16LE'";
            return Err(ambiguous_content(format_args!("{} is not in UTF-8", text.name), remedy));
        }
        let head = head.get(..whole_lines(head.as_bytes())).unwrap_or_default();
        Ok((
            text,
            Head { text: head.strip_prefix('\u{feff}').unwrap_or(head).to_owned(), is_whole },
        ))
    }

    /// Reads all pieces of all files on all cores, and merges what each piece yields.
    pub fn survey<T: Send + 'static>(
        &self,
        files: &[ScanFile],
        read: impl Fn(&ScanFile, Range<u64>) -> BoxStream<'static, Result<T>>,
        merge: fn(T, T) -> T,
    ) -> BoxStream<'static, Result<T>> {
        let mut pieces = Vec::new();
        for file in files {
            let step = if self.can_split(file) { SURVEY_BYTES } else { usize::MAX };
            for start in (0..file.size).step_by(step) {
                let bytes = start..file.size.min(start.saturating_add(step as u64));
                pieces.push(file.tolerance.apply(read(file, bytes)));
            }
        }
        let run = move |mut piece: BoxStream<'static, Result<T>>| async move {
            let task = SpawnedTask::spawn(async move {
                let Some(mut merged) = piece.try_next().await? else { return Ok(None) };
                while let Some(more) = piece.try_next().await? {
                    merged = merge(merged, more);
                }
                Ok(Some(merged))
            });
            task.join().await.map_err(|cause| Error::internal(cause.to_string()))?
        };
        let pieces: Vec<_> = pieces.into_iter().map(run).collect();
        let cores = datafusion::common::utils::get_available_parallelism();
        stream::iter(pieces).buffered(cores).try_filter_map(|merged| async { Ok(merged) }).boxed()
    }
}

impl TextFile {
    /// Parses the records that begin within `bytes`.
    pub fn parse<T: Send + 'static>(
        self,
        mut bytes: Range<u64>,
        parser: impl Parser<T>,
    ) -> Result<BoxStream<'static, Result<T>>> {
        if !self.lines.can_split(&self.file) {
            if bytes.start > 0 {
                return Ok(stream::empty().boxed());
            }
            bytes.end = self.file.size;
        }
        let start = bytes.start.saturating_sub(1);
        let charset = self.lines.charset.unwrap_or(Charset::utf8());
        let (charset, chunks) = charset.made_bytewise(self.chunks(start, BLOCK_BYTES)?);
        let feed = Feed {
            chunks,
            charset,
            undecoded: Vec::new(),
            text: String::new(),
            in_foreign_line: bytes.start > 0,
            may_meet_mark: bytes.start == 0 && !self.lines.keeps_mark,
            remaining: (bytes.end < self.file.size).then(|| (bytes.end - start) as usize),
            is_done: false,
            breaks: self.lines.breaks,
            name: self.name,
        };
        let blocks = stream::try_unfold((feed, parser), |(mut feed, mut parser)| async move {
            Ok(feed.next(&mut parser).await?.map(|parsed| (parsed, (feed, parser))))
        });
        Ok(blocks.boxed())
    }

    fn chunks(&self, start: u64, step: usize) -> Result<Chunks> {
        if let (Some(content), 0) = (&self.content, start) {
            return Ok(stream::iter([Ok(content.clone())]).boxed());
        }
        let (objects, path, size) = (self.store.objects(), self.file.path.clone(), self.file.size);
        let name = self.name.clone();
        let fetch = move |start: u64| {
            let (objects, path, name) = (Arc::clone(&objects), path.clone(), name.clone());
            async move {
                let bytes = objects.get_range(&path, start..size.min(start + step as u64)).await;
                Ok(bytes.map_err(|cause| read_failed(name, cause))?)
            }
        };
        let chunks = stream::iter((start..size).step_by(step)).then(fetch).boxed();
        Compression::of_file(&self.file.path)?.unpack(chunks)
    }

    async fn first_bytes(&mut self) -> Result<Bytes> {
        let (mut chunks, mut bytes) = (self.chunks(0, HEAD_BYTES)?, Vec::new());
        while bytes.len() < HEAD_BYTES
            && let Some(chunk) =
                chunks.try_next().await.map_err(|cause| read_failed(&self.name, cause))?
        {
            bytes.extend_from_slice(&chunk);
        }
        bytes.truncate(HEAD_BYTES);
        let bytes = Bytes::from(bytes);
        self.content = (bytes.len() < HEAD_BYTES).then(|| bytes.clone());
        Ok(bytes)
    }
}

struct Feed {
    breaks: LineBreaks,
    charset: Charset,
    name: String,
    chunks: Chunks,
    undecoded: Vec<u8>,
    /// Decoded, and not yet taken by the parser.
    text: String,
    /// The first line is the end of one that belongs to the piece before.
    in_foreign_line: bool,
    may_meet_mark: bool,
    /// How far from the start of `undecoded` the next piece begins, if there is one.
    remaining: Option<usize>,
    is_done: bool,
}

impl Feed {
    async fn next<T>(&mut self, parser: &mut impl Parser<T>) -> Result<Option<T>> {
        if self.is_done {
            return Ok(None);
        }
        let held = self.undecoded.len() + self.text.len();
        if held > MAX_RECORD_BYTES {
            return Err(too_long(&self.name));
        }
        // Doubling keeps the work linear when a record needs several tries.
        let wanted = self.undecoded.len() + held.min(MAX_RECORD_BYTES + 1 - held).max(BLOCK_BYTES);
        while self.undecoded.len() < wanted && !self.is_done {
            match self.chunks.try_next().await.map_err(|cause| read_failed(&self.name, cause))? {
                Some(chunk) => self.undecoded.extend_from_slice(&chunk),
                None => self.is_done = true,
            }
        }
        let own = self.take_whole_lines();
        let decoded = self.charset.decode(&self.undecoded[own.clone()]).0;
        let text = match std::mem::take(&mut self.text) {
            nothing if nothing.is_empty() => decoded,
            begun => (begun + &decoded).into(),
        };
        let (taken, parsed) = parser(&text, self.is_done)?;
        self.text.push_str(&text[taken..]);
        self.undecoded.drain(..own.end);
        Ok(Some(parsed))
    }

    /// The part of `undecoded` that is next to be parsed.
    fn take_whole_lines(&mut self) -> Range<usize> {
        let mut bytes = self.undecoded.as_slice();
        if !self.is_done {
            // It may be half of a CRLF.
            bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        }
        let last_break = self.remaining.and_then(|remaining| {
            let last_own = remaining.saturating_sub(1);
            Some(last_own + self.breaks.find(bytes.get(last_own..)?)?.end)
        });
        self.is_done |= last_break.is_some();
        let end = match last_break {
            Some(end) => end,
            None if self.is_done => bytes.len(),
            None => self.breaks.end_of_last_line(bytes).unwrap_or(0),
        };
        let mut own = &bytes[..end];
        if end > 0 && std::mem::take(&mut self.in_foreign_line) {
            own = self.breaks.find(own).map_or(&[], |at| &own[at.end..]);
        }
        if end > 0 && std::mem::take(&mut self.may_meet_mark) {
            own = own.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(own);
        }
        self.remaining = self.remaining.map(|remaining| remaining.saturating_sub(end));
        end - own.len()..end
    }
}

pub fn too_long(file: &str) -> Error {
    damaged(file, "it holds a record longer than the limit of 256 MB")
}
