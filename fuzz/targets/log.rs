//! The input is a table's log entries, divided by zero bytes. They are replayed one by one, their
//! statistics and partition values are used to skip files, and now and then a checkpoint is written.
#![no_main]

use std::fs;

use datafusion::logical_expr::{Expr, ident, lit};
use deltawire_delta::{Snapshot, Table, Tables, partition_value};
use deltawire_fuzz::{in_an_empty_folder, replace_a_word};
use deltawire_types::{Result, ScalarValue};

const MOST_ENTRIES: usize = 4;

libfuzzer_sys::fuzz_target!(|input: &[u8]| in_an_empty_folder(async |folder, store| {
    let (log, table) = (folder.join("_delta_log"), Tables::new().table(store));
    fs::create_dir(&log).unwrap();
    for (version, entry) in input.splitn(MOST_ENTRIES, |byte| *byte == 0).enumerate() {
        fs::write(log.join(format!("{version:020}.json")), entry).unwrap();
        if table.latest().await.is_err() {
            return;
        }
    }
    let _ = examine(&table, input.len().is_multiple_of(8)).await;
}));

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    match replace_a_word(&buffer[..size], seed) {
        Some(changed) if changed.len() <= most && !seed.is_multiple_of(8) => {
            buffer[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(buffer, size, most),
    }
});

async fn examine(table: &Table, with_checkpoint: bool) -> Result<()> {
    let snapshot = table.require_latest().await?;
    assert_eq!(snapshot.files().count(), snapshot.num_files());
    for filter in filters(&snapshot) {
        let _ = snapshot.files_matching(&[filter], partition_value::utc()?);
    }
    let _ = (snapshot.logical_schema(), snapshot.size_in_bytes(), snapshot.clustering_keys());
    let _ = (table.history(None).await, table.version_at(0).await, snapshot.tombstones().await);
    table.begin(Some(snapshot.clone()))?;
    if with_checkpoint {
        table.checkpoint().await?;
        let again = Tables::new().table(table.store().clone()).require_latest().await;
        assert_eq!(again.unwrap().num_files(), snapshot.num_files());
    }
    Ok(())
}

fn filters(snapshot: &Snapshot) -> impl Iterator<Item = Expr> {
    snapshot.schema().fields.iter().flat_map(|field| {
        let (column, data_type) = (ident(&field.name), field.data_type.to_arrow());
        let flat = Some(data_type).filter(|data_type| !data_type.is_nested());
        let value = flat.and_then(|data_type| ScalarValue::new_default(&data_type).ok());
        value.map(|value| column.clone().eq(lit(value))).into_iter().chain([column.is_null()])
    })
}
