//! Reads CSV files.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltawire_delta::scan::{ScanFile, TextFormat, damaged};
use deltawire_functions::records::{
    Clues, Csv, SAMPLED_RECORDS, Spelling, Target, invalid_option, merge_columns,
};
use deltawire_storage::Store;
use deltawire_types::{DataType, Error, Options, Result, StructType};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;

use super::TextRecipe;
use super::errors::check_columns;
use super::lines::{Head, Lines, TextFile};
use super::scan::{self, Detection};

#[derive(Debug)]
struct CsvFiles {
    csv: Csv,
    lines: Lines,
    options: Options,
    declared: Option<StructType>,
    detection: Detection,
    skipped_lines: usize,
}

/// One file, and the way to read it.
struct CsvFile {
    csv: Csv,
    text: TextFile,
    head: Head,
    skipped_lines: usize,
}

#[derive(Debug)]
struct CsvScan {
    files: Arc<CsvFiles>,
    target: Target,
}

/// The columns inside the files, and the way to read them.
pub async fn open(
    recipe: &TextRecipe,
    store: &Store,
    files: &[ScanFile],
) -> Result<(StructType, Arc<dyn TextFormat>)> {
    let (options, declared) = (&recipe.options(), recipe.declared.clone());
    let csv = Csv::new(&recipe.zone, options)?;
    let skipped = options.get("skipRows").unwrap_or("0");
    let skipped_lines =
        skipped.parse().map_err(|_| invalid_option("skipRows", skipped, "a number of lines"))?;
    let mut lines = Lines::new(options, recipe.detects)?;
    lines.is_indivisible = csv.dialect.multi_line || skipped_lines > 0;
    let detects = recipe.detects && (csv.header || declared.is_some());
    let detection = Detection::new(detects, options, declared.as_ref());
    let options = options.clone();
    let format = Arc::new(CsvFiles { csv, lines, options, declared, detection, skipped_lines });
    let schema = match recipe.found.as_ref().or(format.declared.as_ref()) {
        Some(schema) => schema.clone(),
        None => format.infer(store, files).await?,
    };
    check_columns("CSV", &schema, Csv::cannot_hold)?;
    let target = Target::new(schema.clone(), &format.csv.malformed)?;
    Ok((schema, Arc::new(CsvScan { files: format, target })))
}

impl CsvFiles {
    async fn open(self: Arc<Self>, store: Store, file: ScanFile) -> Result<CsvFile> {
        let (mut csv, mut skipped_lines) = (self.csv.clone(), self.skipped_lines);
        if !self.detection.of_layout {
            let text = self.lines.open(&store, &file).await?;
            return Ok(CsvFile { csv, text, head: Head::default(), skipped_lines });
        }
        let (mut text, head) = self.lines.open_with_head(&store, &file).await?;
        let names = self.declared.iter().flat_map(|it| it.iter()).map(|field| field.name.as_str());
        let names = names.filter(|name| *name != self.csv.malformed.column).collect_vec();
        let clues = Clues {
            text: skip_lines(&csv, &head.text, &mut skipped_lines.clone()),
            is_whole: head.is_whole,
            options: &self.options,
            columns: self.declared.is_some().then_some(names),
            is_from_engine: is_from_engine(&file),
        };
        skipped_lines += csv.adapt(clues).map_err(|error| scan::in_file(&text.name, error))?;
        text.lines.is_indivisible |= csv.dialect.multi_line;
        Ok(CsvFile { csv, text, head, skipped_lines })
    }

    /// Opens the file once the stream is read, and goes on with what `parse` makes of it.
    fn read<T: Send + 'static>(
        self: &Arc<Self>,
        store: &Store,
        file: &ScanFile,
        parse: impl FnOnce(CsvFile) -> Result<BoxStream<'static, Result<T>>> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let opened = Arc::clone(self).open(store.clone(), file.clone());
        async move { parse(opened.await?) }.try_flatten_stream().boxed()
    }

    async fn infer(self: &Arc<Self>, store: &Store, files: &[ScanFile]) -> Result<StructType> {
        let names = self.first_record(store, files).await?;
        let (width, respells) = (names.len(), self.detection.of_values);
        let mut types = vec![DataType::Null; width];
        if self.csv.infers_types {
            let read = |file: &ScanFile, bytes: Range<u64>| {
                self.read(store, file, move |file| {
                    let spellings = file.csv.inferred_spellings(
                        first_records(&file.csv, &file.sample()),
                        &vec![respells; width],
                    )?;
                    let mut types = vec![DataType::Null; width];
                    file.parse(bytes, move |csv, _, records| {
                        csv.widen(&mut types, records, &spellings)?;
                        Ok(types.clone())
                    })
                })
            };
            let mut pieces = self.lines.survey(files, read, merge_columns);
            while let Some(piece) = pieces.try_next().await? {
                types = merge_columns(types, piece);
            }
        }
        Ok(self.csv.schema(names, types))
    }

    async fn first_record(
        self: &Arc<Self>,
        store: &Store,
        files: &[ScanFile],
    ) -> Result<Vec<String>> {
        for file in files {
            let bytes = 0..file.size;
            let firsts = self.read(store, file, move |file| {
                file.parse(bytes, |csv, header, records| {
                    Ok(header.or(records.first().copied()).map(|first| csv.cells(first)))
                })
            });
            let mut firsts = file.tolerance.apply(firsts);
            while let Some(first) = firsts.try_next().await? {
                if let Some(cells) = first {
                    return Ok(cells);
                }
            }
        }
        Ok(Vec::new())
    }
}

impl CsvFile {
    /// The first lines of the table.
    fn sample(&self) -> Head {
        let text = skip_lines(&self.csv, &self.head.text, &mut self.skipped_lines.clone());
        Head { text: text.to_owned(), is_whole: self.head.is_whole }
    }

    /// Gives `each` the records of each block, and the header if the block has it.
    fn parse<T: Send + 'static>(
        self,
        bytes: Range<u64>,
        mut each: impl FnMut(&Csv, Option<&str>, Vec<&str>) -> Result<T> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<T>>> {
        let Self { csv, text, skipped_lines, .. } = self;
        let mut lines_ahead = if bytes.start == 0 { skipped_lines } else { 0 };
        let mut header_ahead = csv.header && bytes.start == 0;
        text.parse(bytes, move |text: &str, is_last| {
            let table = skip_lines(&csv, text, &mut lines_ahead);
            let (taken, mut records) = csv.records(table, is_last);
            let has_header = !records.is_empty() && std::mem::take(&mut header_ahead);
            let header = has_header.then(|| records.remove(0));
            Ok((text.len() - table.len() + taken, each(&csv, header, records)?))
        })
    }
}

impl TextFormat for CsvScan {
    fn name(&self) -> &'static str {
        "csv"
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
        Arc::clone(&self.files).read(store, file, move |file| {
            let (name, mut target) = (file.text.name.clone(), self.target.clone());
            let respells = self.files.detection.of_values && target.corrupt_column.is_none();
            let mut unsampled = respells.then(|| file.sample());
            // The first block holds the sample, so a clean file need not be parsed twice.
            if let Some(sample) = unsampled.take_if(|_| bytes.start > 0) {
                target.spellings = self.spellings(&file.csv, &sample, &columns)?;
            }
            file.parse(bytes, move |csv, header, records| {
                if let Some(fault) = header.and_then(|header| csv.header_fault(header, &target)) {
                    return Err::<_, Error>(damaged(&name, fault));
                }
                if let Some(sample) = &unsampled {
                    let literal = csv.read(records.clone(), &target, &columns);
                    if !literal.as_ref().is_ok_and(|literal| literal.is_doubtful) {
                        return scan::batch(&name, &target, &columns, |_| literal);
                    }
                    target.spellings = self.spellings(csv, sample, &columns)?;
                    unsampled = None;
                }
                scan::batch(&name, &target, &columns, |columns| csv.read(records, &target, columns))
            })
        })
    }
}

impl CsvScan {
    fn spellings(
        &self,
        csv: &Csv,
        sample: &Head,
        columns: &[usize],
    ) -> Result<Vec<Option<Spelling>>> {
        let fields = self.target.schema.iter().enumerate();
        let typed = fields.map(|(at, it)| columns.contains(&at) && !it.data_type.is_string());
        let (typed, records) = (typed.collect_vec(), first_records(csv, sample));
        match &self.files.declared {
            Some(schema) => csv.declared_spellings(records, schema, &typed),
            None => csv.inferred_spellings(records, &typed),
        }
    }
}

/// Those below the header.
fn first_records<'a>(csv: &Csv, sample: &'a Head) -> Vec<&'a str> {
    let records = csv.records(&sample.text, sample.is_whole).1.into_iter();
    records.skip(usize::from(csv.header)).take(SAMPLED_RECORDS).collect()
}

/// What follows the first `count` lines. `count` is left with those that are still to come.
fn skip_lines<'a>(csv: &Csv, mut text: &'a str, count: &mut usize) -> &'a str {
    while *count > 0 && !text.is_empty() {
        text = csv.dialect.breaks.split(text).1;
        *count -= 1;
    }
    text
}

/// Whether the file is named as Spark and its kin name theirs.
fn is_from_engine(file: &ScanFile) -> bool {
    let number = file.path.filename().and_then(|name| name.strip_prefix("part-")?.get(..5));
    number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
}
