//! Writes files and scans them again.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::collect_partitioned;
use datafusion::prelude::*;
use deltawire_storage::{Location, Storage};
use deltawire_types::{StructType, UTC};
use tempfile::TempDir;

use super::*;
use crate::actions::Add;
use crate::scan::{FileTable, Format, Hidden, ScanSpec};
use crate::{deletion_vector, partition_value};

struct Table {
    _folder: TempDir,
    spec: WriteSpec,
    rows: RecordBatch,
}

impl Table {
    fn new(columns: Vec<(&str, ArrayRef)>, partition_columns: Vec<usize>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let location = Location::parse(folder.path().to_str().unwrap()).unwrap();
        let rows = RecordBatch::try_from_iter(columns).unwrap();
        let schema = StructType::from_arrow(rows.schema().fields()).unwrap();
        let store = Storage::new().store(&location).unwrap();
        let spec = WriteSpec::new(store, schema, ColumnMapping::None, partition_columns);
        Self { _folder: folder, spec, rows }
    }

    async fn write(&self, partitions: usize) -> Result<Vec<Add>> {
        let all: UInt32Array = (0..self.rows.num_rows() as u32).collect();
        let batches: Vec<_> = (0..all.len())
            .step_by(5000)
            .map(|start| all.slice(start, 5000.min(all.len() - start)))
            .map(|rows| arrow::compute::take_record_batch(&self.rows, &rows).unwrap())
            .collect();
        let parts: Vec<_> =
            batches.chunks(batches.len().div_ceil(partitions)).map(<[_]>::to_vec).collect();
        let input = MemorySourceConfig::try_new_exec(&parts, self.rows.schema(), None).unwrap();
        write_files(self.spec.clone(), input, Arc::default()).await
    }

    fn scan(&self, adds: &[Add]) -> DataFrame {
        let spec = ScanSpec {
            store: self.spec.store.clone(),
            format: Format::Parquet,
            schema: self.spec.schema.clone(),
            mapping: self.spec.mapping,
            partition_columns: self.spec.partition_columns.clone(),
            hidden: Hidden::ADDRESS.into(),
        };
        let files = spec.select(adds, partition_value::utc().unwrap()).unwrap();
        let config =
            SessionConfig::new().with_target_partitions(3).with_round_robin_repartition(false);
        let table = Arc::new(FileTable::new(spec, files));
        SessionContext::new_with_config(config).read_table(table).unwrap()
    }
}

fn numbers(count: i64, value: impl Fn(i64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..count).map(value)))
}

async fn column(frame: DataFrame, name: &str) -> Vec<i64> {
    let plan = frame.select_columns(&[name]).unwrap().create_physical_plan().await.unwrap();
    let batches = collect_partitioned(plan.clone(), Arc::default()).await.unwrap().concat();
    let rows = concat_batches(&plan.schema(), &batches).unwrap();
    rows.column(0).as_primitive::<Int64Type>().values().to_vec()
}

#[tokio::test]
async fn a_split_file_keeps_its_order_through_filters_and_deletions() {
    let noise = |id: i64| id.wrapping_mul(0x2545_F491_4F6C_DD1D) >> 1;
    let count = 300_000;
    let columns = vec![("id", numbers(count, |id| id)), ("noise", numbers(count, noise))];
    let table = Table::new(columns, vec![]);
    let mut adds = table.write(2).await.unwrap();
    assert_eq!(adds.len(), 1, "a small input makes one file");
    let live = |id: &i64| *id >= 100 && id % 7 != 0;
    let deleted = (0..count).filter(|id| !live(id)).map(|id| id as u64).collect();
    adds[0].deletion_vector =
        deletion_vector::write(&table.spec.store, [deleted]).await.unwrap().pop();

    let expected: Vec<_> = (0..count).filter(live).collect();
    assert_eq!(table.scan(&adds).count().await.unwrap(), expected.len());
    assert_eq!(column(table.scan(&adds), "id").await, expected);
    for limit in [0, -(1 << 62) + (1 << 54)] {
        let filter = col("id").gt(lit(50_000_i64)).and(col("noise").lt(lit::<i64>(limit)));
        let expected: Vec<_> =
            expected.iter().copied().filter(|id| *id > 50_000 && noise(*id) < limit).collect();
        for name in ["id", &Hidden::RowIndex.field().name] {
            assert_eq!(
                column(table.scan(&adds).filter(filter.clone()).unwrap(), name).await,
                expected
            );
        }
    }
}

#[tokio::test]
async fn many_folders_get_one_ordered_file_each() {
    let columns = vec![("k", numbers(100_000, |id| id % 200)), ("id", numbers(100_000, |id| id))];
    let table = Table::new(columns, vec![0]);
    let adds = table.write(1).await.unwrap();
    assert_eq!(adds.len(), 200);
    let ids = column(table.scan(&adds).filter(col("k").eq(lit(7_i64))).unwrap(), "id").await;
    assert_eq!(ids, (7..100_000).step_by(200).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_small_file_leaves_its_syncs_to_the_commit() {
    let mut table = Table::new(vec![("id", numbers(10, |id| id))], Vec::new());
    let syncs = table.spec.syncs.insert(Syncs::default()).clone();
    table.write(1).await.unwrap();
    assert_eq!(syncs.pending(), 2, "the file's and its folder's");
}

#[tokio::test]
async fn a_failed_write_leaves_no_file() {
    let keys = (0..60_000).map(|row| if row < 59_999 { [b'a'] } else { [0xff] });
    let keys = Arc::new(BinaryArray::from_iter_values(keys));
    let mut table = Table::new(vec![("k", keys), ("id", numbers(60_000, |id| id))], vec![0]);
    table.spec.max_file_rows = Some(2000);
    assert_eq!(table.write(1).await.unwrap_err().condition(), "UNSUPPORTED_FEATURE");
    let store = &table.spec.store;
    for _ in 0..500 {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        if store.list(store.root()).await.unwrap().is_empty() {
            return;
        }
    }
    panic!("files were left behind");
}

#[tokio::test]
async fn statistics_are_true_bounds() {
    let exact = Decimal128Array::from(vec![-1, 10_i128.pow(37) + 1]);
    let inner = StructArray::try_from(vec![("x", numbers(2, |id| id))]).unwrap();
    let (fields, children, _) = inner.into_parts();
    let columns: Vec<(_, ArrayRef)> = vec![
        ("s", Arc::new(StringViewArray::from(vec!["a".repeat(40), "z".repeat(80)]))),
        ("t", Arc::new(TimestampMicrosecondArray::from(vec![-1, 1]).with_timezone(UTC))),
        ("f", Arc::new(Float64Array::from(vec![1.0, f64::NAN]))),
        ("d", Arc::new(exact.with_precision_and_scale(38, 2).unwrap())),
        ("n", Arc::new(StructArray::new(fields, children, Some(vec![false, true].into())))),
    ];
    let adds = Table::new(columns, vec![]).write(1).await.unwrap();
    let (a, z) = ("a".repeat(32), "z".repeat(32) + "\x7f");
    let expected = [
        r#"{"numRecords":2,"#.to_owned(),
        format!(
            r#""minValues":{{"s":"{a}","t":"1969-12-31T23:59:59.999Z","d":-0.01,"n":{{"x":1}}}},"#
        ),
        format!(r#""maxValues":{{"s":"{z}","t":"1970-01-01T00:00:00.001Z","#),
        r#""d":100000000000000000000000000000000000.01,"n":{"x":1}},"#.to_owned(),
        r#""nullCount":{"s":0,"t":0,"f":0,"d":0,"n":{"x":1}}}"#.to_owned(),
    ];
    assert_eq!(adds[0].stats, Some(expected.concat()));
}
