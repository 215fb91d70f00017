//! The partitions of a table of plain files, each named by its folder, such as `a=1/b=x`.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use deltawire_delta::partition_value::{self, NULL_FOLDER_VALUE, unescape};
use deltawire_functions::{self as functions, Context, Typed};
use deltawire_storage::Store;
use deltawire_syntax::plan::PartitionSpec;
use deltawire_types::{DataType, Error, Result, ScalarValue, quote_name, same_name};
use itertools::Itertools;
use object_store::path::Path;

use crate::access::Need;
use crate::catalog::{Catalog, FileTable, TableEntry, TableName};
use crate::resolve::Resolver;

/// Values for some of the partition columns.
pub(in crate::statements) type Values = Vec<(String, ScalarValue)>;

pub(in crate::statements) struct Layout {
    catalog: Arc<dyn Catalog>,
    name: TableName,
    pub store: Store,
    columns: Vec<(String, DataType)>,
    listed: Option<Arc<BTreeSet<String>>>,
    zone: Tz,
}

impl Layout {
    pub fn of(
        resolver: &Resolver,
        entry: &TableEntry,
        table: &FileTable,
        need: Need,
    ) -> Result<Self> {
        let typed =
            |name: &String| Some((name.clone(), table.schema.find(name)?.1.data_type.clone()));
        Ok(Self {
            catalog: resolver.access().catalog(),
            name: entry.name.clone(),
            store: resolver.access().store(&entry.location, need)?,
            columns: table.partition_columns.iter().filter_map(typed).collect(),
            listed: table.partitions.clone(),
            zone: resolver.context().time_zone.to_arrow()?,
        })
    }

    /// Those that belong to the table.
    pub async fn partitions(&self) -> Result<BTreeSet<String>> {
        match &self.listed {
            Some(listed) => Ok(BTreeSet::clone(listed)),
            None => self.stored().await,
        }
    }

    /// Those whose folders hold files.
    pub async fn stored(&self) -> Result<BTreeSet<String>> {
        let files = files_below(&self.store, self.store.root()).await?;
        Ok(self.holding(&files))
    }

    pub fn holding(&self, files: &HashSet<Path>) -> BTreeSet<String> {
        let partition = |file: &Path| {
            let folders = partition_folders(&self.store, file);
            let fits = folders.len() == self.columns.len()
                && folders.iter().zip(&self.columns).all(|(folder, (name, _))| {
                    folder.split_once('=').is_some_and(|(own, _)| same_name(&unescape(own), name))
                });
            fits.then(|| folders.join("/"))
        };
        files.iter().filter_map(partition).collect()
    }

    /// The values of a `PARTITION` clause, in their columns' types.
    pub fn values(&self, resolver: &mut Resolver, spec: &PartitionSpec) -> Result<Values> {
        let context = Context { ansi: true, ..resolver.context().clone() };
        let mut values = Values::new();
        for (name, value) in spec {
            let Some((name, data_type)) = self.columns.iter().find(|(own, _)| same_name(own, name))
            else {
                let message = format!("{} does not partition {}.", quote_name(name), self.name);
                return Err(Error::analysis("PARTITIONS_NOT_FOUND", "428FT", message));
            };
            let given = value.as_ref().map(|value| resolver.constant(value)).transpose()?.flatten();
            let not_constant = || Error::unsupported("a PARTITION column without a constant value");
            let given = Typed::literal(given.ok_or_else(not_constant)?);
            let value = functions::cast(&context, given, data_type)?.constant()?;
            values.push((name.clone(), value.ok_or_else(not_constant)?));
        }
        Ok(values)
    }

    /// `None` unless every partition column has a value.
    pub fn partition_of(&self, values: &Values) -> Result<Option<String>> {
        let mut folders = Vec::new();
        for (name, _) in &self.columns {
            let Some((_, value)) = values.iter().find(|(own, _)| own == name) else {
                return Ok(None);
            };
            let text = partition_value::format_in_zone(value, self.zone)?;
            folders.push(partition_value::folder_name(name, text.as_deref()));
        }
        Ok(Some(folders.join("/")))
    }

    /// Values are compared, not their spelling: `m=01` holds the number 1.
    pub fn matches(&self, partition: &str, values: &Values) -> bool {
        let shown = |value: &ScalarValue| partition_value::format_in_zone(value, self.zone).ok();
        partition.split('/').zip(&self.columns).all(|(folder, (name, data_type))| {
            values.iter().filter(|(own, _)| same_name(own, name)).all(|(_, wanted)| {
                let text = folder.split_once('=').map(|(_, text)| unescape(text));
                let text = text.filter(|text| text != NULL_FOLDER_VALUE);
                partition_value::parse(text.as_deref(), data_type, self.zone)
                    .is_ok_and(|found| shown(&found) == shown(wanted))
            })
        })
    }

    pub async fn matching(&self, values: &Values) -> Result<BTreeSet<String>> {
        let mut partitions = self.partitions().await?;
        partitions.retain(|partition| self.matches(partition, values));
        Ok(partitions)
    }

    /// Changes the catalog's list. A table that has none keeps taking all its folders, unless
    /// `unlisted` gives the list to start from.
    pub async fn edit(
        &self,
        unlisted: Option<&BTreeSet<String>>,
        change: impl Fn(&mut BTreeSet<String>) + Sync,
    ) -> Result<()> {
        let edit = |entry: &mut TableEntry| {
            if let Some(FileTable { partitions, .. }) = &mut entry.definition {
                *partitions = partitions.take().or_else(|| unlisted.cloned().map(Arc::new));
                partitions.iter_mut().for_each(|list| change(Arc::make_mut(list)));
            }
            Ok(())
        };
        self.catalog.alter_table(&self.name, &edit).await
    }

    /// Deletes all files of these partitions but the `kept` ones. `""` is the whole table.
    pub async fn clear(&self, partitions: &BTreeSet<String>, kept: &HashSet<Path>) -> Result<()> {
        for partition in partitions {
            let is_whole = partition.is_empty();
            let folder =
                if is_whole { self.store.root().clone() } else { self.store.path(partition)? };
            let files = files_below(&self.store, &folder).await?;
            for file in files.iter().filter(|file| !kept.contains(*file)).collect_vec() {
                self.store.delete(file).await?;
            }
        }
        // Caches tell by this marker that the files have changed.
        self.store.put(&self.store.path("_SUCCESS")?, self.store.marker()).await
    }
}

/// The partition columns that a folder's files suggest.
pub(in crate::statements) async fn discover_columns(store: &Store) -> Result<Vec<String>> {
    let files = files_below(store, store.root()).await?;
    let deepest = files.iter().map(|file| partition_folders(store, file)).max_by_key(Vec::len);
    let name = |folder: &String| folder.split_once('=').map(|(name, _)| unescape(name));
    Ok(deepest.iter().flatten().filter_map(name).collect())
}

pub(in crate::statements) fn partition_folders(store: &Store, file: &Path) -> Vec<String> {
    let folder = file.parent().unwrap_or_default();
    let parts = folder.prefix_match(store.root()).into_iter().flatten();
    parts.map(|part| part.as_ref().to_owned()).take_while(|part| part.contains('=')).collect()
}

async fn files_below(store: &Store, folder: &Path) -> Result<HashSet<Path>> {
    Ok(store.list(folder).await?.into_iter().map(|file| file.location).collect())
}
