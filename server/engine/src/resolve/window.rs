//! Window functions, and the plan nodes that compute them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, Window};
use deltawire_functions::{self as functions, Edges, FunctionKind, Over};
use deltawire_syntax::plan::{self as syntax, Call};
use deltawire_types::{Error, Result};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Resolver;
use super::call::has_window;
use super::expression::{Scope, Value};
use super::variant::Key;
use super::window_frame::{default_frame, in_groups};

impl Resolver {
    pub(super) fn window_call(
        &mut self,
        name: &str,
        call: &Call,
        window: &syntax::Window,
        scope: Scope,
    ) -> Result<Value> {
        let scope = Scope { outputs: &[], ..scope };
        let (args, mut modifiers, mut call_text) = self.arguments(name, call, scope)?;
        if name == "nth_value" && call.ignore_nulls {
            call_text.push_str(" ignore nulls");
        }
        let ranks_rows = matches!(functions::function_kind(name), Some(FunctionKind::Window));
        if ranks_rows && window.order_by.is_empty() {
            let message = format!("The window of \"{call_text}\" needs an ORDER BY.");
            return Err(Error::analysis("WINDOW_FUNCTION_FRAME_NOT_ORDERED", "42601", message));
        }
        if call.distinct {
            let message = format!("\"{call_text}\" cannot be DISTINCT over a window.");
            return Err(Error::analysis("DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", "0A000", message));
        }
        let (over, edges, text) = self.over(name, call, &call_text, window, scope)?;
        modifiers.edges = edges;
        let typed = functions::window(&self.context, name, args, modifiers, over)?;
        Ok(Value::computed(typed, text))
    }

    /// The rows that the function `name` sees, and the text of the whole call.
    pub(super) fn over(
        &mut self,
        name: &str,
        call: &Call,
        call_text: &str,
        window: &syntax::Window,
        scope: Scope,
    ) -> Result<(Over, Option<Edges>, String)> {
        let ranks_rows = matches!(functions::function_kind(name), Some(FunctionKind::Window));
        let mut edges = None;
        let partitions = self.values(&window.partition_by, scope)?;
        let keys: Vec<_> =
            window.order_by.iter().map(|key| self.value(&key.expr, scope)).try_collect()?;
        let (mut frame, mut frame_text) = default_frame(name, ranks_rows, &window.order_by, call);
        if let Some(given) = &window.frame {
            let own_text = frame_text;
            (frame, frame_text, edges) = self.frame(given, &keys, &window.order_by)?;
            if ranks_rows && name != "nth_value" && frame_text != own_text {
                let message = format!("\"{call_text}\" cannot have the frame {frame_text}.");
                return Err(Error::analysis("UNSUPPORTED_EXPR_FOR_WINDOW", "42P20", message));
            }
        }
        let frame = in_groups(frame, &keys);

        let mut clauses = Vec::new();
        if !partitions.is_empty() {
            clauses.push(format!(
                "PARTITION BY {}",
                partitions.iter().map(|value| &value.text).join(", ")
            ));
        }
        if !keys.is_empty() {
            let key_text = |(value, key)| sort_key_text(value, key);
            clauses.push(format!(
                "ORDER BY {}",
                keys.iter().zip(&window.order_by).map(key_text).join(", ")
            ));
        }
        clauses.push(frame_text);

        partitions.iter().try_for_each(|it| Key::Window.refuse_variant(&it.typed.data_type))?;
        let over = Over {
            partition_by: partitions
                .into_iter()
                .map(|value| functions::normalize_key(value.typed).expr)
                .collect(),
            order_by: keys
                .into_iter()
                .zip(&window.order_by)
                .map(|(value, key)| super::order::sort_expr(value, key))
                .try_collect()?,
            frame,
        };
        Ok((over, edges, format!("{call_text} OVER ({})", clauses.join(" "))))
    }

    /// Adds the nodes that compute the window functions in `exprs`, which then refer to their results.
    pub(super) fn bind_windows(
        &mut self,
        mut plan: LogicalPlan,
        exprs: &mut [Expr],
    ) -> Result<LogicalPlan> {
        // Each round takes the innermost functions, as one may be an argument of another.
        while exprs.iter().any(has_window) {
            let mut found = IndexMap::new();
            for expr in exprs.iter_mut() {
                let replaced = std::mem::take(expr).transform_down(|expr| match &expr {
                    Expr::WindowFunction(_) if !any_child(&expr, has_window) => {
                        let column = found.entry(expr).or_insert_with(|| self.fresh("window"));
                        Ok(Transformed::yes(Expr::Column(column.clone())))
                    }
                    _ => Ok(Transformed::no(expr)),
                });
                *expr = replaced?.data;
            }
            let mut by_window: IndexMap<_, Vec<Expr>> = IndexMap::new();
            for (expr, column) in found {
                if let Expr::WindowFunction(function) = &expr {
                    let window =
                        (function.params.partition_by.clone(), function.params.order_by.clone());
                    by_window.entry(window).or_default().push(expr.alias(column.name));
                }
            }
            for mut functions in by_window.into_values() {
                plan = self.bind_subqueries(plan, &mut functions)?;
                plan = LogicalPlan::Window(Window::try_new(functions, Arc::new(plan))?);
            }
        }
        Ok(plan)
    }

    /// Adds a field that numbers the rows of each partition from 1, as an unsigned integer.
    pub(super) fn number_rows(
        &mut self,
        plan: LogicalPlan,
        partition_by: Vec<Expr>,
        order_by: Vec<SortExpr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let mut function = WindowFunction::new(row_number_udwf(), Vec::new());
        function.params.partition_by = partition_by;
        function.params.order_by = order_by;
        let mut number = [Expr::from(function)];
        let plan = self.bind_windows(plan, &mut number)?;
        let [number] = number;
        Ok((plan, number))
    }
}

pub(super) fn sort_key_text(value: &Value, key: &syntax::SortKey) -> String {
    let direction = if key.ascending { "ASC" } else { "DESC" };
    format!("{} {direction} NULLS {}", value.text, if key.nulls_first { "FIRST" } else { "LAST" })
}

fn any_child(expr: &Expr, test: fn(&Expr) -> bool) -> bool {
    let mut found = false;
    let visited = expr.apply_children(|child| {
        found |= test(child);
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    });
    visited.is_ok() && found
}
