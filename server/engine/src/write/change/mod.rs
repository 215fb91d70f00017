//! Changing rows that a table already has.
//!
//! A statement first finds the rows to take out, as a bitmap of row indexes for each file. For that
//! it reads only the columns of its condition. [`Change::replace`] then gives those files deletion
//! vectors or rewrites them, and writes the rows that take their place.

mod assignments;
mod feed;
mod found;
mod patch;
mod search;
mod spool;
mod tally;
mod target;

use std::sync::Arc;

pub(crate) use assignments::{Setting, as_delta_overflow, column_path, new_row};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use deltawire_delta::actions::{Action, Add};
use deltawire_delta::scan::{RowMask, read_footer};
use deltawire_delta::{Operation, Transaction, deletion_vector};
use deltawire_types::{Error, Result};
pub(crate) use found::{Found, Marks};
use futures::TryStreamExt;
pub(crate) use spool::Spool;
pub(crate) use tally::Tally;
pub(crate) use target::Target;

use super::{WriteOptions, in_table_form, row_ids, write_rows};
use crate::column_values::GeneratedPartitions;
use crate::resolve::{Column, Relation, Resolver};

pub(crate) struct Change<'a> {
    pub resolver: &'a mut Resolver,
    pub transaction: &'a mut Transaction,
    pub target: &'a Target,
    pub options: &'a WriteOptions,
    pub tally: Tally,
}

impl<'a> Change<'a> {
    pub fn new(
        resolver: &'a mut Resolver,
        transaction: &'a mut Transaction,
        target: &'a Target,
        options: &'a WriteOptions,
    ) -> Self {
        Self { resolver, transaction, target, options, tally: Tally::new() }
    }

    /// Removes the rows for which `condition`, which is over the target's columns, is true.
    /// If [`Tally::change_files`] is not 0 afterwards, the commit's other changes need files too.
    pub async fn delete_where(&mut self, condition: Option<Expr>) -> Result<()> {
        self.transaction.check_rows_may_change()?;
        let conjuncts: Vec<_> = condition.iter().flat_map(split_conjunction).cloned().collect();
        if conjuncts.iter().all(Resolver::needs_only_its_row)
            && let Some(files) = self.transaction.read_partitions(&conjuncts, self.target.zone)?
        {
            self.reads_only(&[condition], None)?;
            for file in &files {
                self.tally.removed_rows +=
                    self.stored_rows(file).await?.saturating_sub(deleted(file));
            }
            self.tally.end_search();
            return self.remove_whole(files);
        }
        let found = self.find(condition).await?;
        // Readers of the feed work a plain deletion out from the vectors.
        if self.records_changes() && !self.uses_vectors() {
            let rows = self.rows_of(&found)?;
            self.record(vec![("delete", rows)]).await?;
        }
        self.replace(found, None, None).await
    }

    /// The rows for which `condition` is true. It is evaluated once for each row.
    pub async fn find(&mut self, condition: Option<Expr>) -> Result<Found> {
        let files = self.candidates(condition.as_slice())?;
        self.reads_only(std::slice::from_ref(&condition), None)?;
        let (rows, address) = self.target.addressed(&files)?;
        let plan = match condition {
            Some(condition) => self.resolver.filter(rows.plan, condition)?,
            None => rows.plan,
        };
        let addresses = Relation::new(plan, address.into());
        self.depend_on(&addresses)?;
        let mut marks = Marks::default();
        let mut batches = self.resolver.executor().run(addresses).await?.batches;
        while let Some(batch) = batches.try_next().await? {
            marks.visit(&batch, |_, rows, index| {
                rows.insert(index);
                Ok(())
            })?;
        }
        self.tally.end_search();
        Ok(marks.in_files(&files))
    }

    /// The files that may hold a row for which all `conditions` are true. The commit depends on them.
    pub fn candidates(&mut self, conditions: &[Expr]) -> Result<Vec<Add>> {
        let usable =
            |part: &&Expr| Resolver::needs_only_its_row(part) && self.target.has_columns_of(part);
        let filters: Vec<_> =
            conditions.iter().flat_map(split_conjunction).filter(usable).cloned().collect();
        let filters =
            GeneratedPartitions::of(self.resolver, &self.target.snapshot).extend(&filters);
        self.transaction.read_files(&filters, self.target.zone)
    }

    /// If `rows` read the table by another way, such as a subquery, the commit depends on all of it.
    pub fn depend_on(&mut self, rows: &Relation) -> Result<()> {
        if self.target.is_read_by(&rows.plan)? {
            self.transaction.read_whole_table();
        }
        Ok(())
    }

    /// The found rows themselves, under the target's names.
    pub fn rows_of(&self, found: &Found) -> Result<Relation> {
        self.target.masked(found, RowMask::Only)
    }

    /// Takes the `found` rows out of the table, and puts `new` ones in. Those end in the columns of
    /// [`Target::identity_of_update`]. Their plan may have the `address` of the row that each replaces.
    pub async fn replace(
        &mut self,
        found: Found,
        mut new: Option<Relation>,
        address: Option<[Column; 2]>,
    ) -> Result<()> {
        self.tally.removed_rows += found.rows();
        let (mut parts, mut is_spread) = (Vec::new(), false);
        if self.uses_vectors() {
            self.mark(found).await?;
        } else if found.rows() > 0 {
            for (file, rows) in &found.0 {
                let live = self.stored_rows(file).await?.saturating_sub(deleted(file));
                self.tally.copied_rows += live.saturating_sub(rows.len());
            }
            self.remove_whole(found.0.iter().map(|(file, _)| file.clone()).collect())?;
            let sizes = found.0.iter().map(|(file, _)| file.size.unsigned_abs());
            is_spread = self.resolver.executor().spreads_write(sizes.fold(0, u64::saturating_add));
            let rest = match is_spread {
                true => found,
                false => self.patch_large_files(found, &mut new, address).await?,
            };
            if rest.rows() > 0 {
                let kept = self.target.masked(&rest, RowMask::Except)?;
                parts.push(row_ids::append(kept, self.target.row_columns()));
            }
        }
        let table = Arc::clone(self.transaction.definition()?);
        let parts = parts.into_iter().chain(new).map(|rows| {
            let ids = row_ids::of(&table, &rows);
            Ok(row_ids::append(in_table_form(self.resolver, &table, rows)?, ids))
        });
        let parts: Vec<_> = parts.collect::<Result<_>>()?;
        // New rows that must stay in the server should not keep the copying there too.
        let writes =
            if is_spread { parts } else { union(self.resolver, parts)?.into_iter().collect() };
        for rows in writes {
            let files = write_rows(self.resolver, self.transaction, rows, self.options).await?;
            self.add(files);
        }
        Ok(())
    }

    fn add(&mut self, files: Vec<Add>) {
        self.tally.added_files += files.len() as u64;
        self.tally.added_bytes += bytes(&files);
        self.transaction.add_new_files(files);
    }

    fn uses_vectors(&self) -> bool {
        let snapshot = &self.target.snapshot;
        snapshot.properties().deletion_vectors() && snapshot.protocol().supports("deletionVectors")
    }

    async fn mark(&mut self, found: Found) -> Result<()> {
        let store = self.target.snapshot.store();
        let (mut emptied, mut marked, mut vectors) = (Vec::new(), Vec::new(), Vec::new());
        for (file, rows) in found.0 {
            let mut rows = Arc::unwrap_or_clone(rows);
            if let Some(vector) = &file.deletion_vector {
                rows |= deletion_vector::read(store, vector).await?;
            }
            let stored = self.stored_rows(&file).await?;
            if rows.len() == stored {
                emptied.push(file);
            } else {
                marked.push((file, stored));
                vectors.push(rows);
            }
        }
        self.remove_whole(emptied)?;
        let vectors = deletion_vector::write(store, vectors).await?;
        if let Some(vector) = vectors.first()
            && let Some(path) = deletion_vector::file_path(store, vector)?
        {
            self.transaction.own_file(&store.locate(&path).to_uri());
        }
        for ((file, stored), vector) in marked.into_iter().zip(vectors) {
            self.tally.added_vectors += 1;
            self.tally.removed_vectors += u64::from(file.deletion_vector.is_some());
            self.tally.updated_vectors += u64::from(file.deletion_vector.is_some());
            self.transaction.remove_files([file.clone()], true)?;
            self.transaction.push(Action::Add(deletion_vector::attach(file, vector, stored)))?;
        }
        Ok(())
    }

    fn remove_whole(&mut self, files: Vec<Add>) -> Result<()> {
        self.tally.removed_files += files.len() as u64;
        self.tally.removed_bytes += bytes(&files);
        self.tally.removed_vectors +=
            files.iter().filter(|file| file.deletion_vector.is_some()).count() as u64;
        self.transaction.remove_files(files, true)
    }

    /// Deleted rows included.
    async fn stored_rows(&self, file: &Add) -> Result<u64> {
        if let Some(rows) = file.num_records() {
            return Ok(rows);
        }
        let spec = self.target.spec();
        Ok(read_footer(&spec.store, &spec.file(file, self.target.zone)?).await?.rows())
    }
}

/// Commits a statement's changes, if it made any.
pub(crate) async fn finish(
    resolver: &mut Resolver,
    transaction: Transaction,
    operation: Operation,
) -> Result<()> {
    if !transaction.is_empty() {
        super::commit(resolver, transaction, operation).await?;
    }
    Ok(())
}

/// The rows of relations that have the same columns, one after another.
fn union(resolver: &mut Resolver, parts: Vec<Relation>) -> Result<Option<Relation>> {
    let mut parts = parts.into_iter();
    let Some(first) = parts.next() else { return Ok(None) };
    let schema = first.schema().as_nullable();
    let mut plan = LogicalPlanBuilder::from(first.into_plan()?);
    for part in parts {
        plan = plan.union(part.into_plan()?)?;
    }
    let plan = plan
        .alias(datafusion::common::TableReference::bare(resolver.fresh("rows").name))?
        .build()?;
    if plan.schema().fields().len() != schema.len() {
        return Err(Error::internal("The parts of a write differ in their columns."));
    }
    let columns = plan.schema().columns().into_iter().zip(schema.iter().cloned());
    let columns = columns.map(|(source, field)| Column::new(source, field)).collect();
    Ok(Some(Relation::new(plan, columns)))
}

fn deleted(file: &Add) -> u64 {
    file.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality.unsigned_abs())
}

fn bytes(files: &[Add]) -> u64 {
    files.iter().map(|file| file.size.unsigned_abs()).fold(0, u64::saturating_add)
}
