//! Neighbouring inner, semi and anti joins as inputs and conditions, free of their written order.
//!
//! A join with a condition that can fail is left out, so that it sees the rows that it was written for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::{Column, DFSchemaRef, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, Projection};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use deltawire_functions::can_fail;
use deltawire_types::Error;
use itertools::Itertools;

use super::estimate::{Estimate, Values};
use super::order::{self, Set, Tree, members};
use super::selectivity::UNKNOWN_SHARE;
use super::side::{self, Size};
use super::sizes::{Key, dependence, kept_share};
use crate::resolve::{has_subquery, join_on};

/// More joins are ordered in parts.
const MAX_JOINS: usize = 23;

#[derive(Default)]
pub(super) struct Parts<'a> {
    /// Each with its join, if that is a semi or anti join which only looks in it.
    inputs: Vec<(&'a LogicalPlan, Option<&'a Join>)>,
    inner_joins: Vec<&'a Join>,
    joins: usize,
    outputs: Vec<Column>,
}

pub(super) struct Graph {
    inputs: Vec<Input>,
    /// Groups of columns that must be equal.
    classes: Vec<Vec<Member>>,
    /// The other conditions of inner joins.
    conditions: Vec<Condition>,
    outputs: HashSet<Column>,
}

struct Input {
    plan: LogicalPlan,
    estimate: Estimate,
    /// Of the columns that the result has.
    width: f64,
    /// The inputs with which it has a key.
    neighbours: Set,
    /// For each earlier input with which it has several keys, their [`dependence`].
    dependences: Vec<(usize, f64)>,
    test: Option<Test>,
}

/// A semi or anti join.
struct Test {
    kind: JoinType,
    conditions: Vec<Expr>,
    needs: Set,
    share: f64,
}

struct Member {
    input: usize,
    column: Column,
    values: Values,
}

struct Condition {
    expr: Expr,
    needs: Set,
    share: f64,
}

impl<'a> Parts<'a> {
    /// `None` unless `plan` has joins to put in order.
    pub fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let mut parts = Self::default();
        parts.gather(plan);
        let mut columns = parts.inputs.iter().flat_map(|(input, _)| input.schema().columns());
        (parts.joins > 1 && columns.all_unique())
            .then(|| Self { outputs: plan.schema().columns(), ..parts })
    }

    fn gather(&mut self, plan: &'a LogicalPlan) {
        let below = match plan {
            LogicalPlan::Projection(it) if it.expr.iter().all(|it| it.try_as_col().is_some()) => {
                it.input.as_ref()
            }
            _ => plan,
        };
        match below {
            LogicalPlan::Join(join) if self.joins < MAX_JOINS && can_move(join) => {
                self.joins += 1;
                self.gather(&join.left);
                if join.join_type == JoinType::Inner {
                    self.gather(&join.right);
                    self.inner_joins.push(join);
                } else {
                    self.inputs.push((&join.right, Some(join)));
                }
            }
            _ => self.inputs.push((plan, None)),
        }
    }
}

fn can_move(join: &Join) -> bool {
    let has_both_sides = |condition: &Expr| {
        let read = condition.column_refs();
        [&join.left, &join.right]
            .iter()
            .all(|side| read.iter().any(|it| side.schema().has_column(it)))
    };
    let is_plain = |it: &Expr| !can_fail(it) && !it.is_volatile() && !has_subquery(it);
    matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNothing
        && !join.null_aware
        && conditions_of(join).all(|condition| is_plain(&condition) && has_both_sides(&condition))
}

fn conditions_of(join: &Join) -> impl Iterator<Item = Expr> {
    let keys = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    keys.chain(join.filter.iter().flat_map(split_conjunction).cloned())
}

impl Graph {
    pub fn new(
        parts: Parts,
        mut arrange: impl FnMut(LogicalPlan) -> Result<(LogicalPlan, Estimate)>,
    ) -> Result<Self> {
        let outputs = HashSet::from_iter(parts.outputs);
        let mut graph = Self { inputs: vec![], classes: vec![], conditions: vec![], outputs };
        for (plan, test) in parts.inputs {
            let (plan, estimate) = arrange(plan.clone())?;
            let kept = plan.schema().iter().filter(|it| graph.outputs.contains(&Column::from(*it)));
            let width = kept.map(|(_, field)| side::width(field)).sum();
            let test = test.map(|join| graph.test(join, &estimate));
            graph.inputs.push(Input {
                plan,
                estimate,
                width,
                neighbours: 0,
                dependences: vec![],
                test,
            });
        }
        for condition in parts.inner_joins.into_iter().flat_map(conditions_of) {
            graph.add(condition);
        }
        graph.note_shared_keys();
        Ok(graph)
    }

    fn inputs_of(&self, expr: &Expr) -> Set {
        let has = |input: &Input, column| input.plan.schema().has_column(column);
        let owner = |column| self.inputs.iter().position(|input| has(input, column));
        expr.column_refs().into_iter().filter_map(owner).fold(0, |set, at| set | 1 << at)
    }

    /// For an expression over one input.
    fn values(&self, expr: &Expr) -> Option<(usize, Values)> {
        let at = members(self.inputs_of(expr)).exactly_one().ok()?;
        Some((at, self.inputs[at].estimate.values(expr, self.inputs[at].plan.schema())))
    }

    fn test(&self, join: &Join, looked_in: &Estimate) -> Test {
        let keys = join.on.iter().filter_map(|(own, other)| {
            Some((self.values(own)?.1, looked_in.values(other, join.right.schema())))
        });
        let share = kept_share(keys, join.join_type == JoinType::LeftAnti);
        let conditions = conditions_of(join).collect_vec();
        let needs = conditions.iter().fold(0, |set, condition| set | self.inputs_of(condition));
        Test { kind: join.join_type, conditions, needs, share }
    }

    fn add(&mut self, expr: Expr) {
        let mut share = UNKNOWN_SHARE;
        if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = &expr
            && let Some((own, other)) = self.values(left).zip(self.values(right))
        {
            if let Some((left, right)) = left.try_as_col().zip(right.try_as_col()) {
                let member = |(input, values), column: &Column| Member {
                    input,
                    column: column.clone(),
                    values,
                };
                return self.equate([member(own, left), member(other, right)]);
            }
            self.inputs[own.0].neighbours |= 1 << other.0;
            self.inputs[other.0].neighbours |= 1 << own.0;
            share = Key::of([own.1, other.1].into_iter()).share();
        }
        self.conditions.push(Condition { needs: self.inputs_of(&expr), expr, share });
    }

    fn equate(&mut self, pair: [Member; 2]) {
        let is_in_pair = |member: &Member| pair.iter().any(|it| it.column == member.column);
        let known = self.classes.extract_if(.., |class| class.iter().any(is_in_pair)).concat();
        let class = known.into_iter().chain(pair).unique_by(|member| member.column.clone());
        // The first stands for the others, so it had best be one that is carried along anyway.
        self.classes.push(class.sorted_by_key(|it| !self.outputs.contains(&it.column)).collect());
    }

    fn note_shared_keys(&mut self) {
        for [earlier, later] in (0..self.inputs.len()).array_combinations() {
            let keys = self.classes.iter().filter_map(|class| {
                let of = |input| class.iter().find(|member| member.input == input);
                Some((of(earlier)?.values, of(later)?.values))
            });
            let keys = keys.collect_vec();
            if !keys.is_empty() {
                self.inputs[earlier].neighbours |= 1 << later;
                self.inputs[later].neighbours |= 1 << earlier;
            }
            if keys.len() > 1 {
                self.inputs[later].dependences.push((earlier, dependence(keys.into_iter())));
            }
        }
    }

    fn lone_test(&self, set: Set) -> Option<&Test> {
        self.inputs[members(set).exactly_one().ok()?].test.as_ref()
    }

    /// The cheapest plan that gives `schema`.
    pub fn joined(
        &self,
        schema: &DFSchemaRef,
        config: &dyn OptimizerConfig,
    ) -> Result<(LogicalPlan, Estimate)> {
        let tree = order::cheapest(self, self.inputs.len())
            .ok_or_else(|| Error::internal("Some joins have no order."))?;
        let mut known = HashMap::new();
        for Input { plan, estimate, .. } in &self.inputs {
            known.extend(plan.schema().columns().into_iter().zip(estimate.columns.iter().copied()));
        }
        for class in &self.classes {
            let distinct = class.iter().map(|it| it.values.distinct).fold(f64::MAX, f64::min);
            known.extend(
                class.iter().map(|it| (it.column.clone(), Values { distinct, ..it.values })),
            );
        }
        let rows = order::Joins::size(self, tree.set()).rows;
        let values = |column| known.get(column).copied().unwrap_or(Values::unknown(rows));
        let columns = schema.columns().iter().map(values).collect();
        let plan =
            Projection::new_from_schema(self.join(&tree, config)?.into(), Arc::clone(schema));
        Ok((LogicalPlan::Projection(plan), Estimate { rows, columns }.with_rows(rows)))
    }

    fn join(&self, tree: &Tree, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
        let (left, right) = match tree {
            Tree::Input(at) => return Ok(self.inputs[*at].plan.clone()),
            Tree::Join(left, right) => (left, right),
        };
        let side = |tree: &Tree| self.narrowed(self.join(tree, config)?, tree.set());
        let (kind, conditions) = match self.lone_test(right.set()) {
            Some(test) => (test.kind, test.conditions.clone()),
            None => (JoinType::Inner, self.conditions_between(left.set(), right.set())),
        };
        let join = join_on(side(left)?, side(right)?, kind, conditions)?;
        match ExtractEquijoinPredicate::new().rewrite(join, config)?.data {
            LogicalPlan::Join(join) => {
                let sizes = [left, right].map(|side| order::Joins::size(self, side.set()));
                Ok(side::mark(join, sizes, config))
            }
            _ => Err(Error::internal("A join became something else.").into()),
        }
    }

    fn conditions_between(&self, left: Set, right: Set) -> Vec<Expr> {
        let equal = |a: &Column, b: &Column| Expr::Column(a.clone()).eq(Expr::Column(b.clone()));
        let mut found = Vec::new();
        for class in &self.classes {
            let (own, other) = (standing_for(class, left), standing_for(class, right));
            if let ([first, ..], [second, rest @ ..]) = (own.as_slice(), other.as_slice()) {
                found.extend(own.iter().map(|column| equal(column, second)));
                found.extend(rest.iter().map(|column| equal(first, column)));
            }
        }
        let is_due = |it: &&Condition| {
            it.needs & !(left | right) == 0 && it.needs & left != 0 && it.needs & right != 0
        };
        found.extend(self.conditions.iter().filter(is_due).map(|it| it.expr.clone()));
        found
    }

    /// The join of `set`, with only the columns that are needed later.
    fn narrowed(&self, plan: LogicalPlan, set: Set) -> Result<LogicalPlan> {
        if set.count_ones() == 1 {
            return Ok(plan);
        }
        let open =
            self.classes.iter().filter(|class| class.iter().any(|it| set >> it.input & 1 == 0));
        let mut needed: HashSet<_> = open.flat_map(|class| standing_for(class, set)).collect();
        let pending = self.conditions.iter().filter(|it| it.needs & !set != 0).map(|it| &it.expr);
        let later = self.inputs.iter().enumerate().filter(|(at, _)| set >> at & 1 == 0);
        let tests = later.flat_map(|(_, input)| &input.test).flat_map(|test| &test.conditions);
        pending.chain(tests).for_each(|condition| condition.add_column_refs(&mut needed));
        let is_needed = |column: &Column| needed.contains(column) || self.outputs.contains(column);
        let kept =
            plan.schema().columns().into_iter().filter(is_needed).map(Expr::Column).collect();
        Projection::try_new(kept, Arc::new(plan)).map(LogicalPlan::Projection)
    }
}

/// The columns of a class in `set`, or only the first if a join within `set` has made them equal.
fn standing_for(class: &[Member], set: Set) -> Vec<&Column> {
    let within = || class.iter().filter(|member| set >> member.input & 1 == 1);
    let count = if within().map(|member| member.input).all_equal() { usize::MAX } else { 1 };
    within().map(|member| &member.column).take(count).collect()
}

impl order::Joins for Graph {
    fn size(&self, set: Set) -> Size {
        let (mut rows, mut width) = (1., 0.);
        for input in members(set).map(|at| &self.inputs[at]) {
            let test = input.test.as_ref().filter(|_| set.count_ones() > 1);
            let present = input.dependences.iter().filter(|(earlier, _)| set >> earlier & 1 == 1);
            rows *= test.map_or(input.estimate.rows, |test| test.share);
            rows *= present.map(|(_, dependence)| *dependence).fold(1., f64::max);
            width += input.width;
        }
        for class in &self.classes {
            let present = class.iter().filter(|member| set >> member.input & 1 == 1);
            if !present.clone().map(|member| member.input).all_equal() {
                rows *= Key::of(present.map(|member| member.values)).share();
            }
        }
        let applied = self.conditions.iter().filter(|condition| condition.needs & !set == 0);
        rows *= applied.map(|condition| condition.share).product::<f64>();
        Size { rows: if rows.is_nan() { 1. } else { rows.clamp(1., 1e30) }, width }
    }

    fn has_key(&self, left: Set, right: Set) -> Option<bool> {
        match (self.lone_test(left), self.lone_test(right)) {
            (Some(_), _) => None,
            (None, Some(test)) => (test.needs & !left == 0).then_some(true),
            (None, None) => Some(members(left).any(|at| self.inputs[at].neighbours & right != 0)),
        }
    }
}
