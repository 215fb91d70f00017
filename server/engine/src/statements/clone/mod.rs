//! `SHALLOW CLONE` and `DEEP CLONE`.

mod deep;
mod target;

use std::sync::Arc;

use deltawire_delta::actions::{Action, Add, Metadata};
use deltawire_delta::{AsOf, Operation, Properties, Snapshot, Transaction};
use deltawire_delta::{deletion_vector, properties};
use deltawire_storage::Store;
use deltawire_syntax::plan::{CloneTable, TableRef};
use deltawire_types::{Error, ErrorKind, Result, quote_path, same_name};
use serde_json::Value;

use self::target::Target;
use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::tables::DeltaTarget;
use crate::views::ViewName;
use crate::write;

pub(super) const COLUMNS: &str = "source_table_size BIGINT, source_num_of_files BIGINT,
    num_removed_files BIGINT, num_copied_files BIGINT, removed_files_size BIGINT,
    copied_files_size BIGINT";
const COLUMN_MAPPING: &str = "delta.columnMapping.mode";

pub(super) async fn run(resolver: &mut Resolver, clone: &CloneTable) -> Result<Rows> {
    let (source, source_name) = source(resolver, clone).await?;
    let Some(target) = Target::find(resolver, clone).await? else {
        return Rows::from_json(COLUMNS, &Vec::<Value>::new());
    };
    match commit(resolver, clone, &source, source_name, &target).await {
        Ok(rows) => target.register(resolver, clone.mode).await.map(|()| rows),
        Err(error) => {
            target.abandon(resolver, &error).await;
            Err(error)
        }
    }
}

async fn commit(
    resolver: &mut Resolver,
    clone: &CloneTable,
    source: &Arc<Snapshot>,
    source_name: String,
    target: &Target,
) -> Result<Rows> {
    let old = target.table.latest().await?;
    check_replacement(source, old.as_deref(), clone.deep)?;

    let mut transaction = target.table.begin(old.clone())?;
    transaction.read_whole_table();
    transaction.adopt_definition(source, metadata(source, old.as_deref(), clone)?)?;
    let deep::Changes { copied, removed } = if clone.deep {
        deep::copy_new_files(source, &mut transaction).await?
    } else {
        refer_to_files(source, &mut transaction)?;
        deep::Changes::default()
    };
    transaction.clone_row_ids(source)?;
    let figures = [
        ("source_table_size", "sourceTableSize", source.size_in_bytes().unsigned_abs()),
        ("source_num_of_files", "sourceNumOfFiles", source.num_files() as u64),
        ("num_removed_files", "numRemovedFiles", removed.files),
        ("num_copied_files", "numCopiedFiles", copied.files),
        ("removed_files_size", "removedFilesSize", removed.bytes),
        ("copied_files_size", "copiedFilesSize", copied.bytes),
    ];
    let operation = Operation {
        name: "CLONE",
        parameters: vec![
            ("source", source_name.into()),
            ("sourceVersion", source.version().into()),
        ],
        metrics: figures.map(|(_, metric, value)| (metric, value)).into(),
        ..Operation::default()
    };
    write::commit(resolver, transaction, operation).await?;
    let row: Value = figures.into_iter().map(|(column, _, value)| (column, value)).collect();
    Rows::from_json(COLUMNS, &[row])
}

/// The version to clone, and what the history calls its table.
async fn source(resolver: &mut Resolver, clone: &CloneTable) -> Result<(Arc<Snapshot>, String)> {
    if let TableRef::Name(name) = &clone.source {
        if matches!(name.as_slice(), [format, path] if same_name(format, "parquet") && path.contains('/'))
        {
            return Err(Error::unsupported("cloning plain Parquet files"));
        }
        if ViewName::of(name).is_some_and(|name| resolver.session().view(&name).is_some()) {
            let message = format!("{} is a view, and only tables are cloned.", quote_path(name));
            return Err(Error::analysis("DELTA_CLONE_UNSUPPORTED_SOURCE", "0AKDC", message));
        }
    }
    let DeltaTarget { table, entry } =
        resolver.session().delta_target(&clone.source, Need::Read).await?;
    let as_of = clone.time_travel.as_ref().map(|at| resolver.as_of(at)).transpose()?;
    let name = match entry {
        Some(entry) => entry.name.parts().join("."),
        None => format!("delta.`{}`", table.location()),
    };
    Ok((table.snapshot(as_of.unwrap_or(AsOf::Latest)).await?, name))
}

fn check_replacement(source: &Snapshot, old: Option<&Snapshot>, deep: bool) -> Result<()> {
    let Some(old) = old else { return Ok(()) };
    let (location, kind) = (old.store().location(), ErrorKind::IllegalState);
    if !deep && old.num_files() > 0 {
        let message = format!("A shallow clone replaces only an empty table, unlike {location}.");
        return Err(Error::new(kind, "DELTA_UNSUPPORTED_NON_EMPTY_CLONE", "0AKDC", message));
    }
    if location == source.store().location() {
        let message = format!("{location} cannot be replaced by a clone of itself. Use RESTORE.");
        return Err(Error::analysis(
            "DELTA_UNSUPPORTED_CLONE_REPLACE_SAME_TABLE",
            "0AKDC",
            message,
        )
        .with("tableName", location));
    }
    Ok(())
}

/// The source's, with the statement's properties. A name and a comment stay with their table.
fn metadata(source: &Snapshot, old: Option<&Snapshot>, clone: &CloneTable) -> Result<Metadata> {
    let mut metadata = Metadata {
        name: old.and_then(|old| old.metadata().name.clone()),
        description: old.and_then(|old| old.metadata().description.clone()),
        ..source.metadata().clone()
    };
    let given = clone.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    metadata.configuration.extend(properties::validate(given)?);
    let mode =
        |properties: Properties| properties.get(COLUMN_MAPPING).unwrap_or("none").to_lowercase();
    if mode(source.properties()) != mode(Properties::new(&metadata.configuration)) {
        return Err(Error::unsupported(format_args!("changing {COLUMN_MAPPING} in a clone")));
    }
    Ok(metadata)
}

fn refer_to_files(source: &Snapshot, transaction: &mut Transaction) -> Result<()> {
    let (from, to) = (source.store().location(), transaction.table().location());
    if from.origin() != to.origin() {
        let clone = format_args!("a shallow clone of {from} in another store, at {to}");
        return Err(Error::unsupported(clone).adding("A DEEP CLONE copies the files."));
    }
    source.files().try_for_each(|add| transaction.push(Action::Add(absolute(source.store(), add)?)))
}

fn absolute(source: &Store, mut add: Add) -> Result<Add> {
    add.path = source.location().resolve(&add.path)?.to_uri();
    add.data_change = true;
    if let Some(vector) = &mut add.deletion_vector
        && let Some(file) = deletion_vector::file_path(source, vector)?
    {
        vector.storage_type = "p".into();
        vector.path_or_inline_dv = source.locate(&file).to_uri();
    }
    Ok(add)
}
