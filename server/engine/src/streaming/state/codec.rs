//! Rows as bytes that are equal when the rows are. The form lasts only as long as the process.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType as Arrow;
use arrow::row::{RowConverter, Rows, SortField};
use deltawire_types::{Result, conform};
use itertools::Itertools;

pub(crate) struct Codec {
    types: Vec<Arrow>,
    converter: RowConverter,
}

pub(crate) struct Encoded {
    /// `None` if there are no columns.
    rows: Option<Rows>,
    count: usize,
}

impl Codec {
    pub(super) fn new(types: &[Arrow]) -> Result<Self> {
        let converter = RowConverter::new(types.iter().cloned().map(SortField::new).collect())?;
        Ok(Self { types: types.to_vec(), converter })
    }

    pub fn encode(&self, columns: &[ArrayRef], count: usize) -> Result<Encoded> {
        let columns = self.conformed(columns)?;
        let rows = (!columns.is_empty()).then(|| self.converter.convert_columns(&columns));
        Ok(Encoded { rows: rows.transpose()?, count })
    }

    /// The bytes must have come from [`Self::encode`].
    pub fn decode<'a>(&self, rows: impl Iterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        if self.types.is_empty() {
            return Ok(Vec::new());
        }
        let (parser, rows) = (self.converter.parser(), rows.collect_vec());
        self.conformed(&self.converter.convert_rows(rows.iter().map(|row| parser.parse(row)))?)
    }

    fn conformed(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        columns.iter().zip(&self.types).map(|(column, wanted)| conform(column, wanted)).collect()
    }
}

impl Encoded {
    pub fn get(&self, row: usize) -> &[u8] {
        self.rows.as_ref().map_or(&[], |rows| rows.row(row).data())
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count).map(|row| self.get(row))
    }
}
