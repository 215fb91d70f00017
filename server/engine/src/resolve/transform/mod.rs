//! Relations that work on one input as a whole, and what their files share.

mod as_of;
mod frequent;
mod missing;
mod nearest;
mod partitions;
mod pivot;
mod sample;
mod schema;
mod statistics;
mod summary;
mod transpose;
mod unpivot;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::logical_expr::LogicalPlanBuilder;
use deltawire_functions::{self as functions, Modifiers, Typed};
use deltawire_syntax::plan::{Expr, Transform, TransformKind as Kind};
use deltawire_syntax::sql::parse_column_path;
use deltawire_types::{DataType, Error, ErrorKind, Result, StructField};
use futures::TryStreamExt;
pub(super) use partitions::partition_count;

use super::Resolver;
use super::aggregate::Groups;
use super::decorrelate::is_correlated;
use super::expression::{Scope, Value};
use super::relation::{Column, Namespace, Relation, project};

impl Resolver {
    pub(super) fn transform(&mut self, Transform { input, kind }: &Transform) -> Result<Relation> {
        let rows = self.relation(input)?;
        match kind {
            Kind::Missing(missing) => self.missing_values(rows, missing),
            Kind::Statistic(statistic) => self.statistic(rows, statistic),
            Kind::Pivot(pivot) => self.pivot(rows, pivot),
            Kind::Unpivot(unpivot) => self.unpivot(rows, unpivot),
            Kind::Transpose { index } => self.transpose(rows, index.as_ref()),
            Kind::Sample(sample) => self.sample(rows, sample),
            Kind::SampleBy { stratum, fractions, seed } => {
                self.sample_by(rows, stratum, fractions, *seed)
            }
            Kind::AsOfJoin(join) => self.as_of_join(rows, input, join),
            Kind::NearestJoin(join) => self.nearest_join(rows, input, join),
            Kind::ToSchema(schema) => self.fit_schema(rows, schema),
            Kind::Python(python) => self.python_relation(rows, python),
            Kind::Watermark { column, delay } => self.watermark(rows, column, delay),
            Kind::Hint { name, args } => self.hint(rows, name, args),
            Kind::RepartitionByRange { partitions, keys } => {
                self.repartition_by_range(rows, *partitions, keys)
            }
            Kind::RepartitionById { partitions, id } => {
                self.repartition_by_id(rows, *partitions, id)
            }
        }
    }

    fn built_in<const N: usize>(&self, name: &str, args: [Typed; N]) -> Result<Typed> {
        functions::call(&self.context, name, args.into())
    }

    fn aggregate_of<const N: usize>(&self, name: &str, args: [Typed; N]) -> Result<Typed> {
        functions::aggregate(&self.context, name, args.into(), Modifiers::default())
    }

    fn converted(&self, value: Typed, to: &DataType) -> Result<Typed> {
        functions::cast(&self.context, value, to)
    }

    /// A struct of `values`, whose fields are named by position.
    pub(super) fn packed(&self, values: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        let named = |(at, value): (usize, Typed)| [Typed::literal(format!("_{at}")), value];
        let args = values.into_iter().enumerate().flat_map(named).collect();
        functions::call(&self.context, "named_struct", args)
    }

    fn value_at(&mut self, path: &[String], names: &Namespace) -> Result<Value> {
        self.value(&Expr::column(path.to_vec()), Scope::of(names))
    }

    /// A column or field, by its name as `DataFrame.col` takes it.
    fn value_named(&mut self, name: &str, names: &Namespace) -> Result<Value> {
        self.value_at(&parse_column_path(name)?, names)
    }

    /// One row for each value of `keys`, with the keys and then `results`, which may aggregate.
    fn grouped(
        &mut self,
        Relation { plan, names }: Relation,
        keys: &[Value],
        results: Vec<(String, Typed)>,
    ) -> Result<Relation> {
        let mut groups = Groups::default();
        let (mut columns, mut exprs) = (Vec::new(), Vec::new());
        for key in keys {
            super::variant::Key::Group.refuse_variant(&key.typed.data_type)?;
            if groups.keys.iter().all(|known| known.expr != key.typed.expr) {
                groups.keys.push(key.typed.clone());
            }
            let made = self.new_column(key.output_name(), &key.typed);
            columns.push(match &key.column {
                Some(column) => Column { source: made.source, ..column.clone() },
                None => made,
            });
            exprs.push(key.typed.expr.clone());
        }
        for (name, result) in results {
            columns.push(self.new_column(&name, &result));
            exprs.push(result.expr);
        }
        let users = exprs.iter_mut().collect();
        let (plan, Namespace { tags, .. }) =
            self.aggregate(plan, names, &groups, &[], users, &columns)?;
        let plan = self.bind_subqueries(plan, &mut exprs)?;
        let fields = columns.iter().zip(exprs).map(|(column, expr)| column.define(expr)).collect();
        let mut names = Namespace { tags, ..Namespace::default() };
        for (key, column) in keys.iter().zip(&columns) {
            if let Some(old) = &key.column {
                names.follow(&old.source, &column.source);
            }
        }
        names.columns = columns;
        Ok(Relation { plan: project(plan, fields)?, names })
    }

    /// Runs a query whose rows decide the columns of the result. `None` if it has over `most`.
    fn few_rows(&self, rows: Relation, most: usize) -> Result<Option<RecordBatch>> {
        if is_correlated(&rows.plan) {
            return Err(Error::unsupported("columns that depend on the row of an outer query"));
        }
        let schema = rows.schema().to_arrow();
        let plan = LogicalPlanBuilder::from(rows.plan).limit(0, Some(most + 1))?.build()?;
        let batches: Vec<_> = super::wait(async {
            self.executor().run(Relation { plan, ..rows }).await?.batches.try_collect().await
        })?;
        let batch = concat_batches(&schema, &batches)?;
        Ok(Some(batch).filter(|batch| batch.num_rows() <= most))
    }

    fn count_setting(&self, key: &str, default: usize) -> usize {
        let given = self.session.settings().get(key);
        let count = given.and_then(|count| count.trim().parse::<u32>().ok());
        count.map_or(default, |count| count as usize)
    }

    /// The type that holds all of `types`, without making a string of anything else.
    fn widest<'a>(&self, mut types: impl Iterator<Item = &'a DataType>) -> Option<DataType> {
        types.try_fold(DataType::Null, |widest, next| {
            let has_text = |data_type: &DataType| data_type.contains(&DataType::is_string);
            let is_void = widest == DataType::Null || *next == DataType::Null;
            functions::wider_type(&self.context, &widest, next)
                .filter(|_| is_void || has_text(&widest) == has_text(next))
        })
    }
}

/// `typed` as an item of a select list that is called `name`.
fn named(name: &str, typed: Typed) -> Value {
    Value { name: Some(name.to_owned()), ..Value::computed(typed, name.to_owned()) }
}

/// The same column, whose values are now in the field `source`.
fn moved(column: &Column, source: &Column, nullable: bool) -> Column {
    let field = Arc::new(StructField { nullable, ..column.field.as_ref().clone() });
    Column { source: Arc::clone(&source.source), field, ..column.clone() }
}

fn is_orderable(data_type: &DataType) -> bool {
    !data_type.contains(&|part| {
        matches!(part, DataType::Map { .. } | DataType::Variant | DataType::CalendarInterval)
    })
}

fn illegal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_PARAMETER_VALUE", "22023", message)
}
