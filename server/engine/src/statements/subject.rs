//! What a describing statement learns about a table or view, whatever its kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltawire_delta::clustering::Key;
use deltawire_delta::{AsOf, Snapshot};
use deltawire_storage::Location;
use deltawire_syntax::plan::Buckets;
use deltawire_types::{Result, StructField, StructType, same_name};
use serde_json::json;

use crate::Session;
use crate::access::Need;
use crate::catalog::{FileTable, Object, TableEntry, ViewEntry};
use crate::tables::delta_path;
use crate::views::ViewName;

pub(super) enum Identity {
    Temporary(ViewName),
    View(Box<ViewEntry>),
    Table(Box<TableEntry>),
    Path(Location),
}

pub(super) struct Subject {
    pub identity: Identity,
    pub schema: StructType,
    pub partition_columns: Vec<String>,
    pub clustering_keys: Vec<Key>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    /// For a Delta table.
    pub snapshot: Option<Arc<Snapshot>>,
}

impl From<Object> for Identity {
    fn from(object: Object) -> Self {
        match object {
            Object::Table(table) => Self::Table(Box::new(table)),
            Object::View(view) => Self::View(Box::new(view)),
        }
    }
}

impl Subject {
    pub async fn find(session: &Session, name: &[String]) -> Result<Self> {
        if let Some((name, view)) = session.temporary_view(name) {
            let columns = FileTable { schema: view.schema.clone(), ..FileTable::default() };
            return Ok(Self::defined_by(Identity::Temporary(name), columns));
        }
        match delta_path(name).map(Location::parse).transpose()? {
            Some(location) => {
                Self::of_delta(session, &location, Identity::Path(location.clone())).await
            }
            None => Self::of_object(session, session.catalog_object(name).await?).await,
        }
    }

    pub async fn of_object(session: &Session, object: Object) -> Result<Self> {
        let view = match object {
            Object::Table(table) => return Self::of_table(session, table).await,
            Object::View(view) => view,
        };
        let ViewEntry { schema, comment, properties, .. } = view.clone();
        let definition = FileTable { schema, comment, properties, ..FileTable::default() };
        Ok(Self::defined_by(Identity::View(Box::new(view)), definition))
    }

    pub fn buckets(&self) -> Option<&Buckets> {
        match &self.identity {
            Identity::Table(table) => table.definition.as_ref()?.buckets.as_ref(),
            _ => None,
        }
    }

    async fn of_table(session: &Session, table: TableEntry) -> Result<Self> {
        let (definition, location) = (table.definition.clone(), table.location.clone());
        let identity = Identity::Table(Box::new(table));
        match definition {
            Some(definition) => Ok(Self::defined_by(identity, definition)),
            None => Self::of_delta(session, &location, identity).await,
        }
    }

    pub fn is_partition_column(&self, field: &StructField) -> bool {
        self.partition_columns.iter().any(|name| same_name(name, &field.name))
    }

    fn defined_by(identity: Identity, definition: FileTable) -> Self {
        let FileTable { schema, partition_columns, comment, properties, .. } = definition;
        let (clustering_keys, snapshot) = (Vec::new(), None);
        Self { identity, schema, partition_columns, clustering_keys, comment, properties, snapshot }
    }

    async fn of_delta(session: &Session, location: &Location, identity: Identity) -> Result<Self> {
        let snapshot =
            session.access().delta_table(location, Need::Read)?.snapshot(AsOf::Latest).await?;
        let (metadata, protocol) = (snapshot.metadata(), snapshot.protocol());
        let mut properties = metadata.configuration.clone();
        properties.extend([
            ("delta.minReaderVersion".to_owned(), protocol.min_reader_version.to_string()),
            ("delta.minWriterVersion".to_owned(), protocol.min_writer_version.to_string()),
        ]);
        let features = protocol.writer_features.iter().flatten();
        properties
            .extend(features.map(|name| (format!("delta.feature.{name}"), "supported".into())));
        let clustering_keys = snapshot.clustering_keys()?;
        if snapshot.supports_clustering() {
            properties.insert("clusteringColumns".into(), json!(clustering_keys).to_string());
        }
        Ok(Self {
            identity,
            clustering_keys,
            schema: snapshot.logical_schema(),
            partition_columns: snapshot.partition_columns().to_vec(),
            comment: metadata.description.clone(),
            properties,
            snapshot: Some(snapshot),
        })
    }
}

pub(super) fn comment_of(field: &StructField) -> Option<&str> {
    field.metadata.get("comment")?.as_str()
}

/// Spark's word for whether the catalog owns a table's files.
pub(super) fn table_type(table: &TableEntry) -> &'static str {
    if table.managed { "MANAGED" } else { "EXTERNAL" }
}
