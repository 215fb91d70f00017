//! Variants in a file, and the Parquet columns that hold one part of them, so that no others are read.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StructArray};
use arrow::datatypes::{DataType as Arrow, Fields};
use deltawire_types::variant::Step;
use deltawire_types::{DataType, Result, conform};
use parquet::file::metadata::RowGroupMetaData;

use super::Footer;
use crate::shredding::{METADATA, TYPED_VALUE, VALUE};

/// Leaves are counted across the whole file.
pub struct Part {
    pub root: usize,
    pub path: Vec<Step>,
    metadata: Option<usize>,
    typed: Vec<usize>,
    /// The `value` leaves, each with whether a `typed_value` that is read stands beside it.
    encoded: Vec<(usize, bool)>,
}

/// A column of the file, and its first leaf.
#[derive(Clone, Copy)]
struct Node<'a>(&'a Arrow, usize);

/// Whether a stored struct has the fields of a variant.
pub fn is_variant(fields: &Fields) -> bool {
    let is_binary = |name| {
        let found = fields.find(name).map(|(_, field)| field.data_type());
        matches!(found, Some(Arrow::Binary | Arrow::BinaryView))
    };
    is_binary(METADATA) && (is_binary(VALUE) || fields.find(TYPED_VALUE).is_some())
}

pub fn has_dates(stored: &Arrow) -> bool {
    match stored {
        Arrow::Struct(fields) => fields.iter().any(|field| has_dates(field.data_type())),
        Arrow::List(element) => has_dates(element.data_type()),
        leaf => leaf.is_temporal(),
    }
}

/// The stored bytes as they are, unless a value is missing and so stands for JSON's null.
pub fn unshredded(stored: &StructArray) -> Result<ArrayRef> {
    let part =
        |name| stored.column_by_name(name).filter(|it| it.null_count() <= stored.null_count());
    let (Arrow::Struct(fields), Some(value), Some(metadata)) =
        (DataType::Variant.to_arrow(), part(VALUE), part(METADATA))
    else {
        return crate::shredding::assemble(stored, &[]);
    };
    let parts = vec![conform(value, &Arrow::Binary)?, conform(metadata, &Arrow::Binary)?];
    Ok(Arc::new(StructArray::try_new(fields, parts, stored.nulls().cloned())?))
}

impl Part {
    /// `root` is a top-level column that holds variants.
    pub fn new(footer: &Footer, root: usize, path: &[Step]) -> Self {
        let first = footer.first_leaves.get(root).copied().unwrap_or_default();
        let mut group = Node(footer.reader.schema().field(root).data_type(), first);
        let metadata = group.child(METADATA).map(|leaf| leaf.1);
        let mut part = Self { root, path: path.to_vec(), metadata, typed: vec![], encoded: vec![] };
        for step in path {
            let inner = group.child(TYPED_VALUE).and_then(|typed| match step {
                Step::Key(name) => typed.child(name),
                Step::Index(_) => typed.element(),
            });
            let Some(inner) = inner else {
                part.encoded.extend(group.child(VALUE).map(|leaf| (leaf.1, false)));
                return part;
            };
            group = inner;
        }
        part.add_group(group);
        part
    }

    /// Where a row group has every value in its typed column, nothing else is needed.
    pub fn leaves(&self, row_group: &RowGroupMetaData) -> Vec<usize> {
        let is_unused = |leaf: usize| {
            row_group.columns().get(leaf).is_some_and(|chunk| {
                let nulls = chunk.statistics().and_then(|stats| stats.null_count_opt());
                nulls.is_some_and(|nulls| i64::try_from(nulls) == Ok(chunk.num_values()))
            })
        };
        let encoded = self.encoded.iter().filter(|(leaf, typed)| !(*typed && is_unused(*leaf)));
        let mut leaves: Vec<usize> = encoded.map(|(leaf, _)| *leaf).collect();
        leaves.extend(self.metadata.filter(|_| !leaves.is_empty() || self.typed.is_empty()));
        leaves.extend(&self.typed);
        leaves
    }

    fn add_group(&mut self, group: Node) {
        let typed = group.child(TYPED_VALUE);
        self.encoded.extend(group.child(VALUE).map(|leaf| (leaf.1, typed.is_some())));
        match typed {
            Some(Node(Arrow::Struct(fields), first)) => {
                children(fields, first).for_each(|(_, field)| self.add_group(field));
            }
            Some(typed) => match typed.element() {
                Some(element) => self.add_group(element),
                None => self.typed.extend(typed.leaves()),
            },
            None => {}
        }
    }
}

impl<'a> Node<'a> {
    fn child(self, name: &str) -> Option<Self> {
        let Arrow::Struct(fields) = self.0 else { return None };
        children(fields, self.1).find(|(own, _)| *own == name).map(|(_, child)| child)
    }

    fn element(self) -> Option<Self> {
        let Arrow::List(element) = self.0 else { return None };
        Some(Self(element.data_type(), self.1))
    }

    fn leaves(self) -> Range<usize> {
        let end = match self.0 {
            Arrow::Struct(fields) => {
                fields.iter().fold(self.1, |first, it| Node(it.data_type(), first).leaves().end)
            }
            Arrow::List(part) | Arrow::Map(part, _) => Node(part.data_type(), self.1).leaves().end,
            _ => self.1 + 1,
        };
        self.1..end
    }
}

impl Footer {
    /// The leaves of a top-level column.
    pub(crate) fn leaves(&self, root: usize) -> Range<usize> {
        let all = self.reader.parquet_schema().num_columns();
        let first = |root| self.first_leaves.get(root).copied().unwrap_or(all);
        first(root)..first(root + 1)
    }
}

fn children(fields: &Fields, first: usize) -> impl Iterator<Item = (&str, Node<'_>)> {
    fields.iter().scan(first, |next, field| {
        let node = Node(field.data_type(), *next);
        *next = node.leaves().end;
        Some((field.name().as_str(), node))
    })
}
