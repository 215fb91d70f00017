//! `window` and `session_window`, which spread or merge the rows of the operator that calls them.
//!
//! Before such an operator resolves its expressions, its input gets the window as a hidden column,
//! named after the expression that the call resolves to. The call then stands for that column.

use datafusion::logical_expr::{
    Expr, LogicalPlan, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits,
};
use deltawire_functions::{self as functions, Modifiers, Over, Typed};
use deltawire_syntax::plan::{self as syntax, Call, GroupBy, Select};
use deltawire_types::{DataType, Error, Result, ScalarValue, same_name};
use itertools::Itertools;

use super::Resolver;
use super::call::{call_text, calls_aggregate, has_aggregate, has_window};
use super::expression::{Scope, Value};
use super::filter::keep;
use super::relation::{Column, Namespace, Relation};
use super::stream::watermark_of;

const WINDOW: &str = "window";
const SESSION: &str = "session_window";
const WINDOW_MARK: &str = "spark.timeWindow";
const SESSION_MARK: &str = "spark.sessionWindow";

/// Whether [`Resolver::time_window_call`] resolves calls of this function.
pub(super) fn is_about_windows(name: &str) -> bool {
    matches!(name, WINDOW | SESSION | "window_time")
}

impl Resolver {
    pub(super) fn time_window_call(
        &mut self,
        name: &str,
        call: &Call,
        scope: Scope,
    ) -> Result<Value> {
        if name == "window_time" {
            return self.window_time(call, scope);
        }
        let label = self.windows_of_row(call, scope.input)?.expr.to_string();
        let column = scope.input.hidden.iter().find(|column| column.name() == label);
        column.map(|column| Value::of_column(column.renamed(name))).ok_or_else(|| {
            Error::unsupported(format_args!("`{name}` outside a select list, GROUP BY or WHERE"))
        })
    }

    /// Adds the window that one of `exprs` calls for, if any does.
    pub(super) fn with_time_window(
        &mut self,
        input: Relation,
        exprs: &[syntax::Expr],
    ) -> Result<Relation> {
        self.add_time_window(input, exprs.iter().flat_map(window_calls).collect(), None)
    }

    /// The input of a query block, with the window that it calls for.
    pub(super) fn select_input(&mut self, input: Relation, select: &Select) -> Result<Relation> {
        let keys = group_keys(select);
        let calls = select.items.iter().chain(keys.iter().copied()).flat_map(window_calls);
        self.add_time_window(input, calls.collect(), select.group_by.is_some().then_some(select))
    }

    fn add_time_window(
        &mut self,
        input: Relation,
        calls: Vec<&Call>,
        grouping: Option<&Select>,
    ) -> Result<Relation> {
        let Some((call, others)) = calls.split_first() else { return Ok(input) };
        let Relation { mut plan, mut names } = input;
        let windows = self.windows_of_row(call, &names)?;
        for other in others {
            if self.windows_of_row(other, &names)?.expr != windows.expr {
                let message = "One operator cannot have two different time windows.";
                return Err(Error::analysis("UNSUPPORTED_EXPR_FOR_OPERATOR", "42K0E", message));
            }
        }
        let (label, is_session) = (windows.expr.to_string(), same_name(&call.name, SESSION));
        if is_session && self.is_stream(&plan) {
            return Err(Error::unsupported("`session_window` on a stream"));
        }
        let time = self.values(call.args.get(..1).unwrap_or_default(), Scope::of(&names))?;
        let mut window;
        if matches!(windows.data_type, DataType::Array { .. }) {
            window = only(self.generate(&mut plan, "explode", vec![windows], false)?)?;
        } else {
            (plan, window) = self.add_window_column(plan, windows.expr, windows.data_type)?;
            plan = keep(plan, vec![window.expr().is_not_null()])?;
        }
        if let Some(select) = grouping.filter(|_| is_session) {
            let keys = self.keys_beside_session(select, &names)?;
            (plan, window) = self.merge_sessions(plan, &window, keys)?;
        }
        let (name, mark) = if is_session { (SESSION, SESSION_MARK) } else { (WINDOW, WINDOW_MARK) };
        let mut metadata = watermark_of(&time).unwrap_or_default();
        metadata.insert(mark.into(), true.into());
        let window = window.with_metadata(metadata);
        names.hidden.retain(|column| column.name() != label);
        names.hidden.push(window.renamed(&label));
        names.hidden.extend(grouping.map(|_| window.renamed(name)));
        Ok(Relation { plan, names })
    }

    fn windows_of_row(&mut self, call: &Call, names: &Namespace) -> Result<Typed> {
        let args = self.values(&call.args, Scope::of(names))?;
        if args.iter().any(|arg| has_aggregate(&arg.typed.expr) || has_window(&arg.typed.expr)) {
            return Err(Error::unsupported("an aggregate or window function in a time window"));
        }
        let args = args.into_iter().map(|arg| arg.typed).collect();
        functions::call(&self.context, &call.name.to_lowercase(), args)
    }

    fn add_window_column(
        &mut self,
        plan: LogicalPlan,
        expr: Expr,
        data_type: DataType,
    ) -> Result<(LogicalPlan, Column)> {
        let value = Typed::new(expr, data_type, false);
        let (plan, columns) = self.extend(plan, vec![(WINDOW.to_owned(), value)])?;
        Ok((plan, only(columns)?))
    }

    fn keys_beside_session(&mut self, select: &Select, names: &Namespace) -> Result<Vec<Expr>> {
        if matches!(select.group_by, Some(GroupBy::Sets { .. })) {
            return Err(Error::unsupported("`session_window` in grouping sets"));
        }
        let mut keys = Vec::new();
        for key in group_keys(select) {
            let item = match key {
                syntax::Expr::Ordinal(at) => super::order::at_position(&select.items, *at),
                syntax::Expr::Column { name, .. } if names.find(name, false)?.is_none() => {
                    select.items.iter().find(|item| defines(item, name))
                }
                _ => None,
            };
            let key = item.unwrap_or(key);
            if window_calls(key).is_empty() {
                let values = self.values(std::slice::from_ref(key), Scope::of(names))?;
                keys.extend(values.into_iter().map(|it| functions::normalize_key(it.typed).expr));
            }
        }
        Ok(keys)
    }

    /// In the order of time, a row opens a session if it starts after all before it have ended.
    fn merge_sessions(
        &mut self,
        plan: LogicalPlan,
        window: &Column,
        keys: Vec<Expr>,
    ) -> Result<(LogicalPlan, Column)> {
        let ctx = self.context.clone();
        let start = functions::struct_field(window.typed(), 0)?;
        let end = functions::struct_field(window.typed(), 1)?;
        let by_time = vec![SortExpr::new(start.expr.clone(), true, true)];
        let latest = |value: Typed, partition_by, order_by, frame| {
            let over = Over { partition_by, order_by, frame };
            functions::window(&ctx, "max", vec![value], Modifiers::default(), over)
        };
        let before = |rows| WindowFrameBound::Preceding(ScalarValue::UInt64(rows));
        let earlier_rows =
            WindowFrame::new_bounds(WindowFrameUnits::Rows, before(None), before(Some(1)));
        let ended = latest(end.clone(), keys.clone(), by_time.clone(), earlier_rows)?;
        let goes_on = functions::call(&ctx, "<=", vec![start.clone(), ended])?;
        let nothing = Typed::null(&start.data_type)?;
        let opening = functions::call(&ctx, "if", vec![goes_on, nothing, start])?;
        let opened = latest(opening, keys.clone(), by_time, WindowFrame::new(Some(false)))?;
        let (plan, opened) = self.add_window_column(plan, opened.expr, opened.data_type)?;

        let session = keys.into_iter().chain([opened.expr()]).collect();
        let closed = latest(end, session, Vec::new(), WindowFrame::new(None))?;
        let fields = vec![Typed::literal("start"), opened.typed(), Typed::literal("end"), closed];
        let merged = functions::call(&ctx, "named_struct", fields)?;
        self.add_window_column(plan, merged.expr, window.data_type().clone())
    }

    fn window_time(&mut self, call: &Call, scope: Scope) -> Result<Value> {
        let args = self.values(&call.args, scope)?;
        let text = call_text("window_time", &args, false);
        let is_window = |arg: &Value| {
            let field = arg.column.as_ref().map(|column| &column.field);
            field.is_some_and(|it| {
                it.metadata.contains_key(WINDOW_MARK) || it.metadata.contains_key(SESSION_MARK)
            })
        };
        if !args.iter().all(is_window) {
            let message =
                format!("\"{text}\" needs a column that `window` or `session_window` made.");
            let condition = "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE";
            return Err(Error::analysis(condition, "42K09", message));
        }
        let (metadata, args) = (watermark_of(&args), args.into_iter().map(|arg| arg.typed));
        let time = functions::call(&self.context, "window_time", args.collect())?;
        Ok(Value { metadata, ..Value::computed(time, text) })
    }
}

fn only(columns: Vec<Column>) -> Result<Column> {
    columns.into_iter().exactly_one().map_err(|_| Error::internal("A window is one column."))
}

fn group_keys(select: &Select) -> Vec<&syntax::Expr> {
    match &select.group_by {
        None => Vec::new(),
        Some(GroupBy::Keys(keys)) => keys.iter().collect(),
        Some(GroupBy::Sets { keys, sets }) => keys.iter().chain(sets.iter().flatten()).collect(),
        Some(GroupBy::All) => select.items.iter().filter(|item| !calls_aggregate(item)).collect(),
    }
}

fn defines(item: &syntax::Expr, name: &[String]) -> bool {
    matches!((item, name), (syntax::Expr::Alias { name: own, .. }, [name]) if same_name(own, name))
}

fn window_calls(expr: &syntax::Expr) -> Vec<&Call> {
    match expr {
        syntax::Expr::Call(call)
            if [WINDOW, SESSION].iter().any(|it| same_name(it, &call.name)) =>
        {
            vec![call.as_ref()]
        }
        syntax::Expr::Call(call) => {
            let partitions = call.over.iter().flat_map(|over| &over.partition_by);
            call.args.iter().chain(partitions).flat_map(window_calls).collect()
        }
        syntax::Expr::Cast { expr, .. }
        | syntax::Expr::Alias { expr, .. }
        | syntax::Expr::Extract { expr, .. } => window_calls(expr),
        _ => Vec::new(),
    }
}
