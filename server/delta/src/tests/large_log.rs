//! The paths that only a long log, a large commit or a table of many files takes.

use std::fs;

use datafusion::logical_expr::{col, lit};

use super::*;
use crate::AsOf;
use crate::files::SEGMENT_ROWS;

const NO_CHECKPOINTS: (&str, &str) = ("delta.checkpointInterval", "1000000");

/// Holds the ten ids from `10 * number` on.
fn measured(number: usize) -> Add {
    let (low, high, padding) = (10 * number, 10 * number + 9, "é".repeat(number % 150));
    let stats = format!(
        r#"{{"numRecords":10,"minValues":{{"id":{low},"x":"{padding}"}},"maxValues":{{"id":{high}}}}}"#
    );
    Add { stats: Some(stats), ..file(&number.to_string(), 1) }
}

impl Scratch {
    /// Each version from 1 on adds a file that is named after it.
    async fn long(last: i64, checkpoint: i64) -> Self {
        let scratch = Self::new(&[NO_CHECKPOINTS]).await;
        for version in 1..=last {
            let line = serde_json::json!({"add": file(&version.to_string(), 1)});
            fs::write(scratch.log_file(version, "json"), line.to_string()).unwrap();
        }
        scratch.table.checkpoint_at(checkpoint).await.unwrap();
        scratch
    }
}

#[tokio::test]
async fn many_files_read_the_same_from_a_commit_and_from_a_checkpoint() {
    let count = 8 * SEGMENT_ROWS + 100;
    let scratch = Scratch::new(&[NO_CHECKPOINTS]).await;
    scratch.append((0..count).map(measured)).await;
    let mut removal = scratch.begin().await;
    // Most of one segment, which is then rebuilt, and a little of another.
    let is_removed = |number: &usize| (100..5000).contains(number) || *number == 30_000;
    removal.remove_files((0..count).filter(is_removed).map(measured), true).unwrap();
    commit(removal).await;
    scratch.append((count..count + 5000).map(measured)).await;
    let live: Vec<_> = (0..count + 5000).filter(|it| !is_removed(it)).map(measured).collect();

    let followed = scratch.table.require_latest().await.unwrap();
    scratch.table.checkpoint().await.unwrap();
    (0..=3).for_each(|version| fs::remove_file(scratch.log_file(version, "json")).unwrap());
    for snapshot in [followed, scratch.reopened().require_latest().await.unwrap()] {
        let files = snapshot.files().map(|add| Add { data_change: true, ..add });
        assert!(files.eq(live.iter().cloned()));
        assert_eq!(snapshot.live_rows(), Some(10 * live.len() as u64));
        assert_eq!(snapshot.size_in_bytes(), live.len() as i64);
        for (id, expected) in [(995, vec!["99"]), (300_005, vec![]), (650_009, vec!["65000"])] {
            let found = snapshot.files_matching(&[col("id").eq(lit(id as i64))], utc()).unwrap();
            assert_eq!(found.iter().map(|add| &add.path).collect::<Vec<_>>(), expected);
        }
    }
}

#[tokio::test]
async fn a_long_log_is_read_to_its_end_whatever_the_hint_says() {
    let scratch = Scratch::long(520, 510).await;
    let hint = scratch.folder.path().join("_delta_log/_last_checkpoint");
    let true_hint = fs::read_to_string(&hint).unwrap();
    for text in [&true_hint, r#"{"version":515}"#, r#"{"version":900}"#, "torn"] {
        fs::write(&hint, text).unwrap();
        let latest = scratch.reopened().require_latest().await.unwrap();
        assert_eq!((latest.version(), latest.num_files()), (520, 520));
    }
    fs::write(&hint, true_hint).unwrap();
    for version in [3, 512] {
        let past = scratch.reopened().snapshot(AsOf::Version(version)).await.unwrap();
        assert_eq!(past.num_files(), version as usize);
    }
    let beyond = scratch.reopened().snapshot(AsOf::Version(521)).await.unwrap_err();
    assert_eq!(beyond.condition(), "DELTA_VERSION_NOT_FOUND");
}

#[tokio::test]
async fn a_gap_near_the_end_of_a_long_log_is_an_error() {
    let scratch = Scratch::long(520, 510).await;
    for missing in [515, 516, 517, 514] {
        fs::remove_file(scratch.log_file(missing, "json")).unwrap();
        let error = scratch.reopened().require_latest().await.unwrap_err();
        assert_eq!(error.condition(), "DELTA_VERSIONS_NOT_CONTIGUOUS");
    }
}
