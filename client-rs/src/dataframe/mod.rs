//! Plans, and the calls that build one from another.

mod actions;
mod combine;
mod grouped;

use std::sync::atomic::{AtomicI64, Ordering};

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::aggregate::GroupType;
use deltawire_proto::spark::connect::relation::RelType;
use deltawire_proto::spark::connect::with_columns_renamed::Rename;

pub use self::combine::JoinType;
pub use self::grouped::Grouped;
use crate::streaming::StreamWriter;
use crate::tree::{Children, Tree};
use crate::{Column, IntoColumn, IntoExpr, Session, SortKey, TableWriter, Writer};

static NEXT_PLAN_ID: AtomicI64 = AtomicI64::new(0);

/// A plan for rows. Each call that builds on one takes it by value, so clone it to use it twice.
#[must_use = "a DataFrame does nothing until an action is awaited"]
#[derive(Clone, Debug)]
pub struct DataFrame {
    session: Session,
    id: i64,
    plan: Tree<spark::Relation>,
}

type Input = Option<Box<spark::Relation>>;

impl DataFrame {
    pub(crate) fn new(session: Session, make: impl FnOnce(&mut Children) -> RelType) -> Self {
        let id = NEXT_PLAN_ID.fetch_add(1, Ordering::Relaxed);
        let common = Some(spark::RelationCommon { plan_id: Some(id), ..Default::default() });
        let plan =
            Tree::build(|children| spark::Relation { common, rel_type: Some(make(children)) });
        Self { session, id, plan }
    }

    fn then(self, make: impl FnOnce(Input, &mut Children) -> RelType) -> Self {
        Self::new(self.session, |children| make(children.boxed(self.plan), children))
    }

    /// The session that runs it.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// A column of this DataFrame, even where a join brings another of the same name.
    pub fn col(&self, name: &str) -> Column {
        Column::named(name, Some(self.id))
    }

    /// These columns alone.
    pub fn select(self, columns: impl IntoIterator<Item = impl IntoColumn>) -> Self {
        self.then(|input, children| {
            let expressions = children.all(columns.into_iter().map(IntoColumn::into_column));
            RelType::Project(Box::new(spark::Project { input, expressions }))
        })
    }

    /// The rows for which a condition holds.
    pub fn filter(self, condition: impl IntoExpr) -> Self {
        self.then(|input, children| {
            let condition = Some(children.take(condition.into_expr()));
            RelType::Filter(Box::new(spark::Filter { input, condition }))
        })
    }

    /// Adds a column, or replaces the one of that name.
    pub fn with_column(self, name: &str, value: impl Into<Column>) -> Self {
        self.with_columns([(name, value.into())])
    }

    /// Adds or replaces several columns in one step.
    pub fn with_columns(self, named: impl IntoIterator<Item = (impl AsRef<str>, Column)>) -> Self {
        self.then(|input, children| {
            let named = named.into_iter();
            let aliases = named.map(|(name, value)| value.into_alias(name.as_ref(), children));
            RelType::WithColumns(Box::new(spark::WithColumns { input, aliases: aliases.collect() }))
        })
    }

    /// Renames a column, if there is one of that name.
    pub fn rename(self, old: &str, new: &str) -> Self {
        let renames = vec![Rename { col_name: old.to_owned(), new_col_name: new.to_owned() }];
        self.then(|input, _| {
            let renamed = spark::WithColumnsRenamed { input, renames, ..Default::default() };
            RelType::WithColumnsRenamed(Box::new(renamed))
        })
    }

    /// Renames every column, by position.
    pub fn to_df(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let column_names = strings(names);
        self.then(|input, _| RelType::ToDf(Box::new(spark::ToDf { input, column_names })))
    }

    /// Leaves out the columns of these names.
    pub fn drop(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let (column_names, columns) = (strings(names), Vec::new());
        self.then(|input, _| RelType::Drop(Box::new(spark::Drop { input, columns, column_names })))
    }

    /// Gives the columns a qualifier, as in `alias.column`.
    pub fn alias(self, alias: &str) -> Self {
        let (alias, qualifier) = (alias.to_owned(), Vec::new());
        self.then(|input, _| {
            RelType::SubqueryAlias(Box::new(spark::SubqueryAlias { input, alias, qualifier }))
        })
    }

    /// Sorts the rows.
    pub fn order_by(self, keys: impl IntoIterator<Item = impl Into<SortKey>>) -> Self {
        self.then(|input, children| {
            let order = children.all(keys.into_iter().map(Into::<SortKey>::into));
            RelType::Sort(Box::new(spark::Sort { input, order, is_global: Some(true) }))
        })
    }

    /// The first rows.
    pub fn limit(self, limit: i32) -> Self {
        self.then(|input, _| RelType::Limit(Box::new(spark::Limit { input, limit })))
    }

    /// All but the first rows.
    pub fn offset(self, offset: i32) -> Self {
        self.then(|input, _| RelType::Offset(Box::new(spark::Offset { input, offset })))
    }

    /// One of each set of equal rows.
    pub fn distinct(self) -> Self {
        self.deduplicate(spark::Deduplicate {
            all_columns_as_keys: Some(true),
            ..Default::default()
        })
    }

    /// One of each set of rows that are equal in these columns.
    pub fn distinct_on(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.deduplicate(spark::Deduplicate { column_names: strings(names), ..Default::default() })
    }

    /// Like [`Self::distinct_on`] for a stream, which forgets each key once the watermark has
    /// passed its first row's time by the watermark's delay.
    pub fn distinct_on_within_watermark(
        self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.deduplicate(spark::Deduplicate {
            column_names: strings(names),
            within_watermark: Some(true),
            ..Default::default()
        })
    }

    /// Says how far a stream's rows may lag behind the latest time in a column, such as
    /// `10 minutes`. The stream closes windows, and forgets keys, that are older than that.
    pub fn with_watermark(self, time_column: &str, delay: &str) -> Self {
        let (event_time, delay_threshold) = (time_column.to_owned(), delay.to_owned());
        self.then(|input, _| {
            let marked = spark::WithWatermark { input, event_time, delay_threshold };
            RelType::WithWatermark(Box::new(marked))
        })
    }

    /// Deals the rows to this many partitions.
    pub fn repartition(self, num_partitions: i32) -> Self {
        self.then(|input, _| {
            let dealt = spark::Repartition { input, num_partitions, shuffle: Some(true) };
            RelType::Repartition(Box::new(dealt))
        })
    }

    /// Groups the rows that are equal in these keys.
    pub fn group_by(self, keys: impl IntoIterator<Item = impl IntoColumn>) -> Grouped {
        Grouped::new(self, GroupType::Groupby, keys)
    }

    /// Groups by the keys, and by each of their prefixes.
    pub fn rollup(self, keys: impl IntoIterator<Item = impl IntoColumn>) -> Grouped {
        Grouped::new(self, GroupType::Rollup, keys)
    }

    /// Groups by every subset of the keys.
    pub fn cube(self, keys: impl IntoIterator<Item = impl IntoColumn>) -> Grouped {
        Grouped::new(self, GroupType::Cube, keys)
    }

    /// Aggregates all rows into one.
    pub fn agg(self, aggregates: impl IntoIterator<Item = Column>) -> Self {
        self.group_by(Vec::<Column>::new()).agg(aggregates)
    }

    /// Writes the rows to files or a table.
    pub fn write(self) -> Writer {
        Writer::new(self)
    }

    /// Creates, replaces or changes a named table with the rows.
    pub fn write_to(self, table: &str) -> TableWriter {
        TableWriter::new(self, table)
    }

    /// Starts a query that goes on writing the rows of a stream.
    pub fn write_stream(self) -> StreamWriter {
        StreamWriter::new(self)
    }

    fn deduplicate(self, keys: spark::Deduplicate) -> Self {
        self.then(|input, _| RelType::Deduplicate(Box::new(spark::Deduplicate { input, ..keys })))
    }
}

impl From<DataFrame> for Tree<spark::Relation> {
    fn from(frame: DataFrame) -> Self {
        frame.plan
    }
}

pub(crate) fn strings(texts: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    texts.into_iter().map(Into::into).collect()
}
