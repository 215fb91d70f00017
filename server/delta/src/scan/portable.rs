//! A scan as data for other processes: what its partitions have in common, and each one's share.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use deltawire_storage::{PortableStore, Storage, Store, Usage};
use deltawire_types::{Error, Result, ScalarValue, StructType};
use object_store::path::Path;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::source::{FileScan, Piece};
use super::{Format, Hidden, RowMask, ScanFile, ScanSpec, Selection, TextFormat, Tolerance};
use crate::actions::DeletionVectorDescriptor;
use crate::{ColumnMapping, deletion_vector};

/// A plan's node that scans files.
#[derive(Clone, Copy)]
pub struct ScanNode<'a>(&'a FileScan);

#[derive(Serialize, Deserialize)]
pub struct PortableScan {
    store: PortableStore,
    schema: StructType,
    mapping: ColumnMapping,
    partition_columns: Vec<usize>,
    hidden: Vec<Hidden>,
    /// Positions among the columns on offer, each with its name in the output.
    columns: Vec<(usize, String)>,
    limit: Option<usize>,
}

/// What one partition reads, with each partition value as a `V`.
#[derive(Serialize, Deserialize)]
pub struct PortableShare<V>(Vec<PortablePiece<V>>);

#[derive(Serialize, Deserialize)]
struct PortablePiece<V> {
    bytes: Range<u64>,
    name: String,
    path: String,
    size: u64,
    modified: i64,
    partition_values: Vec<V>,
    rows: Option<u64>,
    deletion_vector: Option<DeletionVectorDescriptor>,
    mask: Option<PortableMask>,
    base_row_id: Option<i64>,
    default_row_commit_version: Option<i64>,
    tolerance: Tolerance,
}

#[derive(Serialize, Deserialize)]
enum PortableMask {
    Only(ByteBuf),
    Except(ByteBuf),
}

impl<'a> ScanNode<'a> {
    pub fn of(node: &'a Arc<dyn ExecutionPlan>) -> Option<Self> {
        node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref().map(Self)
    }

    /// The size of the files that it may have to read. A bare limit is met by their first rows.
    pub fn bytes(self) -> u64 {
        if self.0.limit.is_some() && self.0.filters.exact.is_empty() {
            return 0;
        }
        self.0.selection.files.iter().map(|file| file.size).fold(0, u64::saturating_add)
    }

    pub fn text_format(self) -> Option<&'a Arc<dyn TextFormat>> {
        match &self.0.spec.format {
            Format::Parquet => None,
            Format::Text(format) => Some(format),
        }
    }

    /// They are over every column on offer.
    pub fn filters(self) -> &'a [PhysicalExprRef] {
        &self.0.filters.exact
    }

    /// Whether a process that does not see this machine's disk would find no rows, and no fault.
    pub fn skips_missing_local_files(self) -> bool {
        let files = &self.0.selection.files;
        self.0.spec.store.is_local() && files.iter().any(|file| file.tolerance.of_absence)
    }

    /// Asks now what the store would ask at each read, which another process cannot.
    pub fn check_access(self) -> Result<()> {
        let store = &self.0.spec.store;
        for file in self.0.selection.files.iter().filter(|_| store.is_scoped()) {
            let vector = file.deletion_vector.as_ref();
            let vector = vector.map(|it| deletion_vector::file_path(store, it)).transpose()?;
            for path in vector.iter().flatten().chain([&file.path]) {
                store.check(path, Usage::Read)?;
            }
        }
        Ok(())
    }

    pub fn portable(self) -> PortableScan {
        let ScanSpec { store, format: _, schema, mapping, partition_columns, hidden } =
            self.0.spec.as_ref().clone();
        let names = self.0.schema.fields().iter().map(|field| field.name().clone());
        PortableScan {
            store: PortableStore::of(&store),
            schema,
            mapping,
            partition_columns,
            hidden,
            columns: self.0.projection.iter().copied().zip(names).collect(),
            limit: self.0.limit,
        }
    }

    pub fn share<V>(
        self,
        partition: usize,
        encode: impl Fn(&ScalarValue) -> Result<V>,
    ) -> Result<PortableShare<V>> {
        let piece = |piece: &Piece| {
            let file = self.0.selection.files.get(piece.file).ok_or_else(|| broken("a file"))?;
            PortablePiece::of(file.clone(), piece.bytes.clone(), &encode)
        };
        let pieces = self.0.partitions.get(partition).ok_or_else(|| broken("a partition"))?;
        Ok(PortableShare(pieces.iter().map(piece).collect::<Result<_>>()?))
    }
}

impl PortableScan {
    /// Every column on offer.
    pub fn table(&self) -> SchemaRef {
        let hidden = self.hidden.iter().map(Hidden::field);
        self.schema.iter().cloned().chain(hidden).collect::<StructType>().to_arrow()
    }

    /// A scan with a partition for each of `shares`.
    pub fn into_plan<V>(
        self,
        storage: &Storage,
        format: impl FnOnce(&Store) -> Result<Format>,
        filters: Vec<PhysicalExprRef>,
        shares: Vec<PortableShare<V>>,
        decode: impl Fn(V) -> Result<ScalarValue>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Self { store, schema, mapping, partition_columns, hidden, columns, limit } = self;
        let store = store.open(storage)?;
        let format = format(&store)?;
        let spec = ScanSpec { store, format, schema, mapping, partition_columns, hidden };
        let (mut selection, mut partitions) = (Selection::default(), Vec::new());
        for share in shares {
            let mut pieces = Vec::new();
            for piece in share.0 {
                pieces.push(Piece { file: selection.files.len(), bytes: piece.bytes.clone() });
                selection.files.push(piece.into_file(&decode)?);
            }
            partitions.push(pieces);
        }
        let (projection, names): (_, Vec<_>) = columns.into_iter().unzip();
        let mut scan = FileScan::of_pieces(Arc::new(spec), selection, projection, partitions)?;
        let fields = scan.schema.fields().iter().zip(names);
        let fields = fields.map(|(field, name)| field.as_ref().clone().with_name(name));
        scan.schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        (scan.filters.exact, scan.limit) = (filters, limit);
        Ok(DataSourceExec::from_data_source(scan))
    }
}

impl<V> PortablePiece<V> {
    fn of(
        file: ScanFile,
        bytes: Range<u64>,
        encode: impl Fn(&ScalarValue) -> Result<V>,
    ) -> Result<Self> {
        let packed = |rows: &RoaringTreemap| {
            let mut packed = Vec::with_capacity(rows.serialized_size());
            rows.serialize_into(&mut packed).map(|()| packed.into()).map_err(|_| broken("a mask"))
        };
        Ok(Self {
            bytes,
            name: file.name,
            path: file.path.into(),
            size: file.size,
            modified: file.modified,
            partition_values: file.partition_values.iter().map(encode).collect::<Result<_>>()?,
            rows: file.rows,
            deletion_vector: file.deletion_vector,
            mask: match file.mask {
                Some(RowMask::Only(rows)) => Some(PortableMask::Only(packed(&rows)?)),
                Some(RowMask::Except(rows)) => Some(PortableMask::Except(packed(&rows)?)),
                None => None,
            },
            base_row_id: file.base_row_id,
            default_row_commit_version: file.default_row_commit_version,
            tolerance: file.tolerance,
        })
    }

    fn into_file(self, decode: impl Fn(V) -> Result<ScalarValue>) -> Result<ScanFile> {
        let rows = |packed: ByteBuf| {
            let rows = RoaringTreemap::deserialize_from(packed.as_slice());
            rows.map(Arc::new).map_err(|_| broken("a mask"))
        };
        Ok(ScanFile {
            name: self.name,
            path: Path::parse(self.path).map_err(|_| broken("a path"))?,
            size: self.size,
            modified: self.modified,
            partition_values: self
                .partition_values
                .into_iter()
                .map(decode)
                .collect::<Result<_>>()?,
            rows: self.rows,
            deletion_vector: self.deletion_vector,
            mask: match self.mask {
                Some(PortableMask::Only(packed)) => Some(RowMask::Only(rows(packed)?)),
                Some(PortableMask::Except(packed)) => Some(RowMask::Except(rows(packed)?)),
                None => None,
            },
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
            tolerance: self.tolerance,
        })
    }
}

fn broken(part: &str) -> Error {
    Error::internal(format!("A scan lost {part} on its way to a worker."))
}
