//! `UPDATE` and `DeltaTable.update`.

use deltawire_delta::Operation;
use deltawire_functions::Typed;
use deltawire_syntax::plan::{Assignment, Expr, Plan};
use deltawire_types::{Options, Result};
use serde_json::json;

use super::delete::affected;
use crate::column_values::{generate, is_set, setting, settle};
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::write::change::{Change, Spool, Target, finish, new_row};
use crate::write::{WriteOptions, with_columns};

pub(super) async fn run(
    resolver: &mut Resolver,
    target: &Plan,
    assignments: &[Assignment],
    condition: Option<&Expr>,
) -> Result<Rows> {
    let (target, mut transaction) = Target::resolve(resolver, target, "UPDATE")?;
    let condition = condition.map(|it| resolver.row_condition(it, &target.names)).transpose()?;
    let (condition, text) = condition.map(|(typed, text)| (typed.expr, text)).unzip();
    let (schema, mut settings) = (target.snapshot.schema(), Vec::new());
    for assignment in assignments {
        resolver.expression(&assignment.target, &target.names)?;
        settings.extend(setting(resolver, schema, assignment, [&target.names; 2], false)?);
    }
    settle(resolver, schema, &mut settings, false)?;
    let values = new_row(resolver.context(), schema, Some(&target.names), &settings, false)?;
    let values = schema.iter().map(|field| field.name.clone()).zip(values);
    let values = values.chain(target.identity_of_update()?).collect();
    transaction.check_rows_may_change()?;
    let options = WriteOptions::new(&Options::default(), resolver.session().settings())?;
    if options.already_written(&mut transaction) {
        return affected(0);
    }

    let mut change = Change::new(resolver, &mut transaction, &target, &options);
    let found = change.find(condition).await?;
    if found.rows() > 0 {
        let old = change.rows_of(&found)?;
        let mut new = with_columns(change.resolver, old.clone(), values)?;
        new = generate(change.resolver, schema, new, &|it| Typed::literal(!is_set(&settings, it)))?;
        change.depend_on(&new)?;
        if change.records_changes() {
            // The feed must hold the very values that the table gets.
            if !settings.iter().all(|setting| Resolver::needs_only_its_row(&setting.value.expr)) {
                new = Spool::fill(change.resolver, new, |_| Ok(())).await?.rows;
            }
            change
                .record(vec![("update_preimage", old), ("update_postimage", new.clone())])
                .await?;
        }
        change.replace(found, Some(new), Some(target.address())).await?;
    }
    let mut tally = change.tally;
    // Unlike DELETE, Spark's UPDATE counts a file that got a vector as removed.
    tally.removed_files += tally.added_vectors;
    let operation = Operation {
        name: "UPDATE",
        parameters: vec![("predicate", json!(text.as_slice()))],
        metrics: tally.metrics("numUpdatedRows"),
        ..Operation::default()
    };
    finish(resolver, transaction, operation).await?;
    affected(tally.removed_rows)
}
