//! Expressions.

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::expression::cast::{CastToType, EvalMode};
use deltawire_proto::spark::connect::expression::sort_order::{NullOrdering, SortDirection};
use deltawire_proto::spark::connect::expression::window::window_frame::frame_boundary::Boundary;
use deltawire_proto::spark::connect::expression::window::window_frame::{FrameBoundary, FrameType};
use deltawire_proto::spark::connect::expression::{self as proto, ExprType};
use deltawire_proto::spark::connect::subquery_expression::SubqueryType;
use deltawire_types::{Error, Result};

use super::Lowering;
use super::column::{column_pattern, function_name};
use super::data_type::{data_type, metadata};
use super::errors::{
    enum_value, invalid_enum, invalid_plan, refuse, required, unknown_extension, unknown_kind,
};
use super::literal::literal;
use crate::plan::{Call, Expr, Frame, FrameBound, FrameUnit, Name, Plan, SortKey, Window};
use crate::sql;

impl Lowering<'_> {
    pub(super) fn expression(self, expression: Option<&spark::Expression>) -> Result<Expr> {
        let mut expr = self.bare_expression(expression)?;
        let origin =
            expression.and_then(|it| it.common.as_ref()?.origin.as_ref()?.function.as_ref());
        if let Some(spark::origin::Function::PythonOrigin(call)) = origin {
            expr.locate(|| deltawire_types::Origin::in_program(&call.fragment, &call.call_site));
        }
        Ok(expr)
    }

    fn bare_expression(self, expression: Option<&spark::Expression>) -> Result<Expr> {
        let this = self.enter()?;
        let kind = required(expression, "an expression")?.expr_type.as_ref();
        match kind.ok_or_else(|| unknown_kind("an expression"))? {
            ExprType::Literal(value) => literal(value).map(Expr::Literal),
            ExprType::UnresolvedAttribute(column) => {
                let name = sql::parse_column_path(&column.unparsed_identifier)?;
                Ok(match column.is_metadata_column() {
                    true => Expr::MetadataColumn { name, plan_id: column.plan_id },
                    false => {
                        Expr::Column { name, plan_id: column.plan_id, origin: Default::default() }
                    }
                })
            }
            ExprType::UnresolvedFunction(call) => {
                this.call(&call.function_name, &call.arguments, call.is_distinct)
            }
            ExprType::CallFunction(call) => {
                this.call(&function_name(&call.function_name)?, &call.arguments, false)
            }
            ExprType::ExpressionString(text) => sql::parse_expression(&text.expression),
            ExprType::UnresolvedStar(star) => self::star(star),
            ExprType::Alias(alias) => this.alias(alias),
            ExprType::Cast(cast) => this.cast(cast),
            ExprType::Window(window) => this.window(window),
            ExprType::UnresolvedExtractValue(extract) => Ok(Expr::Extract {
                expr: Box::new(this.expression(extract.child.as_deref())?),
                key: Box::new(this.expression(extract.extraction.as_deref())?),
                origin: Default::default(),
            }),
            ExprType::SubqueryExpression(subquery) => this.subquery(subquery),
            ExprType::SortOrder(_) => refuse("a sort order as a value, as in repartitionByRange"),
            ExprType::UnresolvedRegex(regex) => column_pattern(regex),
            ExprType::LambdaFunction(lambda) => this.lambda(lambda),
            ExprType::UnresolvedNamedLambdaVariable(parameter) => {
                Ok(Expr::LambdaParameter(parameter.name_parts.clone()))
            }
            ExprType::UpdateFields(update) => this.update_fields(update),
            ExprType::CommonInlineUserDefinedFunction(call) => this.python_call(call),
            ExprType::TypedAggregateExpression(_) => refuse("functions written in Scala or Java"),
            ExprType::NamedArgumentExpression(argument) => this.named_argument(argument),
            ExprType::DirectShufflePartitionId(_) => refuse("DataFrame.repartitionById"),
            ExprType::MergeAction(_) => Err(invalid_plan("A merge action is not a value.")),
            ExprType::Extension(extension) => Err(unknown_extension(&extension.type_url)),
        }
    }

    pub(super) fn expressions(self, expressions: &[spark::Expression]) -> Result<Vec<Expr>> {
        expressions.iter().map(|expression| self.expression(Some(expression))).collect()
    }

    pub(super) fn optional(self, expression: Option<&spark::Expression>) -> Result<Option<Expr>> {
        expression.map(|expression| self.expression(Some(expression))).transpose()
    }

    pub(super) fn alias(self, alias: &proto::Alias) -> Result<Expr> {
        let expr = Box::new(self.expression(alias.expr.as_deref())?);
        let [name] = alias.name.as_slice() else {
            return Ok(Expr::Aliases { expr, names: alias.name.clone() });
        };
        Ok(Expr::Alias { expr, name: name.clone(), metadata: metadata(alias.metadata.as_deref())? })
    }

    pub(super) fn sort_keys(self, keys: &[proto::SortOrder]) -> Result<Vec<SortKey>> {
        let key = |key: &proto::SortOrder| {
            let ascending = SortDirection::Descending != enum_value("direction", key.direction)?;
            let nulls_first = match enum_value("null ordering", key.null_ordering)? {
                NullOrdering::SortNullsUnspecified => ascending,
                NullOrdering::SortNullsFirst => true,
                NullOrdering::SortNullsLast => false,
            };
            Ok(SortKey { expr: self.expression(key.child.as_deref())?, ascending, nulls_first })
        };
        keys.iter().map(key).collect()
    }

    fn call(self, name: &str, args: &[spark::Expression], distinct: bool) -> Result<Expr> {
        let (name, args) = (name.to_lowercase(), self.expressions(args)?);
        Ok(Expr::Call(Box::new(Call { name, args, distinct, ..Call::default() })))
    }

    fn cast(self, cast: &proto::Cast) -> Result<Expr> {
        let null_on_failure = match enum_value("cast mode", cast.eval_mode)? {
            EvalMode::Unspecified => false,
            EvalMode::Try => true,
            EvalMode::Legacy | EvalMode::Ansi => return refuse("a cast with its own ANSI mode"),
        };
        let data_type = match required(cast.cast_to_type.as_ref(), "the type of a cast")? {
            CastToType::Type(target) => data_type(Some(target))?,
            CastToType::TypeStr(text) => sql::parse_data_type(text)?,
        };
        let expr = Box::new(self.expression(cast.expr.as_deref())?);
        Ok(Expr::Cast { expr, data_type, null_on_failure, origin: Default::default() })
    }

    fn window(self, window: &proto::Window) -> Result<Expr> {
        let mut function = self.expression(window.window_function.as_deref())?;
        let over = match &mut function {
            Expr::Call(call) if call.over.is_none() => &mut call.over,
            _ => {
                let message = "Only an aggregate or window function can be applied over a window.";
                return Err(Error::analysis("UNSUPPORTED_EXPR_FOR_WINDOW", "42P20", message));
            }
        };
        *over = Some(Window {
            partition_by: self.expressions(&window.partition_spec)?,
            order_by: self.sort_keys(&window.order_spec)?,
            frame: window.frame_spec.as_deref().map(|frame| self.frame(frame)).transpose()?,
        });
        Ok(function)
    }

    fn frame(self, frame: &proto::window::WindowFrame) -> Result<Frame> {
        let unit = match enum_value("frame type", frame.frame_type)? {
            FrameType::Row => FrameUnit::Rows,
            FrameType::Range => FrameUnit::Range,
            FrameType::Undefined => return Err(invalid_enum("frame type", frame.frame_type)),
        };
        let bound = |bound: Option<&FrameBoundary>| -> Result<FrameBound> {
            Ok(match required(bound.and_then(|b| b.boundary.as_ref()), "a bound of a frame")? {
                Boundary::CurrentRow(_) => FrameBound::CurrentRow,
                Boundary::Unbounded(_) => FrameBound::Unbounded,
                Boundary::Value(offset) => FrameBound::Following(self.expression(Some(offset))?),
            })
        };
        Ok(Frame {
            unit,
            start: bound(frame.lower.as_deref())?,
            end: bound(frame.upper.as_deref())?,
        })
    }

    fn subquery(self, subquery: &spark::SubqueryExpression) -> Result<Expr> {
        let query = || self.reference(subquery.plan_id);
        match enum_value("subquery type", subquery.subquery_type)? {
            SubqueryType::Scalar => query().map(Expr::ScalarSubquery),
            SubqueryType::Exists => query().map(Expr::Exists),
            SubqueryType::In => {
                let values = self.expressions(&subquery.in_subquery_values)?;
                Ok(Expr::InSubquery { values, query: query()? })
            }
            SubqueryType::TableArg => {
                self.table_argument(*query()?, subquery.table_arg_options.as_ref())
            }
            SubqueryType::Unknown => Err(invalid_enum("subquery type", subquery.subquery_type)),
        }
    }

    /// A reference sees only those further out, so none can lead back to itself.
    fn reference(self, id: i64) -> Result<Box<Plan>> {
        for scope in std::iter::successors(self.references, |scope| scope.outer) {
            let has_id = |relation: &&spark::Relation| {
                relation.common.as_ref().and_then(|common| common.plan_id) == Some(id)
            };
            if let Some(relation) = scope.relations.iter().find(has_id) {
                return Self { references: scope.outer, ..self }.input(Some(relation));
            }
        }
        Err(invalid_plan(format!("A subquery refers to the plan {id}, which was not sent.")))
    }
}

fn star(star: &proto::UnresolvedStar) -> Result<Expr> {
    let qualifier = match star.unparsed_target.as_deref() {
        None => Name::new(),
        Some(target) => {
            let invalid = || invalid_plan(format!("'{target}' does not end in '.*'."));
            sql::parse_column_path(target.strip_suffix(".*").ok_or_else(invalid)?)?
        }
    };
    Ok(Expr::Star { qualifier, except: Vec::new(), plan_id: star.plan_id })
}
