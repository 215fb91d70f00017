//! A change to a table: what it read, what it does, and its commit.

mod adopt;
mod adopt_rows;
mod clustering;
mod commit;
mod conflicts;
mod domains;
mod downgrade;
mod hudi_files;
mod iceberg_files;
mod new_files;
mod row_ids;
mod row_level;
mod vacuum_race;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::logical_expr::Expr;
use deltawire_storage::Syncs;
use deltawire_types::{Error, ErrorKind, Result};
use uuid::Uuid;

use self::new_files::NewFiles;
use self::row_ids::RowIds;
pub(crate) use self::row_ids::stored_rows;
use self::row_level::RowLevel;
pub use self::row_level::RowSearch;
use crate::actions::{Action, Add, Cdc, Metadata, Protocol, Txn};
use crate::features::Request;
use crate::files::canonical_path;
use crate::properties::{APPEND_ONLY, PROTECTED_BEFORE};
use crate::skipping::FileFilter;
use crate::{Definition, Snapshot, Table, now_millis};

/// Dropping a transaction that did not commit deletes the files that were written for it.
#[derive(Debug)]
pub struct Transaction {
    table: Table,
    /// `None` if this creates the table.
    snapshot: Option<Arc<Snapshot>>,
    new_definition: Option<Arc<Definition>>,
    new_protocol: Option<Protocol>,
    new_id: Option<String>,
    reads: Reads,
    actions: Vec<Action>,
    new_files: NewFiles,
    syncs: Syncs,
    row_ids: RowIds,
    row_level: RowLevel,
    hudi_instant: tokio::sync::OnceCell<crate::uniform::hudi::Reservation>,
    joins_equal_creation: bool,
    writes_checksum: bool,
    /// The equal table that another writer created first.
    joined: Option<Arc<Definition>>,
}

/// What `DESCRIBE HISTORY` says of a commit.
#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub name: &'static str,
    pub parameters: Vec<(&'static str, serde_json::Value)>,
    pub metrics: BTreeMap<&'static str, u64>,
    pub user_metadata: Option<String>,
}

#[derive(Debug, Default)]
struct Reads {
    whole_table: bool,
    filters: Vec<FileFilter>,
    paths: HashSet<String>,
    app_ids: BTreeSet<String>,
}

impl Reads {
    fn note(&mut self, filter: FileFilter, files: &[Add]) {
        self.filters.push(filter);
        self.paths.extend(files.iter().map(|add| canonical_path(&add.path).into_owned()));
    }
}

impl Table {
    /// Starts a change to the version that was read, or with `None` the creation of the table.
    pub fn begin(&self, snapshot: Option<Arc<Snapshot>>) -> Result<Transaction> {
        if let Some(snapshot) = &snapshot {
            snapshot.protocol.check_writable(&snapshot.definition, self.location())?;
        }
        Ok(Transaction {
            table: self.clone(),
            snapshot: snapshot.map(|snapshot| self.own(snapshot)),
            new_definition: None,
            new_protocol: None,
            new_id: None,
            reads: Reads::default(),
            actions: Vec::new(),
            new_files: NewFiles::new(self.store().clone()),
            syncs: Syncs::default(),
            row_ids: RowIds::default(),
            row_level: RowLevel::default(),
            hudi_instant: tokio::sync::OnceCell::new(),
            joins_equal_creation: false,
            writes_checksum: true,
            joined: None,
        })
    }
}

impl Transaction {
    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot.as_ref()
    }

    /// The definition that the table will have.
    pub fn definition(&self) -> Result<&Arc<Definition>> {
        let current = self.snapshot.as_ref().map(|snapshot| &snapshot.definition);
        let definition = self.new_definition.as_ref().or(current).or(self.joined.as_ref());
        definition.ok_or_else(|| Error::internal("A new table was given no metadata."))
    }

    /// The property alone is not enough, as another writer may have set it without the feature.
    pub fn may_shred_variants(&self) -> Result<bool> {
        let protocol = self.new_protocol.as_ref().or(self.snapshot.as_ref().map(|it| &it.protocol));
        let names = ["variantShredding", "variantShredding-preview"];
        Ok(self.definition()?.properties().variant_shredding()
            && protocol.is_some_and(|it| names.iter().any(|name| it.supports(name))))
    }

    /// Changes the schema or properties of a table whose files stay. New fields get their column
    /// mapping, and the protocol rises as far as needed.
    pub fn set_metadata(&mut self, metadata: Metadata) -> Result<()> {
        let kept = self.snapshot.as_ref().map(|snapshot| Arc::clone(&snapshot.definition));
        self.define(metadata, kept.as_deref())
    }

    /// Like [`Self::set_metadata`], for a table that is new or loses all its files.
    pub fn replace_metadata(&mut self, metadata: Metadata) -> Result<()> {
        self.define(metadata, None)
    }

    /// Gives the definitions that follow this id, by which streams tell that the table was replaced.
    pub fn set_table_id(&mut self, id: String) {
        self.new_id = Some(id);
    }

    /// If another writer creates the same table first, append to theirs instead of failing.
    pub fn join_equal_creation(&mut self) {
        self.joins_equal_creation = true;
    }

    /// Like [`Snapshot::files_matching`]. The commit fails if the answer has changed by then.
    pub fn read_files(&mut self, filters: &[Expr], zone: Tz) -> Result<Vec<Add>> {
        let Some(snapshot) = &self.snapshot else { return Ok(Vec::new()) };
        let filter = FileFilter::new(&snapshot.definition, filters, zone);
        self.table.filters_seen().note(snapshot, &filter);
        let files = filter.select(&snapshot.files)?;
        self.reads.note(filter, &files);
        Ok(files)
    }

    /// Like [`Self::read_files`], but every row of these files matches. `None`, and nothing is read,
    /// if the filters need more than partition values.
    pub fn read_partitions(&mut self, filters: &[Expr], zone: Tz) -> Result<Option<Vec<Add>>> {
        let Some(snapshot) = &self.snapshot else { return Ok(Some(Vec::new())) };
        let filter = FileFilter::new(&snapshot.definition, filters, zone);
        let Some(files) = filter.select_exactly(&snapshot.files)? else { return Ok(None) };
        self.reads.note(filter, &files);
        Ok(Some(files))
    }

    /// Like [`Self::read_partitions`], for the partitions that `new_files` are in.
    pub fn read_partitions_of(&mut self, new_files: &[Add], zone: Tz) -> Result<Vec<Add>> {
        let Some(snapshot) = &self.snapshot else { return Ok(Vec::new()) };
        let filter = FileFilter::partitions_of(&snapshot.definition, new_files, zone)?;
        let files = filter.select_exactly(&snapshot.files)?.unwrap_or_default();
        self.reads.note(filter, &files);
        Ok(files)
    }

    /// The commit fails if any row has changed by then.
    pub fn read_whole_table(&mut self) {
        self.reads.whole_table = true;
    }

    /// How far an application has written. The commit fails if it has written more by then.
    pub fn read_app_version(&mut self, app_id: &str) -> Option<i64> {
        self.reads.app_ids.insert(app_id.to_owned());
        Some(self.snapshot.as_ref()?.txns.get(app_id)?.version)
    }

    pub fn set_app_version(&mut self, app_id: &str, version: i64) {
        self.reads.app_ids.insert(app_id.to_owned());
        let txn = Txn { app_id: app_id.to_owned(), version, last_updated: Some(now_millis()) };
        self.actions.push(Action::Txn(txn));
    }

    /// The commit waits for these.
    pub fn syncs(&self) -> &Syncs {
        &self.syncs
    }

    /// Adds files that were written for this transaction.
    pub fn add_new_files(&mut self, mut files: Vec<Add>) {
        if let Some(compat) = self.definition().ok().and_then(|it| it.iceberg_compat()) {
            files.iter_mut().for_each(|add| compat.tag(add));
        }
        files.iter().for_each(|add| self.own_file(&add.path));
        self.actions.extend(files.into_iter().map(Action::Add));
    }

    pub fn add_change_files(&mut self, files: Vec<Cdc>) {
        files.iter().for_each(|cdc| self.own_file(&cdc.path));
        self.actions.extend(files.into_iter().map(Action::Cdc));
    }

    /// Has a file deleted unless this commits. `uri` is spelt as in the log.
    pub fn own_file(&mut self, uri: &str) {
        self.new_files.push(uri);
    }

    pub fn remove_files(
        &mut self,
        files: impl IntoIterator<Item = Add>,
        data_change: bool,
    ) -> Result<()> {
        let now = now_millis();
        let mut removes = files.into_iter().map(|add| add.into_remove(now, data_change));
        removes.try_for_each(|remove| self.push(Action::Remove(remove)))
    }

    /// Any other action, such as the `Add` of a file that existed before.
    pub fn push(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Metadata(metadata) => return self.set_metadata(metadata),
            Action::Protocol(protocol) => self.new_protocol = Some(protocol),
            Action::Remove(ref remove) if remove.data_change => {
                self.check_rows_may_change()?;
                self.actions.push(action);
            }
            other => self.actions.push(other),
        }
        Ok(())
    }

    /// Refuses a table that only takes appends.
    pub fn check_rows_may_change(&self) -> Result<()> {
        if !self.snapshot.as_ref().is_some_and(|snapshot| snapshot.properties().append_only()) {
            return Ok(());
        }
        let table = self.table.location();
        let message =
            format!("Rows of {table} cannot be changed or deleted: {APPEND_ONLY} is set.");
        Err(Error::new(ErrorKind::Unsupported, "DELTA_CANNOT_MODIFY_APPEND_ONLY", "42809", message)
            .with("table_name", table)
            .with("config", APPEND_ONLY))
    }

    pub fn added_files(&self) -> impl Iterator<Item = &Add> {
        self.actions.iter().filter_map(|action| match action {
            Action::Add(add) => Some(add),
            _ => None,
        })
    }

    /// Whether there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.actions.is_empty() && self.new_definition.is_none() && self.new_protocol.is_none()
    }

    fn define(&mut self, mut metadata: Metadata, kept: Option<&Definition>) -> Result<()> {
        let asked = Request::take_from(&mut metadata.configuration)?;
        let snapshot = self.snapshot.as_deref();
        match snapshot.map(Snapshot::metadata) {
            Some(current) => {
                metadata.id.clone_from(self.new_id.as_ref().unwrap_or(&current.id));
                metadata.created_time = current.created_time;
                let highest = crate::properties::MAX_COLUMN_ID;
                if let Some(id) = current.configuration.get(highest) {
                    metadata.configuration.entry(highest.into()).or_insert_with(|| id.clone());
                }
                // A table that is replaced keeps its log, and so the protection of that log.
                let protected = current.configuration.get_key_value(PROTECTED_BEFORE);
                if let (None, Some((key, version))) = (kept, protected) {
                    metadata.configuration.insert(key.clone(), version.clone());
                }
            }
            None => {
                metadata.id = Uuid::new_v4().to_string();
                metadata.created_time = Some(now_millis());
            }
        }
        let definition = Definition::for_commit(metadata, kept)?;
        crate::manifest::check_definition(&definition, kept.and(snapshot))?;
        let old = snapshot.map(|it| it.definition.as_ref());
        crate::uniform::compat::check(&definition, old)?;
        crate::uniform::hudi::check(&definition, old)?;
        let current = snapshot.map(Snapshot::protocol);
        let base = self.new_protocol.as_ref().or(current).cloned();
        let base = base.unwrap_or_else(|| asked.new_table_protocol());
        let protocol = base.raised_for(&definition, &asked);
        protocol.check_writable(&definition, self.table.location())?;
        let definition = definition.with_row_columns(&protocol, snapshot)?;

        self.new_protocol = (current != Some(&protocol)).then_some(protocol);
        let changed = snapshot.is_none_or(|snapshot| *snapshot.definition != definition);
        self.new_definition = changed.then(|| Arc::new(definition));
        Ok(())
    }
}
