//! Held rows as relations: checkpoints, and the input of `observe`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Column as PlanColumn;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr as Resolved, LogicalPlan};
use deltawire_syntax::plan::{Expr, HeldRows, Observe, Plan, PlanId, StorageLevel};
use deltawire_types::{Error, Result};

use crate::access::Grounds;
use crate::cache::Signature;
use crate::catalog::denied;
use crate::held::{Held, HeldTable};
use crate::observation::{Observation, Observations};
use crate::resolve::{Column, Namespace, Relation, Resolver, has_aggregate, has_window};
use crate::streaming::MemoryTable;

/// What a [`HeldRows`] holds.
pub(crate) struct Kept {
    pub rows: Arc<Held>,
    names: Namespace,
    signature: Option<Signature>,
    grounds: Grounds,
    observations: Vec<Arc<Observation>>,
}

impl Resolver {
    pub(crate) fn checkpoint(&mut self, plan: &Plan, level: StorageLevel) -> Result<Kept> {
        let relation = self.relation(plan)?;
        self.keep(relation, level)
    }

    pub(crate) fn keep(&mut self, relation: Relation, level: StorageLevel) -> Result<Kept> {
        Ok(Kept {
            names: Namespace::of(relation.columns()),
            rows: Held::new(self.engine(), relation, level)?,
            signature: Some(Signature::source(uuid::Uuid::new_v4().to_string())),
            grounds: self.access.grounds().of_checkpoint(),
            observations: self.caching.observations.clone(),
        })
    }

    pub(in crate::resolve) fn held(&mut self, handle: &HeldRows) -> Result<Relation> {
        if let Some(table) = handle.0.downcast_ref::<MemoryTable>() {
            let (rows, grounds) = table.read();
            self.require_grounds(&grounds)?;
            return self.rows(rows);
        }
        let foreign = || Error::internal("A plan holds rows that are not this engine's.");
        let kept = handle.0.downcast_ref::<Kept>().ok_or_else(foreign)?;
        self.require_grounds(&kept.grounds)?;
        self.caching.observations.extend(kept.observations.iter().cloned());
        self.scan_held(kept.names.clone(), &kept.rows, kept.signature.as_ref())
    }

    fn require_grounds(&self, grounds: &Grounds) -> Result<()> {
        if self.access.may_reuse(grounds)? {
            return Ok(());
        }
        let lack = "may no longer read all that these rows were computed from";
        Err(denied(&self.session.identity(), lack))
    }

    /// The request and the metrics read the same held rows, so each row counts exactly once.
    pub(in crate::resolve) fn observe(&mut self, observe: &Observe) -> Result<Relation> {
        let mut earlier = self.caching.observed.iter();
        if let Some((_, kept)) = earlier.find(|(earlier, _)| earlier == observe) {
            return self.held(&HeldRows(Arc::clone(kept) as _));
        }
        let input = self.relation(&observe.input)?;
        if self.is_stream(&input.plan) {
            return Err(Error::unsupported("`observe` on a stream"));
        }
        if self.caching.observed.iter().any(|(earlier, _)| earlier.name == observe.name) {
            let message = format!("Two observations of this query are named '{}'.", observe.name);
            return Err(Error::analysis("DUPLICATED_METRICS_NAME", "42710", message)
                .with("metricName", &observe.name));
        }
        observe.metrics.iter().try_for_each(|metric| self.check_metric(metric, &input.names))?;
        let kept = Arc::new(Kept {
            names: input.names.clone(),
            rows: Held::new(self.engine(), input, StorageLevel::MEMORY_AND_DISK)?,
            signature: None,
            grounds: Grounds::default(),
            observations: Vec::new(),
        });
        let rows = HeldRows(Arc::clone(&kept) as _);
        // The count makes it one row even if every metric is a constant.
        let count = Expr::call("count", vec![Expr::literal(1)]);
        let items = observe.metrics.iter().cloned().chain([count]).collect();
        let mut metrics = self.relation(&Plan::select(Plan::Held(rows.clone()), items))?;
        metrics.names.columns.pop();
        let observation = Observation::new(self.engine(), &observe.name, metrics);
        self.caching.observations.push(observation);
        self.caching.observed.push((observe.clone(), kept));
        self.held(&rows)
    }

    pub(crate) fn observations(&self) -> Observations {
        Observations(self.caching.observations.clone())
    }

    pub(super) fn note_observed_frame(&self, plan: &Plan, id: PlanId) {
        if let Plan::Observe(observe) = plan
            && let Some(own) = self.caching.observations.iter().find(|it| it.name == observe.name)
        {
            own.plan_id.get_or_init(|| id);
        }
    }

    /// `names` are those of the relation that `rows` came from, perhaps in another request.
    pub(super) fn scan_held(
        &mut self,
        names: Namespace,
        rows: &Arc<Held>,
        signature: Option<&Signature>,
    ) -> Result<Relation> {
        let scan = self.scan("held", rows.schema(), Arc::new(HeldTable(Arc::clone(rows))))?;
        if let (LogicalPlan::TableScan(node), Some(signature)) = (&scan.plan, signature) {
            self.caching.sources.insert(node.table_name.clone(), signature.clone());
        }
        Ok(self.under_names(names, scan))
    }

    /// `scan`, whose columns take the place of the visible ones of `names`.
    pub(in crate::resolve) fn under_names(
        &mut self,
        mut names: Namespace,
        scan: Relation,
    ) -> Relation {
        let mut moved: HashMap<Arc<PlanColumn>, Arc<PlanColumn>> = HashMap::new();
        for (old, new) in names.columns.iter().zip(scan.columns()) {
            moved.entry(Arc::clone(&old.source)).or_insert_with(|| Arc::clone(&new.source));
        }
        let gone = Arc::new(self.fresh("gone"));
        let rebind = |column: &mut Column| {
            column.source = Arc::clone(moved.get(&column.source).unwrap_or(&gone));
        };
        names.columns.iter_mut().for_each(&rebind);
        for others in [&mut names.dropped, &mut names.join_keys, &mut names.hidden] {
            others.retain(|column| moved.contains_key(&column.source));
            others.iter_mut().for_each(&rebind);
        }
        for tag in &mut names.tags {
            Arc::make_mut(&mut tag.columns).iter_mut().for_each(&rebind);
            Arc::make_mut(&mut tag.hidden).iter_mut().for_each(&rebind);
        }
        Relation { plan: scan.plan, names }
    }

    fn check_metric(&mut self, metric: &Expr, names: &Namespace) -> Result<()> {
        let value = self.expression(metric, names)?.expr;
        let mut fault = has_window(&value).then_some((
            "INVALID_OBSERVED_METRICS.WINDOW_EXPRESSIONS_UNSUPPORTED",
            "hold a window function",
        ));
        value.apply(|part| {
            fault = fault.or(match part {
                Resolved::AggregateFunction(call) if call.params.distinct => Some((
                    "INVALID_OBSERVED_METRICS.AGGREGATE_EXPRESSION_WITH_DISTINCT_UNSUPPORTED",
                    "aggregate distinct values",
                )),
                Resolved::Column(_) => Some((
                    "INVALID_OBSERVED_METRICS.NON_AGGREGATE_FUNC_ARG_IS_ATTRIBUTE",
                    "use a column outside an aggregate function",
                )),
                _ if part.is_volatile_node() && !has_aggregate(part) => Some((
                    "INVALID_OBSERVED_METRICS.NON_AGGREGATE_FUNC_ARG_IS_NON_DETERMINISTIC",
                    "use a random value outside an aggregate function",
                )),
                _ => None,
            });
            Ok(match part {
                Resolved::AggregateFunction(_) => TreeNodeRecursion::Jump,
                _ => TreeNodeRecursion::Continue,
            })
        })?;
        fault.map_or(Ok(()), |(condition, what)| {
            Err(Error::analysis(condition, "42K0E", format!("An observed metric cannot {what}.")))
        })
    }
}
