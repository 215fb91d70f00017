//! Reads the format `text`: a row for each line, or for each file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use deltawire_delta::scan::{ScanFile, TextFormat, batch_of};
use deltawire_storage::Store;
use deltawire_types::{DataType, Error, Result, StructField, StructType};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt};

use super::TextRecipe;
use super::errors::check_columns;
use super::lines::Lines;

#[derive(Debug)]
struct TextScan {
    lines: Lines,
    schema: StructType,
    is_whole: bool,
}

/// The column inside the files, and the way to read it.
pub fn open(recipe: &TextRecipe) -> Result<(StructType, Arc<dyn TextFormat>)> {
    let (options, declared) = (&recipe.options(), recipe.declared.clone());
    let usual = || [StructField::new("value", DataType::String, true)].into_iter().collect();
    let schema = declared.unwrap_or_else(usual);
    check_schema(&schema)?;
    let is_whole = options.flag("wholetext")?.unwrap_or(false);
    let mut lines = Lines::new(options, recipe.detects)?;
    (lines.is_indivisible, lines.keeps_mark) = (is_whole, is_whole);
    Ok((schema.clone(), Arc::new(TextScan { lines, schema, is_whole })))
}

pub fn check_schema(schema: &StructType) -> Result<()> {
    check_columns("Text", schema, |data_type| !data_type.is_string())?;
    if schema.len() > 1 {
        let message = format!("Text files hold one column, not {}.", schema.len());
        return Err(Error::analysis("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", "0A000", message));
    }
    Ok(())
}

impl TextFormat for TextScan {
    fn name(&self) -> &'static str {
        "text"
    }

    fn can_split(&self, file: &ScanFile) -> bool {
        self.lines.can_split(file)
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
            let schema = Arc::new(self.schema.to_arrow().project(&columns)?);
            let file = self.lines.open(&store, &file).await?;
            file.parse(bytes, move |text: &str, is_last| {
                let (taken, values) = match (self.is_whole, is_last) {
                    (false, _) => (text.len(), self.lines.breaks.lines(text).collect()),
                    (true, false) => (0, Vec::new()),
                    (true, true) => (text.len(), vec![text]),
                };
                let column = |_| Arc::new(StringViewArray::from_iter_values(&values)) as ArrayRef;
                Ok((taken, batch_of(&schema, columns.iter().map(column).collect(), values.len())?))
            })
        };
        batches.try_flatten_stream().boxed()
    }
}
