//! `MERGE INTO`, `DeltaTable.merge` and `mergeInto`.
//!
//! The `source` is evaluated once, and its keys narrow the target's files. One `join` then yields
//! both the rows to take out and the rows to write. It reads only the target columns that the
//! `clauses` use, so `UPDATE SET *` reads nothing but the keys.

mod clauses;
mod join;
mod source;

use std::collections::BTreeMap;
use std::time::Instant;

use clauses::{Clause, Sides, When};
use deltawire_delta::Operation;
use deltawire_syntax::plan::Merge;
use deltawire_types::{Options, Result};
use join::{Join, Outcome};
use serde_json::{Value, json};

use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::write::WriteOptions;
use crate::write::change::{Change, Tally, Target, finish};

pub(super) async fn run(resolver: &mut Resolver, merge: &Merge) -> Result<Rows> {
    let (mut target, mut transaction) = Target::resolve(resolver, &merge.target, "MERGE")?;
    let mut source = resolver.relation(&merge.source)?;
    for column in target.names.columns.iter_mut().chain(&mut source.names.columns) {
        *column = column.as_nullable();
    }
    let options = WriteOptions::new(&Options::default(), resolver.session().settings())?;
    let both = target.names.beside(&source.names);
    let (condition, text) = clauses::condition(resolver, &merge.condition, &both)?;
    let evolving = merge.evolve_schema || options.merge_schema;
    let widening = crate::write::evolution::widening(target.snapshot.definition(), &options);
    let sides = Sides { target: &target.names, source: &source.names, evolving, widening };
    let clauses = sides.resolve(resolver, &mut transaction, merge)?;
    if options.already_written(&mut transaction) {
        return result([0; 3]);
    }

    let mut change = Change::new(resolver, &mut transaction, &target, &options);
    change.depend_on(&source)?;
    let started = Instant::now();
    let values = clauses.iter().flat_map(|it| it.condition.iter().chain(it.row.iter().flatten()));
    let used = values.chain([&condition]).map(|value| &value.expr).collect();
    let (source, present) = source::evaluate(change.resolver, source, used).await?;
    let source_metrics = [
        ("numSourceRows", source.count),
        ("materializeSourceTimeMs", started.elapsed().as_millis() as u64),
    ];

    let mut filters = Vec::new();
    if merge.not_matched_by_source.is_empty() {
        filters =
            source::key_ranges(change.resolver, &target, &source.rows, &condition.expr).await?;
        filters.push(condition.expr.clone());
    }
    let files = change.candidates(&filters)?;
    let join = Join {
        clauses: &clauses,
        files: &files,
        source: source.rows,
        present,
        condition: condition.expr,
    };
    let mut outcome = join.run(&mut change).await?;
    write(&mut change, &clauses, &mut outcome).await?;

    let counts = Counts { clauses: &clauses, rows: &outcome.counts };
    let mut metrics = counts.metrics(&change.tally);
    metrics.extend(source_metrics);
    let described = |when| -> Value {
        clauses.iter().filter(|it| it.when == when).map(|it| it.description.clone()).collect()
    };
    let parameters = vec![
        ("predicate", json!([text])),
        ("matchedPredicates", described(When::Matched)),
        ("notMatchedPredicates", described(When::NotMatched)),
        ("notMatchedBySourcePredicates", described(When::NotMatchedBySource)),
    ];
    finish(
        resolver,
        transaction,
        Operation { name: "MERGE", parameters, metrics, ..Operation::default() },
    )
    .await?;
    result(counts.totals())
}

pub(super) fn result([updated, deleted, inserted]: [u64; 3]) -> Result<Rows> {
    let row = json!({
        "num_affected_rows": updated + deleted + inserted,
        "num_updated_rows": updated,
        "num_deleted_rows": deleted,
        "num_inserted_rows": inserted,
    });
    let columns = "num_affected_rows BIGINT, num_updated_rows BIGINT, num_deleted_rows BIGINT, \
                   num_inserted_rows BIGINT";
    Rows::from_json(columns, &[row])
}

async fn write(change: &mut Change<'_>, clauses: &[Clause], outcome: &mut Outcome) -> Result<()> {
    let removed = std::mem::take(&mut outcome.removed);
    if removed.rows() > 0 {
        change.transaction.check_rows_may_change()?;
    }
    // Readers of the feed take a commit that only adds files for inserts.
    if change.records_changes() && removed.rows() > 0 {
        let mut changes = vec![
            ("delete", change.rows_of(&outcome.deleted)?),
            ("update_preimage", change.rows_of(&outcome.updated)?),
        ];
        for (kind, inserts) in [("update_postimage", false), ("insert", true)] {
            let rows =
                outcome.written(change, clauses, |when| (when == When::NotMatched) == inserts)?;
            changes.extend(rows.map(|rows| (kind, rows)));
        }
        change.record(changes).await?;
    }
    let new = outcome.written(change, clauses, |_| true)?;
    change.replace(removed, new, outcome.address()).await
}

/// How many rows each clause acted on.
struct Counts<'a> {
    clauses: &'a [Clause],
    rows: &'a [u64],
}

impl Counts<'_> {
    fn of(&self, when: When, writes: bool) -> u64 {
        let clauses = self.clauses.iter().zip(self.rows);
        clauses
            .filter(|(it, _)| it.when == when && it.row.is_some() == writes)
            .map(|(_, rows)| rows)
            .sum()
    }

    /// Updated, deleted and inserted.
    fn totals(&self) -> [u64; 3] {
        let in_target =
            |writes| self.of(When::Matched, writes) + self.of(When::NotMatchedBySource, writes);
        [in_target(true), in_target(false), self.of(When::NotMatched, true)]
    }

    fn metrics(&self, tally: &Tally) -> BTreeMap<&'static str, u64> {
        let [updated, deleted, inserted] = self.totals();
        let counts = [
            ("numTargetRowsUpdated", updated),
            ("numTargetRowsDeleted", deleted),
            ("numTargetRowsInserted", inserted),
            ("numTargetRowsMatchedUpdated", self.of(When::Matched, true)),
            ("numTargetRowsMatchedDeleted", self.of(When::Matched, false)),
            ("numTargetRowsNotMatchedBySourceUpdated", self.of(When::NotMatchedBySource, true)),
            ("numTargetRowsNotMatchedBySourceDeleted", self.of(When::NotMatchedBySource, false)),
            ("numTargetRowsCopied", tally.copied_rows),
            ("numOutputRows", tally.copied_rows + updated + inserted),
            ("numTargetFilesAdded", tally.added_files),
            ("numTargetBytesAdded", tally.added_bytes),
            ("numTargetFilesRemoved", tally.removed_files),
            ("numTargetBytesRemoved", tally.removed_bytes),
            ("numTargetDeletionVectorsAdded", tally.added_vectors),
            ("numTargetDeletionVectorsRemoved", tally.removed_vectors),
            ("numTargetDeletionVectorsUpdated", tally.updated_vectors),
            ("numTargetChangeFilesAdded", tally.change_files),
        ];
        counts.into_iter().chain(tally.times()).collect()
    }
}
