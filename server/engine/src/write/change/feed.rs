//! Writes the files of the change data feed.

use std::sync::Arc;

use deltawire_delta::actions::Cdc;
use deltawire_delta::change_feed::CHANGE_TYPE_COLUMN;
use deltawire_delta::write::{Encoding, WriteSpec, write_files};
use deltawire_functions::Typed;
use deltawire_types::{DataType, Result, StructField};

use super::{Change, union};
use crate::resolve::Relation;
use crate::write::in_table_form;

const FOLDER: &str = "_change_data";

impl Change<'_> {
    pub fn records_changes(&self) -> bool {
        self.target.snapshot.properties().change_data_feed()
    }

    /// Writes each relation's rows with its type of change, such as `update_preimage`.
    pub async fn record(&mut self, changes: Vec<(&str, Relation)>) -> Result<()> {
        let table = Arc::clone(self.transaction.definition()?);
        let mut parts = Vec::new();
        for (kind, rows) in changes {
            let Relation { plan, names } = in_table_form(self.resolver, &table, rows)?;
            let (plan, kind) = self
                .resolver
                .extend(plan, vec![(CHANGE_TYPE_COLUMN.into(), Typed::literal(kind))])?;
            parts.push(Relation::new(plan, [names.columns, kind].concat()));
        }
        let Some(rows) = union(self.resolver, parts)? else { return Ok(()) };

        let data = self.target.spec();
        let store = data.store.below(FOLDER)?;
        let kind = StructField::new(CHANGE_TYPE_COLUMN, DataType::String, true);
        let schema = table.schema().iter().cloned().chain([kind]).collect();
        let mut spec = WriteSpec::new(store, schema, data.mapping, data.partition_columns);
        spec.encoding = Encoding::Parquet(self.options.codec);
        spec.folder_zone = Some(self.target.zone);
        spec.stats_columns.clear();
        let executor = self.resolver.executor();
        let plan = executor.plan_write(rows.into_plan()?).await?;
        let files = write_files(spec, plan, executor.task_context()).await?;

        self.tally.change_files += files.len() as u64;
        let files = files.into_iter().map(|file| Cdc {
            path: format!("{FOLDER}/{}", file.path),
            partition_values: file.partition_values,
            size: file.size,
            ..Cdc::default()
        });
        self.transaction.add_change_files(files.collect());
        Ok(())
    }
}
