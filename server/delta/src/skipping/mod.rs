//! Chooses the files that may hold a matching row, by partition values and statistics.

mod compile;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::cmp;
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use deltawire_types::{Result, ScalarValue};

use crate::actions::Add;
use crate::files::{ColumnStatistics, FileSet, PartitionColumn, Segment, StatisticsColumn};
use crate::{Definition, partition_value};

/// Conditions that must all hold, ready to be put to files.
#[derive(Debug)]
pub(crate) struct FileFilter {
    conjuncts: Vec<Test>,
    zone: Tz,
}

/// Passes every file that may hold a row for which a condition is true.
#[derive(Debug)]
enum Test {
    /// Nothing is known.
    Pass,
    All(Vec<Test>),
    Any(Vec<Test>),
    /// Passes exactly the files whose rows match.
    Partition(PartitionTest),
    HasNull(StatisticsColumn),
    HasValue(StatisticsColumn),
    Compare(StatisticsColumn, Comparison, ScalarValue),
}

#[derive(Debug)]
struct PartitionTest {
    columns: Vec<PartitionColumn>,
    accepts: Accepts,
}

#[derive(Debug)]
enum Accepts {
    /// Partitions for which this is true of a batch with that schema.
    Condition(Arc<dyn PhysicalExpr>, SchemaRef),
    Listed(HashSet<Vec<ScalarValue>>),
}

#[derive(Clone, Copy, Debug)]
enum Comparison {
    Less,
    AtMost,
    AtLeast,
    Greater,
}

impl FileFilter {
    pub(crate) fn new(definition: &Definition, filters: &[Expr], zone: Tz) -> Self {
        Self { conjuncts: compile::conjuncts(definition, filters), zone }
    }

    /// Matches the partitions that `files` are in, however their values are spelt.
    pub(crate) fn partitions_of(definition: &Definition, files: &[Add], zone: Tz) -> Result<Self> {
        let columns = definition.partition_fields();
        let columns: Vec<_> =
            columns.map(|it| PartitionColumn::of(it, definition.column_mapping())).collect();
        let partition = |add: &Add| {
            let value = |column: &PartitionColumn| {
                let text =
                    add.partition_values.get(&column.physical_name).and_then(Option::as_deref);
                partition_value::parse(text, &column.data_type, zone)
            };
            columns.iter().map(value).collect()
        };
        let accepts = Accepts::Listed(files.iter().map(partition).collect::<Result<_>>()?);
        Ok(Self { conjuncts: vec![Test::Partition(PartitionTest { columns, accepts })], zone })
    }

    /// The physical paths of the columns whose bounds could rule out a file.
    pub(crate) fn compared_columns(&self) -> BTreeSet<&[String]> {
        self.conjuncts.iter().flat_map(Test::compared_columns).collect()
    }

    pub(crate) fn zone(&self) -> Tz {
        self.zone
    }

    /// The files that may hold a match. A condition that fails to evaluate rules out nothing.
    pub(crate) fn select(&self, files: &FileSet) -> Result<Vec<Add>> {
        choose(files, &self.conjuncts, |test, segment, rows| test.narrow(segment, self.zone, rows))
    }

    /// The files in which every row matches. `None` if partition values alone cannot tell.
    pub(crate) fn select_exactly(&self, files: &FileSet) -> Result<Option<Vec<Add>>> {
        let tests = self.conjuncts.iter().map(|test| match test {
            Test::Partition(exact) => Some(exact),
            _ => None,
        });
        let Some(tests) = tests.collect::<Option<Vec<_>>>() else { return Ok(None) };
        choose(files, &tests, |test, segment, rows| test.narrow(segment, self.zone, rows)).map(Some)
    }
}

fn choose<T: Sync>(
    files: &FileSet,
    tests: &[T],
    narrow: impl Fn(&T, &Segment, &BooleanBuffer) -> Result<BooleanBuffer> + Sync,
) -> Result<Vec<Add>> {
    let passed = files.map(|part| {
        tests.iter().try_fold(part.live.clone(), |rows, test| narrow(test, &part.segment, &rows))
    })?;
    Ok(files.parts().iter().zip(&passed).flat_map(|(part, rows)| part.segment.adds(rows)).collect())
}

impl Test {
    fn compared_columns(&self) -> BTreeSet<&[String]> {
        match self {
            Self::Compare(column, ..) => BTreeSet::from([column.physical_path.as_slice()]),
            Self::Any(tests) if tests.iter().any(|it| matches!(it, Self::Pass)) => BTreeSet::new(),
            Self::All(tests) | Self::Any(tests) => {
                tests.iter().flat_map(Self::compared_columns).collect()
            }
            _ => BTreeSet::new(),
        }
    }

    /// Those of `rows` that pass.
    fn narrow(&self, segment: &Segment, zone: Tz, rows: &BooleanBuffer) -> Result<BooleanBuffer> {
        if rows.count_set_bits() == 0 {
            return Ok(rows.clone());
        }
        Ok(match self {
            Self::Pass => rows.clone(),
            Self::All(tests) => {
                tests.iter().try_fold(rows.clone(), |rows, it| it.narrow(segment, zone, &rows))?
            }
            Self::Any(tests) => {
                let mut passed = BooleanBuffer::new_unset(rows.len());
                for test in tests {
                    passed = &passed | &test.narrow(segment, zone, rows)?;
                }
                passed
            }
            // The query may never evaluate this part for these rows, so a failure is not ours to raise.
            Self::Partition(test) => {
                test.narrow(segment, zone, rows).unwrap_or_else(|_| rows.clone())
            }
            Self::HasNull(column) => rows & &segment.statistics(column)?.may_have_nulls,
            Self::HasValue(column) => rows & &segment.statistics(column)?.may_have_values,
            Self::Compare(column, comparison, value) => {
                let statistics = segment.statistics(column)?;
                &(rows & &statistics.may_have_values) & &comparison.may_hold(&statistics, value)?
            }
        })
    }
}

impl PartitionTest {
    fn narrow(&self, segment: &Segment, zone: Tz, rows: &BooleanBuffer) -> Result<BooleanBuffer> {
        if rows.count_set_bits() == 0 {
            return Ok(rows.clone());
        }
        let columns = self.columns.iter().map(|it| segment.partition_values(it, zone, rows));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let (condition, schema) = match &self.accepts {
            Accepts::Condition(condition, schema) => (condition, schema),
            Accepts::Listed(partitions) => {
                let listed =
                    |row| Ok(rows.value(row) && partitions.contains(&values_at(&columns, row)?));
                return (0..rows.len()).map(listed).collect();
            }
        };
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(schema),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows.len())),
        )?;
        let verdict = condition.evaluate_selection(&batch, &rows.clone().into())?;
        let verdict = cast(&verdict.into_array(rows.len())?, &arrow::datatypes::DataType::Boolean)?;
        let verdict = verdict.as_boolean();
        let passed = rows & verdict.values();
        Ok(verdict.nulls().map_or_else(|| passed.clone(), |known| &passed & known.inner()))
    }
}

fn values_at(columns: &[ArrayRef], row: usize) -> Result<Vec<ScalarValue>> {
    columns.iter().map(|column| Ok(ScalarValue::try_from_array(column, row)?)).collect()
}

impl Comparison {
    fn may_hold(self, statistics: &ColumnStatistics, value: &ScalarValue) -> Result<BooleanBuffer> {
        let bound = |bound: &ArrayRef| cast(bound, &value.data_type());
        let scalar = value.to_scalar()?;
        let verdict = match (self, value) {
            (Self::Less, _) => cmp::lt(&bound(&statistics.lower)?, &scalar)?,
            (Self::AtMost, _) => cmp::lt_eq(&bound(&statistics.lower)?, &scalar)?,
            (_, ScalarValue::Utf8View(Some(text))) => {
                let reaches = |prefix: &str| prefix >= text.as_str() || text.starts_with(prefix);
                BooleanArray::from_unary(bound(&statistics.upper)?.as_string_view(), reaches)
            }
            (Self::AtLeast, _) => cmp::gt_eq(&bound(&statistics.upper)?, &scalar)?,
            (Self::Greater, _) => cmp::gt(&bound(&statistics.upper)?, &scalar)?,
        };
        Ok(match verdict.nulls() {
            Some(known) => verdict.values() | &!known.inner(),
            None => verdict.values().clone(),
        })
    }
}
