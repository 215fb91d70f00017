//! Rows that come with the request: uploaded batches and `VALUES`.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions, make_array, new_empty_array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::datasource::MemTable;
use deltawire_functions as functions;
use deltawire_syntax::plan::Expr;
use deltawire_types::{
    DataType, Error, ErrorKind, Literal, Result, StructField, StructType, conform,
};

use super::Resolver;
use super::relation::Relation;
use crate::memory::copied_bytes;
use crate::rows::{Rows, conform_batch};

/// Larger batches are sliced, as operators size their work by the batch.
const BATCH_ROWS: usize = 8192;

impl Resolver {
    pub(super) fn local(
        &mut self,
        schema: &StructType,
        batches: &[RecordBatch],
    ) -> Result<Relation> {
        let schema: StructType = schema
            .iter()
            .map(|field| StructField {
                data_type: field.data_type.without_lengths(),
                ..field.clone()
            })
            .collect();
        let convert = |batch: &RecordBatch| {
            if batch.num_columns() != schema.len() {
                let message = format!(
                    "The uploaded rows have {} columns, but their schema has {}.",
                    batch.num_columns(),
                    schema.len()
                );
                return Err(Error::analysis("NUM_COLUMNS_MISMATCH", "42826", message));
            }
            let mut columns = Vec::new();
            for (column, field) in batch.columns().iter().zip(schema.iter()) {
                self.session().hold_upload(unpacked_bytes(column))?;
                let sent = DataType::from_arrow(column.data_type())?;
                let column = conform(column, &sent.to_arrow())?;
                let same_form = sent.to_arrow() == field.data_type.to_arrow();
                columns.push(if same_form {
                    column
                } else {
                    functions::cast_array(&self.context, &column, &sent, &field.data_type, false)?
                });
            }
            conform_batch(&schema, &columns, batch.num_rows())
        };
        let batches = batches.iter().map(convert).collect::<Result<_>>()?;
        self.rows(Rows { schema, batches })
    }

    pub(crate) fn rows(&mut self, Rows { schema, batches }: Rows) -> Result<Relation> {
        let stored = numbered_schema(&schema);
        let mut slices = Vec::new();
        for batch in batches {
            let rows = batch.num_rows();
            let batch = RecordBatch::try_new_with_options(
                Arc::clone(&stored),
                batch.columns().to_vec(),
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )?;
            slices.extend(
                (0..rows)
                    .step_by(BATCH_ROWS)
                    .map(|start| batch.slice(start, BATCH_ROWS.min(rows - start))),
            );
        }
        // DataFusion would deal this many batches to the cores itself, by size and out of order.
        let (count, cores) = (slices.len(), self.engine().cores());
        let parts = if count < cores { 1 } else { cores };
        let mut slices = slices.into_iter();
        let part = |index| slices.by_ref().take((count + index) / parts).collect();
        let table = MemTable::try_new(stored, (0..parts).map(part).collect())?;
        self.scan("rows", &schema, Arc::new(table))
    }

    pub(super) fn inline_table(&mut self, rows: &[Vec<Expr>]) -> Result<Relation> {
        let first = rows.first().map_or(&[][..], Vec::as_slice);
        let mut columns: Vec<Vec<Literal>> = vec![Vec::with_capacity(rows.len()); first.len()];
        for (number, row) in rows.iter().enumerate() {
            if row.len() != first.len() {
                let message = format!(
                    "Row {} of VALUES has {} columns, but the first has {}.",
                    number + 1,
                    row.len(),
                    first.len()
                );
                return Err(Error::new(
                    ErrorKind::Parse,
                    "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH",
                    "42000",
                    message,
                ));
            }
            for (column, expr) in columns.iter_mut().zip(row) {
                column.push(match expr {
                    Expr::Literal(literal) if self.bindings.collation.is_none() => literal.clone(),
                    expr => self.constant(expr)?.ok_or_else(|| {
                        Error::analysis(
                            "INVALID_INLINE_TABLE.CANNOT_EVALUATE_EXPRESSION_IN_INLINE_TABLE",
                            "42000",
                            format!(
                                "Row {} of VALUES holds something other than a constant.",
                                number + 1
                            ),
                        )
                    })?,
                });
            }
        }
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (position, (cells, first)) in columns.iter().zip(first).enumerate() {
            let name = if let Expr::Alias { name, .. } = first {
                name.clone()
            } else {
                format!("col{}", position + 1)
            };
            let data_type = self.common_type(&name, cells)?;
            let mut parts = vec![new_empty_array(&data_type.to_arrow())];
            for run in cells.chunk_by(|left, right| left.data_type == right.data_type) {
                let values = deltawire_types::ScalarValue::iter_to_array(
                    run.iter().map(|cell| cell.value.clone()),
                )?;
                let own_type = run.first().map_or(&data_type, |cell| &cell.data_type);
                parts.push(functions::cast_array(
                    &self.context,
                    &values,
                    own_type,
                    &data_type,
                    false,
                )?);
            }
            arrays.push(arrow::compute::concat(
                &parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            )?);
            fields.push(StructField::new(
                name,
                data_type,
                cells.iter().any(|cell| cell.value.is_null()),
            ));
        }
        self.rows(Rows::from_columns(fields.into_iter().collect(), &arrays)?)
    }

    /// Unlike `UNION`, `VALUES` never mixes strings with other types.
    fn common_type(&self, name: &str, cells: &[Literal]) -> Result<DataType> {
        cells.iter().try_fold(DataType::Null, |common, cell| {
            let mixes_strings = matches!((&common, &cell.data_type), (text, other) | (other, text) if text.is_string() && !other.is_string() && *other != DataType::Null);
            functions::wider_type(&self.context, &common, &cell.data_type).filter(|_| !mixes_strings).ok_or_else(|| {
                let message = format!("The column `{name}` of VALUES mixes {common} and {}.", cell.data_type);
                Error::new(ErrorKind::Parse, "INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE", "42000", message).with("colName", format!("`{name}`"))
            })
        })
    }
}

/// What the dictionaries in an uploaded column come to when their values are written out.
fn unpacked_bytes(column: &dyn Array) -> usize {
    let parts = column.to_data().child_data().iter().cloned().map(make_array).collect::<Vec<_>>();
    let within = parts.iter().map(|part| unpacked_bytes(part)).fold(0, usize::saturating_add);
    let Some(packed) = column.as_any_dictionary_opt().filter(|it| !it.values().is_empty()) else {
        return within;
    };
    let values = packed.values();
    // Strings go on sharing their text.
    let is_text = matches!(DataType::from_arrow(values.data_type()), Ok(DataType::String));
    let size = |at| if is_text { 0 } else { copied_bytes(&values.slice(at, 1)) + within };
    let sizes: Vec<_> = (0..values.len()).map(size).collect();
    packed.normalized_keys().into_iter().map(|key| sizes[key]).fold(within, usize::saturating_add)
}

/// The Arrow form of `schema` with a number after each name, since DataFusion takes no duplicates.
pub(super) fn numbered_schema(schema: &StructType) -> SchemaRef {
    let field = |(position, field): (usize, &StructField)| {
        Field::new(format!("{}:{position}", field.name), field.data_type.to_arrow(), field.nullable)
    };
    Arc::new(Schema::new(schema.iter().enumerate().map(field).collect::<Vec<_>>()))
}
