//! Reads JSON files: a value on each line, or values that span lines.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltawire_delta::scan::{ScanFile, TextFormat, damaged};
use deltawire_functions::records::{JsonParser, JsonRecord, Shape, Target, malformed_record};
use deltawire_storage::Store;
use deltawire_types::{Error, Result, StructType};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::TextRecipe;
use super::errors::check_columns;
use super::lines::{Head, Lines, TextFile};
use super::scan::{self, Detection};

/// How many lines show how a file spells its values.
const SAMPLED_LINES: usize = 100;

#[derive(Debug)]
struct JsonFiles {
    parser: JsonParser,
    /// Here a file is indivisible exactly if its values may span lines.
    lines: Lines,
    detection: Detection,
    may_detect_multi_line: bool,
}

#[derive(Debug)]
struct JsonScan {
    files: Arc<JsonFiles>,
    target: Target,
    respells: bool,
}

/// The columns inside the files, and the way to read them.
pub async fn open(
    recipe: &TextRecipe,
    store: &Store,
    files: &[ScanFile],
) -> Result<(StructType, Arc<dyn TextFormat>)> {
    let (options, declared) = (&recipe.options(), recipe.declared.clone());
    let mut parser = JsonParser::new(&recipe.zone, options)?;
    parser.keeps_text = true;
    let multi_line = options.flag("multiLine")?;
    let mut lines = Lines::new(options, recipe.detects || multi_line == Some(true))?;
    lines.is_indivisible = multi_line == Some(true);
    let detection = Detection::new(recipe.detects, options, declared.as_ref());
    let may_detect_multi_line = multi_line.is_none() && options.get("lineSep").is_none();
    let respells = detection.of_values && declared.is_some();
    let format = Arc::new(JsonFiles { parser, lines, detection, may_detect_multi_line });
    let schema = match recipe.found.clone().or(declared).or_else(|| format.parser.fixed_schema()) {
        Some(schema) => schema,
        None => format.infer(store, files).await?,
    };
    check_columns("JSON", &schema, JsonParser::cannot_hold)?;
    let target = format.parser.target(schema.clone())?;
    Ok((schema, Arc::new(JsonScan { files: format, target, respells })))
}

impl JsonFiles {
    async fn open(&self, store: &Store, file: &ScanFile) -> Result<(TextFile, Head)> {
        if !self.detection.of_layout {
            return Ok((self.lines.open(store, file).await?, Head::default()));
        }
        let (mut text, head) = self.lines.open_with_head(store, file).await?;
        let start = head.text.trim_ascii_start();
        let first_line = self.lines.breaks.split(start).0;
        text.lines.is_indivisible |= self.may_detect_multi_line
            && !start.is_empty()
            && (matches!(first_line.trim_ascii(), "[" | "{")
                || self.parser.first_value_outruns(start, first_line.len(), head.is_whole));
        let has_no_record = || {
            let mut lines = self.lines.breaks.lines(start);
            !lines.any(|line| self.records_of([line]).iter().any(|it| !it.is_malformed()))
        };
        if self.detection.of_values
            && !text.lines.is_indivisible
            && has_no_record()
            && let Some(fault) = self.parser.push_all_records(&head.text, &mut Vec::new())
        {
            return Err(not_json(&text.name, &fault));
        }
        Ok((text, head))
    }

    fn records_of<'a>(&self, lines: impl IntoIterator<Item = &'a str>) -> Vec<JsonRecord<'a>> {
        let mut records = Vec::new();
        lines.into_iter().for_each(|line| self.parser.push_records(line, &mut records));
        records
    }

    /// The records of a whole file. Spark itself looks no further than the first value.
    fn document<'a>(&self, file: &str, text: &'a str) -> Result<Vec<JsonRecord<'a>>> {
        if !self.detection.of_layout {
            return Ok(self.records_of([text]));
        }
        let mut records = Vec::new();
        match self.parser.push_all_records(text, &mut records) {
            Some(fault) if self.detection.of_values => Err(not_json(file, &fault)),
            _ => Ok(records),
        }
    }

    /// Gives `each` the records of each block.
    fn parse<T: Send + 'static>(
        self: Arc<Self>,
        file: TextFile,
        bytes: Range<u64>,
        mut each: impl FnMut(&JsonParser, Vec<JsonRecord>) -> Result<T> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<T>>> {
        let (name, multi_line) = (file.name.clone(), file.lines.is_indivisible);
        file.parse(bytes, move |text: &str, is_last| {
            let (taken, records) = match (multi_line, is_last) {
                (false, _) => (text.len(), self.records_of(self.lines.breaks.lines(text))),
                (true, false) => (0, Vec::new()),
                (true, true) => (text.len(), self.document(&name, text)?),
            };
            Ok((taken, each(&self.parser, records)?))
        })
    }

    async fn infer(self: &Arc<Self>, store: &Store, files: &[ScanFile]) -> Result<StructType> {
        let read = |file: &ScanFile, bytes: Range<u64>| {
            let (format, store, file) = (Arc::clone(self), store.clone(), file.clone());
            let shapes = async move {
                let (text, _) = format.open(&store, &file).await?;
                let name = text.name.clone();
                format.parse(text, bytes, move |parser, records| {
                    parser.shape_of(records, |text| scan::in_file(&name, malformed_record(text)))
                })
            };
            shapes.try_flatten_stream().boxed()
        };
        let (mut pieces, mut shape) =
            (self.lines.survey(files, read, Shape::merge), Shape::default());
        while let Some(piece) = pieces.try_next().await? {
            shape = shape.merge(piece);
        }
        Ok(self.parser.schema(shape))
    }
}

impl TextFormat for JsonScan {
    fn name(&self) -> &'static str {
        "json"
    }

    fn can_split(&self, file: &ScanFile) -> bool {
        self.files.lines.can_split(file)
    }

    fn read(
        self: Arc<Self>,
        store: &Store,
        file: &ScanFile,
        bytes: Range<u64>,
        columns: Vec<usize>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (store, file) = (store.clone(), file.clone());
        let batches = async move {
            let (text, head) = self.files.open(&store, &file).await?;
            let (name, mut target) = (text.name.clone(), self.target.clone());
            // A document comes in one block, and is its own sample.
            let samples_block = self.respells && text.lines.is_indivisible;
            if self.respells && !samples_block {
                let lines = self.files.lines.breaks.lines(&head.text).take(SAMPLED_LINES);
                target.spellings =
                    self.files.parser.spellings(&self.files.records_of(lines), &target)?;
            }
            Arc::clone(&self.files).parse(text, bytes, move |parser, records| {
                if samples_block {
                    let sample = records.get(..SAMPLED_LINES).unwrap_or(&records);
                    target.spellings = parser.spellings(sample, &target)?;
                }
                scan::batch(&name, &target, &columns, |columns| {
                    parser.read(&records, &target, columns)
                })
            })
        };
        batches.try_flatten_stream().boxed()
    }
}

fn not_json(file: &str, fault: &str) -> Error {
    let remedy = "With the option mode='PERMISSIVE' it is read as corrupt records";
    damaged(file, format_args!("it is not valid JSON: {fault}. {remedy}"))
}
