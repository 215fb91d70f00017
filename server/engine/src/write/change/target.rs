//! The table whose rows a statement changes.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column as PlanColumn, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use deltawire_delta::actions::Add;
use deltawire_delta::scan::{FileTable, Hidden, RowMask, ScanSpec, Selection};
use deltawire_delta::{Snapshot, Transaction};
use deltawire_functions::Typed;
use deltawire_syntax::plan::Plan;
use deltawire_types::{DataType, Error, Result};
use roaring::RoaringTreemap;

use super::Found;
use crate::access::Need;
use crate::resolve::{Column, Namespace, Relation, Resolver};

/// Every scan of it has the same column names, so an expression over `names` fits any of them.
pub(crate) struct Target {
    pub snapshot: Arc<Snapshot>,
    pub names: Namespace,
    pub(super) zone: Tz,
    pub(super) qualifier: TableReference,
}

impl Target {
    /// `plan` must be a whole Delta table at its latest version.
    pub fn resolve(
        resolver: &mut Resolver,
        plan: &Plan,
        statement: &str,
    ) -> Result<(Self, Transaction)> {
        let refusal = || {
            let message =
                format!("The target of {statement} must be a whole Delta table, as it is now.");
            Error::analysis("DELTA_UNSUPPORTED_SOURCE", "0AKDD", message)
                .with("operation", statement)
        };
        let rows = resolver.changed_relation(plan)?;
        let mut target = Self::of(resolver, rows)?.ok_or_else(refusal)?;
        let table =
            resolver.access().delta_table(target.snapshot.store().location(), Need::Modify)?;
        target.snapshot = table.own(target.snapshot);
        if resolver
            .pinned(&table)
            .is_none_or(|latest| latest.version() != target.snapshot.version())
        {
            return Err(refusal());
        }
        let transaction = table.begin(Some(Arc::clone(&target.snapshot)))?;
        Ok((target, transaction))
    }

    /// `None` unless `rows` are the plain scan of a snapshot.
    pub fn of(resolver: &Resolver, rows: Relation) -> Result<Option<Self>> {
        let (LogicalPlan::TableScan(scan), Some(snapshot)) = (&rows.plan, snapshot_of(&rows.plan))
        else {
            return Ok(None);
        };
        let columns =
            rows.columns().iter().map(|column| (column.name(), column.source.name.as_str()));
        let is_whole =
            columns.eq(snapshot.schema().iter().map(|field| (&*field.name, &*field.name)));
        let (zone, qualifier) = (resolver.context().time_zone.to_arrow()?, scan.table_name.clone());
        Ok(is_whole.then_some(Self { snapshot, names: rows.names, zone, qualifier }))
    }

    /// The live rows of `files`, and their [`Self::address`].
    pub fn addressed(&self, files: &[Add]) -> Result<(Relation, [Column; 2])> {
        let spec = self.spec();
        let selection = spec.select(files, self.zone)?;
        Ok((self.scan(spec, selection)?, self.address()))
    }

    /// The hidden columns that give each row's file and index.
    pub fn address(&self) -> [Column; 2] {
        Hidden::ADDRESS.map(|column| self.hidden(&column))
    }

    /// Each row's id and commit version, if the table tracks them.
    pub(super) fn row_columns(&self) -> Vec<Column> {
        let columns = self.snapshot.definition().row_columns().into_iter();
        columns.flat_map(Hidden::tracking).map(|column| self.hidden(&column)).collect()
    }

    /// What an updated row takes along besides its values: its id, but not its commit version.
    pub fn identity_of_update(&self) -> Result<Vec<(String, Typed)>> {
        let [id, version] = &self.row_columns()[..] else { return Ok(Vec::new()) };
        let unknown = Typed::null(&DataType::Long)?;
        Ok(vec![(id.name().into(), id.typed()), (version.name().into(), unknown)])
    }

    pub fn has_columns_of(&self, expr: &Expr) -> bool {
        expr.column_refs().iter().all(|column| column.relation.as_ref() == Some(&self.qualifier))
    }

    pub(super) fn masked(
        &self,
        found: &Found,
        mask: fn(Arc<RoaringTreemap>) -> RowMask,
    ) -> Result<Relation> {
        let spec = self.spec();
        let mut selection = Selection::default();
        for (file, rows) in &found.0 {
            let mut file = spec.file(file, self.zone)?;
            file.mask = Some(mask(Arc::clone(rows)));
            selection.files.push(file);
        }
        self.scan(spec, selection)
    }

    /// The scans that this type makes do not count.
    pub(super) fn is_read_by(&self, plan: &LogicalPlan) -> Result<bool> {
        let own = self.snapshot.store().location();
        let walk = plan.apply_with_subqueries(|node| {
            let reads = snapshot_of(node).is_some_and(|other| other.store().location() == own);
            Ok(if reads { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        });
        Ok(walk? == TreeNodeRecursion::Stop)
    }

    pub(super) fn spec(&self) -> ScanSpec {
        let hidden = Hidden::ADDRESS.into_iter().chain([Hidden::metadata(&self.snapshot)]);
        ScanSpec { hidden: hidden.collect(), ..ScanSpec::of_snapshot(&self.snapshot) }
            .keeping_row_ids(self.snapshot.definition())
    }

    fn hidden(&self, column: &Hidden) -> Column {
        let field = column.field();
        Column::new(PlanColumn::new(Some(self.qualifier.clone()), &field.name), field).as_nullable()
    }

    fn scan(&self, spec: ScanSpec, files: Selection) -> Result<Relation> {
        let source = provider_as_source(Arc::new(FileTable::new(spec, files)));
        let plan = LogicalPlanBuilder::scan(self.qualifier.clone(), source, None)?.build()?;
        Ok(Relation { plan, names: self.names.clone() })
    }
}

fn snapshot_of(plan: &LogicalPlan) -> Option<Arc<Snapshot>> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    source_as_provider(&scan.source).ok()?.downcast_ref::<FileTable>()?.snapshot().cloned()
}
