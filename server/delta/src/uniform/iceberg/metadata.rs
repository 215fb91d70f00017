//! The file `vN.metadata.json`. Each adds one snapshot, whose sequence number is the Delta version.

use std::collections::BTreeMap;

use deltawire_types::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::draft::Draft;
use super::folder::metadata_name;
use super::schema::{FIRST_PARTITION_ID, Layout, leaf_types};
use crate::Snapshot;
use crate::uniform::{Compat, conversion_failed};

const TABLE_ID: &str = "delta-table-id";

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct TableMetadata {
    format_version: i32,
    table_uuid: String,
    pub(super) location: String,
    pub(super) last_sequence_number: i64,
    pub(super) last_updated_ms: i64,
    last_column_id: i64,
    current_schema_id: i64,
    schemas: Vec<Value>,
    default_spec_id: i32,
    partition_specs: Vec<Value>,
    last_partition_id: i32,
    default_sort_order_id: i32,
    sort_orders: Vec<Value>,
    properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_row_id: Option<i64>,
    refs: Value,
    /// The oldest first.
    pub(super) snapshots: Vec<SnapshotEntry>,
    snapshot_log: Vec<Value>,
    /// One for each snapshot but the last.
    metadata_log: Vec<Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct SnapshotEntry {
    pub(super) snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) parent_snapshot_id: Option<i64>,
    pub(super) sequence_number: i64,
    pub(super) timestamp_ms: i64,
    pub(super) manifest_list: String,
    pub(super) summary: BTreeMap<String, String>,
    pub(super) schema_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) added_rows: Option<i64>,
}

impl TableMetadata {
    /// Without a schema or a snapshot yet. To readers it is the same table as `replaced`.
    pub(super) fn new(Draft { folder, layout, .. }: &Draft, replaced: Option<&Self>) -> Self {
        let uuid = replaced.and_then(|it| Uuid::parse_str(&it.table_uuid).ok());
        Self {
            format_version: layout.compat as i32,
            table_uuid: uuid.unwrap_or_else(Uuid::new_v4).to_string(),
            location: folder.root.to_string(),
            partition_specs: vec![partition_spec(layout)],
            last_partition_id: layout.partitions.last().map_or(FIRST_PARTITION_ID - 1, |it| it.id),
            sort_orders: vec![json!({"order-id": 0, "fields": []})],
            ..Self::default()
        }
    }

    /// Whether an Iceberg writer made it, for a table of its own.
    pub(super) fn is_foreign(&self) -> bool {
        self.format_version > 0 && !self.properties.contains_key(TABLE_ID)
    }

    pub(super) fn describes(&self, table: &Snapshot) -> bool {
        self.has_id_of(table) && self.last_sequence_number == table.version
    }

    pub(super) fn precedes(&self, table: &Snapshot) -> bool {
        self.has_id_of(table) && self.last_sequence_number < table.version
    }

    fn has_id_of(&self, table: &Snapshot) -> bool {
        self.properties.get(TABLE_ID) == Some(&table.metadata().id)
    }

    /// Whether its snapshots can stand beside one of this layout.
    pub(super) fn has_form_of(&self, layout: &Layout) -> bool {
        self.format_version == layout.compat as i32
            && self.partition_specs == [partition_spec(layout)]
    }

    /// Whether the bounds and partition values in its manifests are of the layout's types.
    pub(super) fn has_types_of(&self, layout: &Layout) -> bool {
        let wanted = leaf_types(&layout.fields);
        self.current_fields().is_some_and(|fields| {
            leaf_types(fields).iter().all(|(id, old)| wanted.get(id).is_none_or(|new| new == old))
        })
    }

    pub(super) fn current(&self) -> Result<&SnapshotEntry> {
        self.snapshots.last().ok_or_else(|| conversion_failed("It has no snapshot."))
    }

    /// `time` is that of the Delta commit.
    pub(super) fn followed_by(
        mut self,
        snapshot: SnapshotEntry,
        Draft { folder, layout, target, number, .. }: &Draft,
        time: i64,
    ) -> Result<Self> {
        if self.current_fields() != Some(&layout.fields) {
            let ids = self.schemas.iter().filter_map(|schema| schema["schema-id"].as_i64());
            self.current_schema_id = ids.max().map_or(0, |last| last.saturating_add(1));
            self.schemas.push(layout.schema(self.current_schema_id));
        }
        if !self.snapshots.is_empty() {
            let file = folder.uri(&metadata_name(number - 1));
            let entry = json!({"metadata-file": file, "timestamp-ms": self.last_updated_ms});
            self.metadata_log.push(entry);
        }
        let mut first_row_id = None;
        if layout.compat == Compat::V3 {
            let first = *first_row_id.insert(self.next_row_id.unwrap_or(0));
            let next = target.highest_row_id()?.map_or(0, |highest| highest.saturating_add(1));
            self.next_row_id = Some(next.max(first));
        }
        let (id, timestamp_ms) = (snapshot.snapshot_id, time.max(self.last_updated_ms));
        self.snapshots.push(SnapshotEntry {
            parent_snapshot_id: self.current_snapshot_id.replace(id),
            timestamp_ms,
            schema_id: self.current_schema_id,
            first_row_id,
            added_rows: self
                .next_row_id
                .zip(first_row_id)
                .map(|(to, from)| to.saturating_sub(from)),
            ..snapshot
        });
        self.snapshot_log.push(json!({"snapshot-id": id, "timestamp-ms": timestamp_ms}));
        Ok(Self {
            last_sequence_number: target.version,
            last_updated_ms: timestamp_ms,
            last_column_id: self.last_column_id.max(layout.last_column_id),
            refs: json!({"main": {"snapshot-id": id, "type": "branch"}}),
            properties: properties(target, layout, time),
            ..self
        })
    }

    /// Takes out the first `count` snapshots, and what only they need.
    pub(super) fn forget(&mut self, count: usize) -> Vec<SnapshotEntry> {
        for log in [&mut self.snapshot_log, &mut self.metadata_log] {
            log.drain(..count.min(log.len()));
        }
        let expired = self.snapshots.drain(..count.min(self.snapshots.len())).collect();
        let is_used = |id: &Value| self.snapshots.iter().any(|it| *id == it.schema_id);
        self.schemas.retain(|schema| is_used(&schema["schema-id"]));
        expired
    }

    fn current_fields(&self) -> Option<&Value> {
        let current = self.schemas.iter().find(|it| it["schema-id"] == self.current_schema_id);
        current.map(|schema| &schema["fields"])
    }
}

fn partition_spec(layout: &Layout) -> Value {
    json!({"spec-id": 0, "fields": layout.partition_fields()})
}

fn properties(table: &Snapshot, layout: &Layout, time: i64) -> BTreeMap<String, String> {
    let properties = [
        (TABLE_ID, table.metadata().id.clone()),
        ("delta-version", table.version.to_string()),
        ("delta-timestamp", time.to_string()),
        ("schema.name-mapping.default", layout.name_mapping.to_string()),
        // Delta's bounds are loose. This keeps readers from answering `min` and `max` with them.
        ("write.metadata.metrics.default", "counts".to_owned()),
        // The files are the Delta table's, so no Iceberg procedure may delete them.
        ("gc.enabled", "false".to_owned()),
    ];
    let comment = table.metadata().description.clone().map(|text| ("comment", text));
    properties.into_iter().chain(comment).map(|(key, value)| (key.to_owned(), value)).collect()
}
