//! `repartition`, `coalesce`, and the hints that stand for them.

use datafusion::logical_expr::{LogicalPlan, SortExpr};
use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::{Expr, Plan, SortKey, TransformKind};
use deltawire_syntax::sql::parse_column_path;
use deltawire_types::{DataType, Error, Literal, Result, ScalarValue};

use super::illegal;
use crate::execution::{Action, Scheme, Shuffle, Step};
use crate::resolve::Resolver;
use crate::resolve::decorrelate::is_correlated;
use crate::resolve::expression::Scope;
use crate::resolve::relation::Relation;
use crate::resolve::variant::Key;

const MAX_PARTITIONS: usize = 100_000;
const JOIN_HINTS: [&str; 8] = [
    "BROADCAST",
    "BROADCASTJOIN",
    "MAPJOIN",
    "MERGE",
    "MERGEJOIN",
    "SHUFFLE_HASH",
    "SHUFFLE_MERGE",
    "SHUFFLE_REPLICATE_NL",
];

#[derive(Clone, Copy)]
enum Count {
    Exactly(usize),
    /// This many, or else the session's number, and then fewer if the rows are few.
    AtMost(Option<usize>),
}

impl Resolver {
    pub(in crate::resolve) fn repartition(
        &mut self,
        input: &Plan,
        partitions: Option<usize>,
        keys: &[Expr],
        shuffle: bool,
    ) -> Result<Relation> {
        let rows = self.relation(input)?;
        match partitions {
            Some(count) if !shuffle => coalesce(rows, count),
            _ => self.repartition_by_hash(rows, Count::of(partitions), keys),
        }
    }

    fn repartition_by_hash(
        &mut self,
        rows: Relation,
        count: Count,
        keys: &[Expr],
    ) -> Result<Relation> {
        let mut values = Vec::new();
        for key in self.values(keys, Scope::with_dropped(&rows.names))? {
            Key::Partition.refuse_variant(&key.typed.data_type)?;
            let is_map = |part: &DataType| matches!(part, DataType::Map { .. });
            values.push(match &key.typed.data_type {
                // `hash` takes no maps.
                maps if maps.contains(&is_map) => self.converted(key.typed, &DataType::String)?,
                texts if texts.is_collated() => functions::normalize_key(key.typed),
                _ => key.typed,
            });
        }
        if values.is_empty() {
            return self.shuffle(rows, Scheme::InTurn, count, Vec::new());
        }
        let hash = functions::call(&self.context, "hash", values)?.expr;
        self.shuffle(rows, Scheme::ByNumber, count, vec![hash.sort(true, true)])
    }

    /// Brings the rows with equal `keys`, which are normalized, into one partition.
    pub(in crate::resolve) fn colocate(
        &mut self,
        rows: Relation,
        keys: Vec<Typed>,
    ) -> Result<Relation> {
        if keys.is_empty() {
            return coalesce(rows, 1);
        }
        let hash = functions::call(&self.context, "hash", keys)?.expr;
        self.shuffle(rows, Scheme::ByNumber, Count::AtMost(None), vec![hash.sort(true, true)])
    }

    pub(super) fn repartition_by_range(
        &mut self,
        rows: Relation,
        partitions: Option<usize>,
        keys: &[SortKey],
    ) -> Result<Relation> {
        let keys = self.sort_keys(keys, Scope::with_dropped(&rows.names), rows.columns())?;
        let scheme = if keys.is_empty() { Scheme::InTurn } else { Scheme::ByRange };
        self.shuffle(rows, scheme, Count::of(partitions), keys)
    }

    pub(super) fn repartition_by_id(
        &mut self,
        rows: Relation,
        partitions: Option<usize>,
        id: &Expr,
    ) -> Result<Relation> {
        let id = self.value(id, Scope::with_dropped(&rows.names))?;
        if !matches!(id.typed.data_type, DataType::Integer | DataType::Null) {
            let message =
                format!("The partition id \"{}\" is {}, not INT.", id.text, id.typed.data_type);
            return Err(Error::analysis(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                "42K09",
                message,
            ));
        }
        let id = self.converted(id.typed, &DataType::Integer)?.expr;
        self.shuffle(rows, Scheme::ByNumber, Count::of(partitions), vec![id.sort(true, true)])
    }

    fn shuffle(
        &mut self,
        rows: Relation,
        scheme: Scheme,
        count: Count,
        mut keys: Vec<SortExpr>,
    ) -> Result<Relation> {
        let (buckets, joined_into) = match count {
            Count::Exactly(count) => (count, None),
            Count::AtMost(count) => {
                let buckets = count
                    .unwrap_or_else(|| self.count_setting("spark.sql.shuffle.partitions", 200));
                let adapts = self.session.settings().flag("spark.sql.adaptive.enabled")?;
                (buckets, adapts.unwrap_or(true).then(|| self.engine().cores().min(buckets)))
            }
        };
        if partition_count(buckets as i128)? == 1 || is_correlated(&rows.plan) {
            return coalesce(rows, 1);
        }
        let plan = self.bind_keys(rows.plan, &mut keys)?;
        let action = Action::Shuffle(Shuffle { scheme, buckets, joined_into });
        Ok(Relation { plan: Step::plan(action, keys, plan)?, ..rows })
    }

    pub(in crate::resolve) fn hint(
        &mut self,
        rows: Relation,
        name: &str,
        args: &[Expr],
    ) -> Result<Relation> {
        let invalid = |rule: &str| {
            Error::analysis("INVALID_HINT_PARAMETER", "42K08", format!("The hint {name} {rule}."))
        };
        if JOIN_HINTS.contains(&name) && args.iter().any(|arg| as_name(arg).is_none()) {
            return Err(invalid("takes only the names of tables"));
        }
        if !TransformKind::PARTITION_HINTS.contains(&name) {
            return Ok(rows);
        }
        let count = args.first().and_then(small_integer).map(partition_count).transpose()?;
        let mut keys = Vec::new();
        for arg in args.iter().skip(usize::from(count.is_some())) {
            let rule = "takes a number of partitions, and then only columns";
            keys.push(as_name(arg).ok_or_else(|| invalid(rule))?);
        }
        match (name, count) {
            ("COALESCE", Some(count)) if keys.is_empty() => coalesce(rows, count),
            ("COALESCE", _) => Err(invalid("takes a number of partitions alone")),
            ("REBALANCE", _) => self.repartition_by_hash(rows, Count::AtMost(count), &keys),
            ("REPARTITION", _) => self.repartition_by_hash(rows, Count::of(count), &keys),
            _ => {
                let keys: Vec<_> = keys.into_iter().map(SortKey::ascending).collect();
                self.repartition_by_range(rows, count, &keys)
            }
        }
    }
}

impl Count {
    fn of(given: Option<usize>) -> Self {
        given.map_or(Self::AtMost(None), Self::Exactly)
    }
}

pub(in crate::resolve) fn partition_count(count: i128) -> Result<usize> {
    usize::try_from(count).ok().filter(|count| (1..=MAX_PARTITIONS).contains(count)).ok_or_else(
        || illegal(format!("The number of partitions is from 1 to {MAX_PARTITIONS}, not {count}.")),
    )
}

/// Sorted rows are in one partition already, and no one can see those of a correlated subquery.
fn coalesce(rows: Relation, count: usize) -> Result<Relation> {
    if matches!(rows.plan, LogicalPlan::Sort(_)) || is_correlated(&rows.plan) {
        return Ok(rows);
    }
    Ok(Relation { plan: Step::plan(Action::Coalesce(count), Vec::new(), rows.plan)?, ..rows })
}

fn as_name(expr: &Expr) -> Option<Expr> {
    match expr {
        Expr::Column { .. } => Some(expr.clone()),
        Expr::Literal(Literal { value: ScalarValue::Utf8View(Some(name)), .. }) => {
            parse_column_path(name).ok().map(Expr::column)
        }
        _ => None,
    }
}

fn small_integer(expr: &Expr) -> Option<i128> {
    let Expr::Literal(literal) = expr else { return None };
    match literal.value {
        ScalarValue::Int8(number) => number.map(i128::from),
        ScalarValue::Int16(number) => number.map(i128::from),
        ScalarValue::Int32(number) => number.map(i128::from),
        _ => None,
    }
}
