//! The relations that become a [`TransformKind`].

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::expression::ExprType;
use deltawire_proto::spark::connect::relation::RelType;
use deltawire_types::{Error, ErrorKind, Literal, Result};

use super::Lowering;
use super::data_type::{as_schema, data_type};
use super::errors::{invalid_plan, required};
use super::literal::literal;
use super::relation::{partitions, refusal};
use crate::plan::{
    AsOfDirection, AsOfJoin, Expr, JoinCriteria, JoinKind, Missing, Name, NearestJoin, Pivot, Plan,
    Sample, Statistic, TransformKind as Kind, Unpivot, UnpivotGroup,
};
use crate::sql;

const DESCRIBED: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
const DEFAULT_SUPPORT: f64 = 0.01;

impl Lowering<'_> {
    pub(super) fn transform(self, relation: &RelType) -> Result<Plan> {
        let (input, kind) = match relation {
            RelType::FillNa(it) => (&it.input, Kind::Missing(fill(it)?)),
            RelType::DropNa(it) => {
                let drop = Missing::Drop { columns: paths(&it.cols)?, least: it.min_non_nulls };
                (&it.input, Kind::Missing(drop))
            }
            RelType::Replace(it) => (&it.input, Kind::Missing(replace(it)?)),
            RelType::Describe(it) => return self.describe(it),
            RelType::Unpivot(it) => (&it.input, Kind::Unpivot(self.unpivot(it)?)),
            RelType::Transpose(it) => (&it.input, self.transpose(it)?),
            RelType::Sample(it) => (&it.input, Kind::Sample(sample(it))),
            RelType::SampleBy(it) => (&it.input, self.sample_by(it)?),
            RelType::AsOfJoin(it) => (&it.left, Kind::AsOfJoin(self.as_of_join(it)?)),
            RelType::NearestByJoin(it) => (&it.left, Kind::NearestJoin(self.nearest_join(it)?)),
            RelType::ToSchema(it) => {
                (&it.input, Kind::ToSchema(as_schema(data_type(it.schema.as_ref())?)?))
            }
            RelType::WithWatermark(it) => {
                let (column, delay) = (it.event_time.clone(), it.delay_threshold.clone());
                (&it.input, Kind::Watermark { column, delay })
            }
            RelType::Hint(it) => {
                let args = self.expressions(&it.parameters)?;
                (&it.input, Kind::Hint { name: it.name.to_uppercase(), args })
            }
            other => {
                let (input, statistic) = statistic(other)?;
                (input, Kind::Statistic(statistic))
            }
        };
        Ok(kind.over(*self.input(input.as_deref())?))
    }

    pub(super) fn pivot(self, aggregate: &spark::Aggregate) -> Result<Plan> {
        let pivot = required(aggregate.pivot.as_ref(), "the column of a pivot")?;
        let values = pivot.values.iter().map(|value| literal(value).map(Expr::Literal));
        let pivot = Pivot {
            keys: Some(self.expressions(&aggregate.grouping_expressions)?),
            column: self.expression(pivot.col.as_ref())?,
            values: values.collect::<Result<_>>()?,
            aggregates: self.expressions(&aggregate.aggregate_expressions)?,
        };
        Ok(Kind::Pivot(pivot).over(*self.input(aggregate.input.as_deref())?))
    }

    pub(super) fn repartition_by(self, by: &spark::RepartitionByExpression) -> Result<Plan> {
        let input = self.input(by.input.as_deref())?;
        let partitions = by.num_partitions.map(partitions).transpose()?;
        let mut order = Vec::new();
        for key in &by.partition_exprs {
            match &key.expr_type {
                Some(ExprType::SortOrder(key)) => order.push(key.as_ref().clone()),
                Some(ExprType::DirectShufflePartitionId(id)) if by.partition_exprs.len() == 1 => {
                    let id = self.expression(id.child.as_deref())?;
                    return Ok(Kind::RepartitionById { partitions, id }.over(*input));
                }
                _ => {}
            }
        }
        if order.is_empty() {
            let keys = self.expressions(&by.partition_exprs)?;
            return Ok(Plan::Repartition { input, partitions, keys, shuffle: true });
        }
        if order.len() < by.partition_exprs.len() {
            return Err(illegal("Either all keys of a repartition have a sort order, or none."));
        }
        Ok(Kind::RepartitionByRange { partitions, keys: self.sort_keys(&order)? }.over(*input))
    }

    fn describe(self, describe: &spark::StatDescribe) -> Result<Plan> {
        let mut input = *self.input(describe.input.as_deref())?;
        if !describe.cols.is_empty() {
            let item = |name: &String| match name.as_str() {
                "*" => Ok(Expr::star()),
                name => sql::parse_column_path(name).map(Expr::column),
            };
            input = Plan::select(input, describe.cols.iter().map(item).collect::<Result<_>>()?);
        }
        Ok(Kind::Statistic(Statistic::Summary(DESCRIBED.map(str::to_owned).into())).over(input))
    }

    fn unpivot(self, unpivot: &spark::Unpivot) -> Result<Unpivot> {
        let group = |value| UnpivotGroup { values: vec![value], label: None };
        let values = unpivot.values.as_ref().map(|it| self.expressions(&it.values)).transpose()?;
        Ok(Unpivot {
            ids: Some(self.expressions(&unpivot.ids)?),
            groups: values.map(|values| values.into_iter().map(group).collect()),
            label_column: unpivot.variable_column_name.clone(),
            value_columns: vec![unpivot.value_column_name.clone()],
            keep_nulls: true,
        })
    }

    fn transpose(self, transpose: &spark::Transpose) -> Result<Kind> {
        if transpose.index_columns.len() > 1 {
            return Err(invalid_plan("transpose takes one index column."));
        }
        Ok(Kind::Transpose { index: self.optional(transpose.index_columns.first())? })
    }

    fn sample_by(self, sample: &spark::StatSampleBy) -> Result<Kind> {
        let mut fractions = Vec::new();
        for entry in &sample.fractions {
            fractions.push((value(entry.stratum.as_ref())?, entry.fraction));
        }
        let stratum = self.expression(sample.col.as_ref())?;
        Ok(Kind::SampleBy { stratum, fractions, seed: sample.seed })
    }

    fn as_of_join(self, join: &spark::AsOfJoin) -> Result<AsOfJoin> {
        let direction = match join.direction.to_lowercase().as_str() {
            "backward" => AsOfDirection::Backward,
            "forward" => AsOfDirection::Forward,
            "nearest" => AsOfDirection::Nearest,
            other => {
                let message =
                    format!("An as-of join looks backward, forward or nearest, not '{other}'.");
                return Err(Error::analysis("AS_OF_JOIN.UNSUPPORTED_DIRECTION", "42604", message));
            }
        };
        let kind = inner_or_left(&join.join_type).ok_or_else(|| {
            illegal(&format!("An as-of join is inner or left, not '{}'.", join.join_type))
        })?;
        let criteria = match self.optional(join.join_expr.as_ref())? {
            _ if !join.using_columns.is_empty() => JoinCriteria::Using(join.using_columns.clone()),
            condition => condition.map_or(JoinCriteria::None, JoinCriteria::On),
        };
        Ok(AsOfJoin {
            right: *self.input(join.right.as_deref())?,
            kind,
            criteria,
            left_time: self.expression(join.left_as_of.as_ref())?,
            right_time: self.expression(join.right_as_of.as_ref())?,
            tolerance: self.optional(join.tolerance.as_ref())?,
            allow_exact: join.allow_exact_matches,
            direction,
        })
    }

    fn nearest_join(self, join: &spark::NearestByJoin) -> Result<NearestJoin> {
        let invalid = |condition, rule: &str, given: &str| {
            Error::analysis(condition, "42604", format!("nearestByJoin {rule}, not '{given}'."))
        };
        let either = |given: &str, [yes, no]: [&str; 2], condition| {
            [(yes, true), (no, false)]
                .into_iter()
                .find_map(|(word, answer)| given.eq_ignore_ascii_case(word).then_some(answer))
                .ok_or_else(|| invalid(condition, &format!("takes {yes} or {no}"), given))
        };
        if !(1..=NearestJoin::MOST).contains(&join.num_results) {
            let (rule, given) =
                (format!("finds 1 to {} rows", NearestJoin::MOST), join.num_results);
            let condition = "NEAREST_BY_JOIN.NUM_RESULTS_OUT_OF_RANGE";
            return Err(invalid(condition, &rule, &given.to_string()));
        }
        // The exact answer serves for both modes.
        either(&join.mode, ["exact", "approx"], "NEAREST_BY_JOIN.UNSUPPORTED_MODE")?;
        Ok(NearestJoin {
            right: *self.input(join.right.as_deref())?,
            kind: inner_or_left(&join.join_type).ok_or_else(|| {
                let condition = "NEAREST_BY_JOIN.UNSUPPORTED_JOIN_TYPE";
                invalid(condition, "is inner or leftouter", &join.join_type)
            })?,
            rank: self.expression(join.ranking_expression.as_ref())?,
            count: join.num_results,
            largest_first: either(
                &join.direction,
                ["similarity", "distance"],
                "NEAREST_BY_JOIN.UNSUPPORTED_DIRECTION",
            )?,
        })
    }
}

fn statistic(relation: &RelType) -> Result<(&Option<Box<spark::Relation>>, Statistic)> {
    let pair = |first: &str, second: &str| [first.to_owned(), second.to_owned()];
    Ok(match relation {
        RelType::Summary(it) => (&it.input, Statistic::Summary(it.statistics.clone())),
        RelType::Crosstab(it) => (&it.input, Statistic::Crosstab(pair(&it.col1, &it.col2))),
        RelType::Cov(it) => (&it.input, Statistic::Covariance(pair(&it.col1, &it.col2))),
        RelType::Corr(it) if it.method.as_deref().is_none_or(|method| method == "pearson") => {
            (&it.input, Statistic::Correlation(pair(&it.col1, &it.col2)))
        }
        RelType::Corr(_) => return Err(illegal("The only method of corr is 'pearson'.")),
        RelType::ApproxQuantile(it) => {
            let (columns, probabilities) = (it.cols.clone(), it.probabilities.clone());
            (&it.input, Statistic::Quantiles { columns, probabilities, error: it.relative_error })
        }
        RelType::FreqItems(it) => {
            let support = it.support.unwrap_or(DEFAULT_SUPPORT);
            (&it.input, Statistic::FrequentItems { columns: it.cols.clone(), support })
        }
        other => return Err(refusal(other)),
    })
}

fn fill(fill: &spark::NaFill) -> Result<Missing> {
    let columns = paths(&fill.cols)?;
    match fill.values.as_slice() {
        [value] => Ok(Missing::Fill { columns, value: literal(value)? }),
        values if !values.is_empty() && values.len() == columns.len() => {
            let values = values.iter().map(literal).collect::<Result<Vec<_>>>()?;
            Ok(Missing::FillEach(columns.into_iter().zip(values).collect()))
        }
        _ => Err(invalid_plan("fillna needs one value, or one for each column.")),
    }
}

fn replace(replace: &spark::NaReplace) -> Result<Missing> {
    let mut pairs = Vec::new();
    for pair in &replace.replacements {
        pairs.push((value(pair.old_value.as_ref())?, value(pair.new_value.as_ref())?));
    }
    Ok(Missing::Replace { columns: paths(&replace.cols)?, pairs })
}

fn sample(sample: &spark::Sample) -> Sample {
    Sample {
        lower: sample.lower_bound,
        upper: sample.upper_bound,
        with_replacement: sample.with_replacement(),
        seed: sample.seed,
        sorted: sample.deterministic_order,
    }
}

fn inner_or_left(name: &str) -> Option<JoinKind> {
    match name.to_lowercase().replace('_', "").as_str() {
        "inner" => Some(JoinKind::Inner),
        "left" | "leftouter" => Some(JoinKind::Left),
        _ => None,
    }
}

fn value(value: Option<&spark::expression::Literal>) -> Result<Literal> {
    literal(required(value, "a value")?)
}

fn paths(names: &[String]) -> Result<Vec<Name>> {
    names.iter().map(|name| sql::parse_column_path(name)).collect()
}

fn illegal(message: &str) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_PARAMETER_VALUE", "22023", message)
}
