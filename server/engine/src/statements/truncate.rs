//! `TRUNCATE TABLE`.

use deltawire_delta::Operation;
use deltawire_syntax::plan::{PartitionSpec, TableRef};
use deltawire_types::{Error, Options, Result};

use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::write::{self, WriteOptions};

pub(super) async fn run(
    resolver: &mut Resolver,
    name: &[String],
    partition: &PartitionSpec,
) -> Result<Rows> {
    if let Some((entry, table)) = resolver.session().file_table(name, "TRUNCATE TABLE").await? {
        return super::partitions::truncate(resolver, &entry, &table, partition).await;
    }
    if !partition.is_empty() {
        let message = "TRUNCATE empties a whole Delta table. Use DELETE for a part of it.";
        let condition = "DELTA_TRUNCATE_TABLE_PARTITION_NOT_SUPPORTED";
        return Err(Error::analysis(condition, "0AKDC", message));
    }
    let table =
        resolver.session().delta_target(&TableRef::Name(name.to_vec()), Need::Modify).await?.table;
    let snapshot = table.require_latest().await?;
    let files: Vec<_> = snapshot.files().collect();
    let mut transaction = table.begin(Some(snapshot))?;
    transaction.check_rows_may_change()?;
    let options = WriteOptions::new(&Options::default(), resolver.session().settings())?;
    if options.already_written(&mut transaction) {
        return Ok(Rows::default());
    }
    let metrics = [("numRemovedFiles", files.len() as u64)].into();
    transaction.read_whole_table();
    transaction.remove_files(files, true)?;
    if !transaction.is_empty() {
        let operation = Operation { name: "TRUNCATE", metrics, ..Operation::default() };
        write::commit(resolver, transaction, operation).await?;
    }
    Ok(Rows::default())
}
