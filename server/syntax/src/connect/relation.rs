//! Relations.

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::aggregate::GroupType;
use deltawire_proto::spark::connect::join::JoinType;
use deltawire_proto::spark::connect::read::ReadType;
use deltawire_proto::spark::connect::relation::RelType;
use deltawire_proto::spark::connect::set_operation::SetOpType;
use deltawire_types::{Error, Literal, Result, ScalarValue};

use super::data_type::as_schema;
use super::errors::{enum_value, invalid_enum, invalid_plan, refuse_if, required, unknown_kind};
use super::literal::literal;
use super::{Lowering, References, local};
use crate::plan::{
    Command, Expr, GroupBy, Join, JoinCriteria, JoinKind, Plan, Select, SetKind, SetOperation,
    SortKey,
};
use crate::sql;

impl Lowering<'_> {
    pub(super) fn root(self, relation: &spark::Relation) -> Result<Plan> {
        let kind = relation.rel_type.as_ref().ok_or_else(|| unknown_kind("a relation"))?;
        let plan = self.enter()?.relation(kind)?;
        Ok(match relation.common.as_ref().and_then(|common| common.plan_id) {
            Some(id) => Plan::Tagged { input: Box::new(plan), id },
            None => plan,
        })
    }

    pub(super) fn input(self, relation: Option<&spark::Relation>) -> Result<Box<Plan>> {
        let plan = Self { is_input: true, ..self }.root(required(relation, "an input")?)?;
        // It would write again with each action on the query, and with each retry.
        refuse_if(plan.as_command().is_some_and(Command::writes), WRITE_AS_INPUT)?;
        Ok(Box::new(plan))
    }

    fn relation(self, kind: &RelType) -> Result<Plan> {
        let input = |input: &Option<Box<spark::Relation>>| self.input(input.as_deref());
        match kind {
            RelType::Read(read) => self::read(read),
            RelType::Parse(parse) => self.parse(parse),
            RelType::Sql(text) => self.sql(text),
            RelType::WithRelations(with) => self.with_relations(with),
            RelType::LocalRelation(rows) => local::inline(rows),
            RelType::CachedLocalRelation(rows) => local::cached(rows, self.blobs),
            RelType::ChunkedCachedLocalRelation(rows) => local::chunked(rows, self.blobs),
            RelType::Range(range) => Ok(self::range(range)),
            RelType::UnresolvedTableValuedFunction(call) => Ok(Plan::TableFunction {
                name: call.function_name.to_lowercase(),
                args: self.expressions(&call.arguments)?,
                origin: Default::default(),
            }),
            RelType::Project(project) => {
                let from =
                    if project.input.is_some() { *input(&project.input)? } else { Plan::OneRow };
                Ok(Plan::select(from, self.expressions(&project.expressions)?))
            }
            RelType::Filter(filter) => Ok(Plan::Filter {
                input: input(&filter.input)?,
                condition: self.expression(filter.condition.as_ref())?,
            }),
            RelType::Join(join) => self.join(join),
            RelType::LateralJoin(join) => Ok(Plan::Join(Box::new(Join {
                left: *input(&join.left)?,
                right: Plan::Lateral(input(&join.right)?),
                kind: join_kind(join.join_type)?,
                criteria: self
                    .optional(join.join_condition.as_ref())?
                    .map_or(JoinCriteria::None, JoinCriteria::On),
            }))),
            RelType::SetOp(operation) => self.set_operation(operation),
            RelType::Aggregate(aggregate) => self.aggregate(aggregate),
            RelType::Sort(sort) => Ok(Plan::Sort {
                input: input(&sort.input)?,
                keys: self.sort_keys(&sort.order)?.into_iter().map(integer_as_ordinal).collect(),
                global: sort.is_global(),
            }),
            RelType::Limit(limit) => {
                Ok(Plan::Limit { input: input(&limit.input)?, limit: Expr::literal(limit.limit) })
            }
            RelType::Offset(skip) => {
                Ok(Plan::Offset { input: input(&skip.input)?, offset: Expr::literal(skip.offset) })
            }
            RelType::Tail(tail) => {
                Ok(Plan::Tail { input: input(&tail.input)?, limit: tail_rows(tail.limit)? })
            }
            RelType::Deduplicate(distinct) => self.deduplicate(distinct),
            RelType::Repartition(repartition) => Ok(Plan::Repartition {
                input: input(&repartition.input)?,
                partitions: Some(partitions(repartition.num_partitions)?),
                keys: Vec::new(),
                shuffle: repartition.shuffle(),
            }),
            RelType::RepartitionByExpression(by) => self.repartition_by(by),
            RelType::SubqueryAlias(alias) => {
                refuse_if(!alias.qualifier.is_empty(), "an alias with a qualifier")?;
                let name = alias.alias.clone();
                Ok(Plan::Alias { input: input(&alias.input)?, name, columns: Vec::new() })
            }
            RelType::ToDf(to) => {
                Ok(Plan::RenameAll { input: input(&to.input)?, names: to.column_names.clone() })
            }
            RelType::WithColumnsRenamed(rename) => {
                Ok(Plan::Rename { input: input(&rename.input)?, renames: renames(rename) })
            }
            RelType::WithColumns(with) => Ok(Plan::WithColumns {
                input: input(&with.input)?,
                columns: with.aliases.iter().map(|a| self.alias(a)).collect::<Result<_>>()?,
            }),
            RelType::Drop(drop) => Ok(Plan::Drop {
                input: input(&drop.input)?,
                columns: self.expressions(&drop.columns)?,
                names: drop.column_names.clone(),
            }),
            RelType::ShowString(text) => {
                Ok(show(input(&text.input)?, text.num_rows, text.truncate, text.vertical, false))
            }
            RelType::HtmlString(html) => {
                Ok(show(input(&html.input)?, html.num_rows, html.truncate, false, true))
            }
            RelType::Catalog(call) => self.catalog(call),
            RelType::CollectMetrics(observe) => self.observe(observe),
            RelType::CachedRemoteRelation(relation) => self.checkpointed(relation),
            RelType::Extension(extension) => self.delta_relation(extension),
            RelType::MapPartitions(map) => self.map_partitions(map),
            RelType::GroupMap(map) => self.group_map(map),
            RelType::CoGroupMap(map) => self.cogroup_map(map),
            RelType::CommonInlineUserDefinedTableFunction(call) => self.python_table(call),
            other => self.transform(other),
        }
    }

    pub(super) fn sql(self, text: &spark::Sql) -> Result<Plan> {
        let plan = sql::parse_statement(&text.query)?;
        let mut named = Vec::new();
        for (name, value) in &text.named_arguments {
            named.push((name.clone(), self.expression(Some(value))?));
        }
        for (name, value) in &text.args {
            named.push((name.clone(), Expr::Literal(literal(value)?)));
        }
        let mut positional = self.expressions(&text.pos_arguments)?;
        for value in &text.pos_args {
            positional.push(Expr::Literal(literal(value)?));
        }
        if named.is_empty() && positional.is_empty() {
            return Ok(plan);
        }
        Ok(Plan::Parameters { input: Box::new(plan), named, positional })
    }

    /// SQL text names its references by their aliases; subqueries name them by plan id.
    fn with_relations(self, with: &spark::WithRelations) -> Result<Plan> {
        let root = required(with.root.as_deref(), "the root of WithRelations")?;
        let references = References { relations: &with.references, outer: self.references };
        let plan = Lowering { references: Some(&references), ..self }.root(root)?;
        if !matches!(root.rel_type, Some(RelType::Sql(_))) {
            return Ok(plan);
        }
        let mut tables = Vec::new();
        for reference in &with.references {
            if let Some(RelType::SubqueryAlias(alias)) = &reference.rel_type {
                tables.push((alias.alias.clone(), *self.input(alias.input.as_deref())?));
            }
        }
        Ok(Plan::With { input: Box::new(plan), tables })
    }

    fn join(self, join: &spark::Join) -> Result<Plan> {
        let typed = join.join_data_type.is_some_and(|t| t.is_left_struct || t.is_right_struct);
        refuse_if(typed, "Dataset.joinWith")?;
        let kind = join_kind(join.join_type)?;
        let criteria = match (self.optional(join.join_condition.as_ref())?, &*join.using_columns) {
            (None, []) => JoinCriteria::None,
            (None, columns) => JoinCriteria::Using(columns.to_vec()),
            (Some(condition), []) => JoinCriteria::On(condition),
            _ => return Err(invalid_plan("A join has both a condition and shared columns.")),
        };
        let (left, right) = (self.input(join.left.as_deref())?, self.input(join.right.as_deref())?);
        Ok(Plan::Join(Box::new(Join { left: *left, right: *right, kind, criteria })))
    }

    fn set_operation(self, operation: &spark::SetOperation) -> Result<Plan> {
        let kind = enum_value("set operation", operation.set_op_type)?;
        let kind = match (kind, operation.by_name(), operation.allow_missing_columns()) {
            (SetOpType::Union, true, allow_missing) => SetKind::UnionByName { allow_missing },
            (SetOpType::Union, false, false) => SetKind::Union,
            (SetOpType::Intersect, false, false) => SetKind::Intersect,
            (SetOpType::Except, false, false) => SetKind::Except,
            (SetOpType::Unspecified, ..) => return Err(invalid_enum("set operation", 0)),
            _ => return Err(invalid_plan("Only unionByName matches columns by name.")),
        };
        Ok(Plan::SetOperation(Box::new(SetOperation {
            left: *self.input(operation.left_input.as_deref())?,
            right: *self.input(operation.right_input.as_deref())?,
            kind,
            all: operation.is_all(),
        })))
    }

    fn aggregate(self, aggregate: &spark::Aggregate) -> Result<Plan> {
        let keys = |keys: &[spark::Expression]| -> Result<Vec<Expr>> {
            Ok(self.expressions(keys)?.into_iter().map(without_alias).collect())
        };
        let grouping = keys(&aggregate.grouping_expressions)?;
        let each_alone = || grouping.iter().map(|key| vec![key.clone()]).collect::<Vec<_>>();
        let group_by = match enum_value("group type", aggregate.group_type)? {
            GroupType::Groupby => GroupBy::Keys(grouping),
            GroupType::Rollup => GroupBy::sets(GroupBy::rollup(&each_alone())),
            GroupType::Cube => GroupBy::sets(GroupBy::cube(&each_alone())?),
            GroupType::GroupingSets => {
                let sets = aggregate.grouping_sets.iter().map(|set| keys(&set.grouping_set));
                GroupBy::Sets { keys: grouping, sets: sets.collect::<Result<_>>()? }
            }
            GroupType::Pivot => return self.pivot(aggregate),
            GroupType::Unspecified => return Err(invalid_enum("group type", aggregate.group_type)),
        };
        let mut items = self.expressions(&aggregate.grouping_expressions)?;
        items.extend(self.expressions(&aggregate.aggregate_expressions)?);
        Ok(Plan::Select(Box::new(Select {
            input: *self.input(aggregate.input.as_deref())?,
            items,
            group_by: Some(group_by),
            having: None,
            distinct: false,
        })))
    }

    fn deduplicate(self, distinct: &spark::Deduplicate) -> Result<Plan> {
        if distinct.all_columns_as_keys() != distinct.column_names.is_empty() {
            return Err(Error::analysis(
                "CONNECT_INVALID_PLAN.DEDUPLICATE_REQUIRES_COLUMNS_OR_ALL",
                "56K00",
                "dropDuplicates needs either some columns or all of them.",
            ));
        }
        Ok(Plan::Deduplicate {
            input: self.input(distinct.input.as_deref())?,
            columns: distinct.column_names.clone(),
            within_watermark: distinct.within_watermark(),
        })
    }
}

pub(super) const WRITE_AS_INPUT: &str = "a statement that writes as the input of another";

pub(super) fn refusal(kind: &RelType) -> Error {
    Error::unsupported(match kind {
        RelType::RelationChanges(_) => "DataFrameReader.changes",
        RelType::ApplyInPandasWithState(_) => "applyInPandasWithState",
        RelType::CommonInlineUserDefinedDataSource(_) => "user-defined data sources",
        RelType::MlRelation(_) => "Spark ML",
        _ => return unknown_kind("a relation"),
    })
}

fn read(read: &spark::Read) -> Result<Plan> {
    let source = source(read)?;
    Ok(if read.is_streaming { Plan::Stream(Box::new(source)) } else { source })
}

fn source(read: &spark::Read) -> Result<Plan> {
    match read.read_type.as_ref().ok_or_else(|| unknown_kind("a read"))? {
        ReadType::NamedTable(table) => Ok(Plan::Table {
            name: sql::parse_name(&table.unparsed_identifier)?,
            options: table.options.iter().collect(),
            time_travel: None,
            origin: Default::default(),
        }),
        ReadType::DataSource(source) => {
            refuse_if(!source.predicates.is_empty(), "JDBC predicates")?;
            let schema = source.schema.as_deref().filter(|text| !text.is_empty());
            Ok(Plan::Source {
                format: source.format.clone().filter(|format| !format.is_empty()),
                paths: source.paths.clone(),
                schema: schema.map(|text| as_schema(sql::parse_schema(text)?)).transpose()?,
                options: source.options.iter().collect(),
            })
        }
    }
}

fn join_kind(number: i32) -> Result<JoinKind> {
    Ok(match enum_value("join type", number)? {
        JoinType::Inner | JoinType::Cross => JoinKind::Inner,
        JoinType::LeftOuter => JoinKind::Left,
        JoinType::RightOuter => JoinKind::Right,
        JoinType::FullOuter => JoinKind::Full,
        JoinType::LeftSemi => JoinKind::Semi,
        JoinType::LeftAnti => JoinKind::Anti,
        JoinType::Unspecified => return Err(invalid_enum("join type", number)),
    })
}

fn range(range: &spark::Range) -> Plan {
    let bounds = [range.start(), range.end, range.step].map(Expr::literal);
    let args = bounds.into_iter().chain(range.num_partitions.map(Expr::literal)).collect();
    Plan::TableFunction { name: "range".into(), args, origin: Default::default() }
}

fn renames(rename: &spark::WithColumnsRenamed) -> Vec<(String, String)> {
    if rename.renames.is_empty() {
        return rename.rename_columns_map.clone().into_iter().collect();
    }
    rename.renames.iter().map(|pair| (pair.col_name.clone(), pair.new_col_name.clone())).collect()
}

fn show(input: Box<Plan>, rows: i32, truncate: i32, vertical: bool, html: bool) -> Plan {
    let [rows, truncate] = [rows, truncate].map(|count| usize::try_from(count).unwrap_or(0));
    Plan::Show { input, rows, truncate, vertical, html }
}

/// `orderBy(lit(2))` sorts by the second column, as it does on Spark.
fn integer_as_ordinal(key: SortKey) -> SortKey {
    match key.expr {
        Expr::Literal(Literal { value: ScalarValue::Int32(Some(position)), .. }) => {
            SortKey { expr: Expr::Ordinal(position.into()), ..key }
        }
        _ => key,
    }
}

fn without_alias(mut key: Expr) -> Expr {
    while let Expr::Alias { expr, .. } = key {
        key = *expr;
    }
    key
}

fn tail_rows(count: i32) -> Result<usize> {
    usize::try_from(count).map_err(|_| {
        let message = format!("tail needs a count of 0 or more, not {count}.");
        Error::analysis("INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE", "42K0E", message)
    })
}

pub(super) fn partitions(count: i32) -> Result<usize> {
    usize::try_from(count).ok().filter(|count| *count > 0).ok_or_else(|| {
        invalid_plan(format!("The number of partitions must be positive, not {count}."))
    })
}
