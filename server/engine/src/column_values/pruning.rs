//! What a condition on a column says about the partition columns that are generated from it.
//!
//! A table does not record the time zone in which a value was generated. Where that matters, a
//! bound is moved as far as any zone could move it, and statistics decide among the few partitions
//! that this lets through.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::{conjunction, disjunction, split_binary};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, cast, ident, lit};
use deltawire_delta::Snapshot;
use deltawire_delta::scan::{FileIndex, FileTable, ScanSpec, Selection};
use deltawire_delta::schema::DECLARED_TYPE_KEY;
use deltawire_functions::{Binding, Context, TimeZone, Typed};
use deltawire_types::{DataType, Result, ScalarValue};
use itertools::Itertools;

use super::generated::expression_of;
use crate::resolve::{Namespace, Resolver};

const HOUR_MICROS: i64 = 3600 * 1_000_000;
const LARGEST_OFFSET_MICROS: i64 = 18 * HOUR_MICROS;
/// A longer `IN` list implies nothing.
const LONGEST_LIST: usize = 256;
/// Together, from the year on, these are in the order of time.
const CALENDAR_FIELDS: [&str; 4] = ["year", "month", "day", "hour"];
/// Their text is in the order of time, for years of four digits.
const ORDERED_PATTERNS: [&str; 8] = [
    "yyyy",
    "yyyy-MM",
    "yyyy-MM-dd",
    "yyyy-MM-dd-HH",
    "yyyy-MM-dd HH",
    "yyyyMM",
    "yyyyMMdd",
    "yyyyMMddHH",
];

#[derive(Debug)]
pub(crate) struct GeneratedPartitions(Vec<Key>);

/// A value that follows both from a row's base column and from its partition.
#[derive(Clone, Debug)]
struct Key {
    base: Path,
    of_base: Typed,
    of_partition: Expr,
    shape: Shape,
}

/// A column's name, and the positions of the struct fields below it.
type Path = (String, Vec<ScalarValue>);

#[derive(Clone, Copy, Debug)]
struct Shape {
    /// A greater base never gives a smaller key.
    keeps_order: bool,
    depends_on_zone: bool,
    is_formatted_time: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

impl GeneratedPartitions {
    /// Expressions that are not understood are passed over.
    pub fn of(resolver: &mut Resolver, table: &Snapshot) -> Self {
        let generated = table.definition().partition_fields();
        // CHAR and VARCHAR change the spaces at a value's end.
        let generated = generated.filter(|field| !field.metadata.contains_key(DECLARED_TYPE_KEY));
        let generated = generated.filter_map(|it| Some((it, expression_of(it)?))).collect_vec();
        if generated.is_empty() || !table.protocol().supports("generatedColumns") {
            return Self(Vec::new());
        }
        let names = Namespace::of_fields(table.schema());
        let context =
            Context { ansi: true, time_zone: TimeZone::UTC, ..resolver.context().clone() };
        let mut keys = resolver.in_context(context, |resolver| {
            let keys = generated.into_iter().filter_map(|(field, sql)| {
                let of_base = resolver.stored_expression(sql, &names).ok()?;
                let (base, shape) = analyze(&of_base.expr, &of_base.data_type)?;
                let of_partition = ident(&field.name);
                (of_base.data_type == field.data_type).then_some(Key {
                    base,
                    of_base,
                    of_partition,
                    shape,
                })
            });
            keys.collect_vec()
        });
        keys.extend(keys.iter().filter_map(|year| calendar_key(year, &keys)).collect_vec());
        Self(keys)
    }

    /// `filters`, and the conditions on partition columns that follow from them.
    pub fn extend(&self, filters: &[Expr]) -> Vec<Expr> {
        let implied =
            self.0.iter().cartesian_product(filters).filter_map(|(key, it)| key.implied(it));
        filters.iter().cloned().chain(implied).collect()
    }

    pub fn prune(self, table: FileTable) -> FileTable {
        table.wrapping_index(|files| Arc::new(Pruned { files, partitions: self }))
    }
}

#[derive(Debug)]
struct Pruned {
    files: Arc<dyn FileIndex>,
    partitions: GeneratedPartitions,
}

impl FileIndex for Pruned {
    fn select(&self, spec: &ScanSpec, filters: &[Expr]) -> Result<Selection> {
        self.files.select(spec, &self.partitions.extend(filters))
    }

    fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.files.snapshot()
    }
}

impl Key {
    /// True of each partition that has a row for which `filter` is true.
    fn implied(&self, filter: &Expr) -> Option<Expr> {
        let is_base = |operand: &Expr| path(operand).is_some_and(|path| path == self.base);
        match filter {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => {
                let parts = split_binary(filter, Operator::And).into_iter();
                conjunction(parts.filter_map(|part| self.implied(part)))
            }
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
                let parts = split_binary(filter, Operator::Or);
                self.any(parts.iter().map(|part| self.implied(part)))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_base(left) => {
                self.compared(*op, right)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_base(right) => {
                self.compared(op.swap()?, left)
            }
            Expr::InList(list) if !list.negated && is_base(&list.expr) => {
                self.any(list.list.iter().map(|value| self.compared(Operator::Eq, value)))
            }
            Expr::IsNull(operand) if is_base(operand) => Some(self.of_partition.clone().is_null()),
            _ => None,
        }
    }

    fn any(&self, tests: impl ExactSizeIterator<Item = Option<Expr>>) -> Option<Expr> {
        let tests = (tests.len() <= LONGEST_LIST).then_some(tests)?;
        disjunction(tests.collect::<Option<Vec<_>>>()?)
    }

    fn compared(&self, op: Operator, value: &Expr) -> Option<Expr> {
        let value = Typed::new(value.clone(), DataType::Null, true).constant().ok()??;
        let key = || self.of_partition.clone();
        let from = || Some(key().gt_eq(self.bound(&value, Side::Lower)?));
        let up_to = || Some(key().lt_eq(self.bound(&value, Side::Upper)?));
        let mut test = match op {
            Operator::Eq | Operator::IsNotDistinctFrom if !self.shape.depends_on_zone => {
                key().eq(self.bound(&value, Side::Lower)?)
            }
            _ if !self.shape.keeps_order => return None,
            Operator::Eq | Operator::IsNotDistinctFrom => from()?.and(up_to()?),
            Operator::Gt | Operator::GtEq => from()?,
            Operator::Lt | Operator::LtEq => up_to()?,
            _ => return None,
        };
        if self.shape.is_formatted_time {
            test = test.or(key().lt(Typed::literal("0").expr));
        }
        // An empty string is stored as NULL, and so is an overflow without ANSI mode.
        Some(test.is_not_false())
    }

    /// The least or greatest key that a row with this base can have.
    fn bound(&self, base: &ScalarValue, side: Side) -> Option<Expr> {
        let zoned = self.shape.depends_on_zone;
        let base = if zoned { in_farthest_zone(base, side)? } else { base.clone() };
        let filled = self.of_base.expr.clone().transform_down(|part| {
            Ok(if path(&part).is_some() {
                Transformed::yes(lit(base.clone()))
            } else {
                Transformed::no(part)
            })
        });
        let mut key =
            Typed { expr: filled.ok()?.data, ..self.of_base.clone() }.constant().ok()??;
        if self.of_base.data_type == DataType::Timestamp {
            key = in_farthest_zone(&key, side)?;
        }
        // Years without four digits have a sign, which sorts before every digit.
        let has_sign = key.try_as_str().flatten().is_some_and(|text| text < "0");
        (!(base.is_null() || (self.shape.is_formatted_time && has_sign))).then(|| lit(key))
    }
}

fn in_farthest_zone(time: &ScalarValue, side: Side) -> Option<ScalarValue> {
    let sign: i32 = if side == Side::Lower { -1 } else { 1 };
    Some(match time {
        ScalarValue::Date32(Some(days)) => ScalarValue::Date32(Some(days.checked_add(sign)?)),
        ScalarValue::TimestampMicrosecond(Some(micros), zone) => {
            // A local time that its zone skipped moves forward, by up to a day.
            let most = if zone.is_some() { LARGEST_OFFSET_MICROS } else { 24 * HOUR_MICROS };
            let moved = micros.checked_add(i64::from(sign) * most)?;
            ScalarValue::TimestampMicrosecond(Some(moved), zone.clone())
        }
        _ => return None,
    })
}

/// The one column that `expr` is a known function of. Each such function gives NULL for NULL, and
/// equal results for values that compare equal.
fn analyze(expr: &Expr, result: &DataType) -> Option<(Path, Shape)> {
    use DataType::{Date, Decimal, Double, String, Timestamp, TimestampNtz};
    let is_time = |it: &DataType| matches!(it, Date | Timestamp | TimestampNtz);
    if !(is_time(result) || result.is_integral() || matches!(result, Decimal { .. } | String)) {
        return None;
    }
    if let Some(base) = path(expr) {
        let depends_on_zone = *result == Timestamp;
        let shape = Shape { keeps_order: true, depends_on_zone, is_formatted_time: false };
        return Some((base, shape));
    }
    let call = match expr {
        // Only numbers are cast in this way, and without loss.
        Expr::Cast(widened) if path(&widened.expr).is_some() => {
            return analyze(&widened.expr, &DataType::Long);
        }
        Expr::ScalarFunction(call) => call,
        _ => return None,
    };
    let Binding { name, args, .. } = Binding::of(&call.func)?;
    let at = call.args.iter().positions(Expr::any_column_refs).exactly_one().ok()?;
    let from = args.get(at)?;
    let (base, inner) = analyze(call.args.get(at)?, from)?;
    let second =
        call.args.get(1).and_then(|it| Typed::new(it.clone(), Double, true).constant().ok()?);
    let second = second.map(|value| value.to_string()).unwrap_or_default();
    let keeps_order = match (*name, at) {
        ("cast", 0) if is_time(from) && is_time(result) => true,
        ("cast", 0) if [from, result].iter().all(|it| it.is_integral() || **it == String) => false,
        ("year" | "trunc" | "left", 0) | ("date_trunc", 1) => true,
        ("date_format", 0) if ORDERED_PATTERNS.contains(&second.as_str()) => true,
        ("substring", 0) => second == "0" || second == "1",
        ("div", 0) => second.parse::<i64>().is_ok_and(|divisor| divisor > 0),
        ("quarter" | "month" | "day" | "hour" | "%" | "pmod" | "right", 0) => false,
        _ => return None,
    };
    let shape = Shape {
        keeps_order: inner.keeps_order && keeps_order,
        depends_on_zone: inner.depends_on_zone || *result == Timestamp,
        is_formatted_time: inner.is_formatted_time || *name == "date_format",
    };
    Some((base, shape))
}

/// If `year` is a year, one number made of it and the finer fields that the table has with it.
fn calendar_key(year: &Key, keys: &[Key]) -> Option<Key> {
    let is_field = |key: &Key, field: &str| {
        let Some((name, [time])) = call_of(&key.of_base.expr) else { return false };
        let time = match call_of(time) {
            Some(("cast", [time])) => time,
            _ => time,
        };
        name == field && path(time).is_some_and(|path| path == year.base)
    };
    let fields = CALENDAR_FIELDS.iter().map_while(|it| keys.iter().find(|key| is_field(key, it)));
    let fields = fields.collect_vec();
    if fields.len() < 2 || !is_field(year, "year") {
        return None;
    }
    let number = |part: fn(&Key) -> &Expr| {
        let parts = fields.iter().map(|key| cast(part(key).clone(), DataType::Long.to_arrow()));
        parts.reduce(|coarse, fine| coarse * lit(100_i64) + fine)
    };
    let depends_on_zone = fields.iter().any(|key| key.shape.depends_on_zone);
    Some(Key {
        base: year.base.clone(),
        of_base: Typed::new(number(|key| &key.of_base.expr)?, DataType::Long, true),
        of_partition: number(|key| &key.of_partition)?,
        shape: Shape { depends_on_zone, ..year.shape },
    })
}

fn path(expr: &Expr) -> Option<Path> {
    if let Expr::Column(column) = expr {
        return Some((column.name.clone(), Vec::new()));
    }
    let ("struct_field", [parent, position]) = call_of(expr)? else { return None };
    let (column, mut positions) = path(parent)?;
    positions.push(position.as_literal()?.clone());
    Some((column, positions))
}

fn call_of(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((Binding::of(&call.func)?.name, &call.args))
}
