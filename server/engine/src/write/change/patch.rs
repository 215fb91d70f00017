//! Hands the large files of a change to [`Patches`], which copies what stays the same.

use std::sync::Arc;

use deltawire_delta::scan::ScanSpec;
use deltawire_delta::write::Patches;
use deltawire_types::Result;

use super::{Change, Found};
use crate::resolve::{Column, Relation};
use crate::write::{checked, spec};

/// Smaller files are better merged into new ones.
const LEAST_BYTES_SETTING: &str = "spark.deltawire.change.patchFromBytes";

impl Change<'_> {
    /// Returns the files that are left to write. If it takes any, it writes the `new` rows too.
    pub(super) async fn patch_large_files(
        &mut self,
        found: Found,
        new: &mut Option<Relation>,
        address: Option<[Column; 2]>,
    ) -> Result<Found> {
        let table = Arc::clone(self.transaction.definition()?);
        let least = self.resolver.session().settings().get(LEAST_BYTES_SETTING);
        let least: i64 = least.and_then(|bytes| bytes.parse().ok()).unwrap_or(i64::MAX);
        // Copied rows would lose the ids that follow from their place in the old file.
        if table.row_columns().is_some() || found.0.iter().all(|(file, _)| file.size < least) {
            return Ok(found);
        }
        let mut spec = spec(self.resolver, self.transaction, self.options)?;
        spec.syncs = Some(self.transaction.syncs().clone());
        let scan = ScanSpec::of_definition(&spec.store, &table);
        let mut patches = Patches::new(spec, scan, self.resolver.executor().task_context())?;
        let mut rest = Found::default();
        for (file, rows) in found.0 {
            if file.size < least || !patches.take(&file, &rows, self.target.zone).await? {
                rest.0.push((file, rows));
            }
        }
        if patches.is_empty() {
            return Ok(rest);
        }
        let mut plan = None;
        if let Some(rows) = new.take() {
            let mut rows = checked(self.resolver, &table, rows, None)?;
            let is_there = |column: &Column| rows.plan.schema().has_column(&column.source);
            let address = address.filter(|columns| columns.iter().all(is_there));
            rows.names.columns.extend(address.into_iter().flatten());
            plan = Some(self.resolver.executor().plan(rows.into_plan()?).await?);
        }
        self.add(patches.write(plan).await?);
        Ok(rest)
    }
}
