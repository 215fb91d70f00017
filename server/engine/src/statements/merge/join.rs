//! Joins source and target, and decides for each row which clause acts and what it writes.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int32Type;
use datafusion::logical_expr::{Case, Expr, lit};
use deltawire_delta::actions::Add;
use deltawire_functions::{self as functions, Context, Typed};
use deltawire_syntax::plan::JoinKind;
use deltawire_types::{DataType, Error, ErrorKind, Result, ScalarValue, StructField};

use super::clauses::{Clause, When};
use crate::column_values::generate;
use crate::resolve::{Column, Relation};
use crate::write::change::{Change, Found, Marks, Spool};

/// The file, the row index and the number of the clause come before the table's columns.
const LEADING_COLUMNS: usize = 3;

pub(super) struct Outcome {
    spool: Spool,
    /// How many rows each clause acted on.
    pub counts: Vec<u64>,
    pub updated: Found,
    pub deleted: Found,
    /// Updated or deleted.
    pub removed: Found,
}

pub(super) struct Join<'a> {
    pub clauses: &'a [Clause],
    pub files: &'a [Add],
    pub source: Relation,
    /// A column of the source that is NULL only where the join found no source row.
    pub present: Column,
    pub condition: Expr,
}

impl Join<'_> {
    pub async fn run(self, change: &mut Change<'_>) -> Result<Outcome> {
        let (clauses, files) = (self.clauses, self.files);
        let unmatched = clauses.iter().filter(|clause| clause.when == When::NotMatchedBySource);
        let conditions: Vec<_> = unmatched.map(|it| Some(it.condition.clone()?.expr)).collect();
        change.reads_only(&conditions, Some((&self.source, &self.condition)))?;
        let rows = self.plan(change)?;
        change.depend_on(&rows)?;
        let mut matched = clauses.iter().filter(|clause| clause.when == When::Matched);
        let only_deletes = matched.all(|clause| clause.row.is_none() && clause.condition.is_none());
        let mut counts = vec![0; clauses.len()];
        let [mut seen, mut updated, mut deleted] = <[Marks; 3]>::default();
        let inspect = |batch: &RecordBatch| {
            let numbers = batch.column(LEADING_COLUMNS - 1).as_primitive::<Int32Type>();
            let mut numbers: Vec<_> = numbers.iter().map(|it| usize::try_from(it?).ok()).collect();
            seen.visit(batch, |at, seen, index| match seen.insert(index) {
                true => Ok(()),
                false if only_deletes => {
                    numbers[at] = None;
                    Ok(())
                }
                false => Err(several_matches()),
            })?;
            for (marks, writes) in [(&mut updated, true), (&mut deleted, false)] {
                marks.visit(batch, |at, rows, index| {
                    if numbers[at].is_some_and(|number| clauses[number].row.is_some() == writes) {
                        rows.insert(index);
                    }
                    Ok(())
                })?;
            }
            numbers.into_iter().flatten().for_each(|number| counts[number] += 1);
            Ok(())
        };
        let spool = Spool::fill(change.resolver, rows, inspect).await?;
        change.tally.end_search();
        let removed = updated.union(&deleted).in_files(files);
        Ok(Outcome {
            spool,
            counts,
            removed,
            updated: updated.in_files(files),
            deleted: deleted.in_files(files),
        })
    }

    /// Every matched pair, and each unmatched row on which a clause acts.
    fn plan(self, change: &mut Change) -> Result<Relation> {
        let Self { clauses, files, source, present, condition } = self;
        let has = |when| clauses.iter().any(|clause| clause.when == when);
        let (target, [file, index]) = change.target.addressed(files)?;
        let only_inserts = !has(When::Matched) && !has(When::NotMatchedBySource);
        // The source comes first, as the side to hash unless statistics say otherwise.
        let kind = match (has(When::NotMatched), has(When::NotMatchedBySource)) {
            _ if only_inserts => JoinKind::Anti,
            (false, false) => JoinKind::Inner,
            (true, false) => JoinKind::Left,
            (false, true) => JoinKind::Right,
            (true, true) => JoinKind::Full,
        };
        let resolver = &mut *change.resolver;
        let plan = resolver.join_relations(source, target, kind, vec![condition])?.plan;
        let address = |column: &Column| {
            if only_inserts { Typed::null(column.data_type()) } else { Ok(column.typed()) }
        };
        let (file, index) = (address(&file)?, address(&index)?);

        let test = |expr| Typed::new(expr, DataType::Boolean, false);
        let first_of = |when| {
            let numbered = clauses.iter().zip(0..).filter(|(clause, _)| clause.when == when);
            let branches = numbered.map(|(clause, number): (_, i32)| {
                (
                    clause.condition.clone().unwrap_or_else(|| test(lit(true))),
                    Typed::literal(number),
                )
            });
            choose(resolver.context(), branches.collect(), &DataType::Integer)
        };
        let is_matched = index.expr.clone().is_not_null().and(present.expr().is_not_null());
        let groups = vec![
            (test(index.expr.clone().is_null()), first_of(When::NotMatched)?),
            (test(present.expr().is_null()), first_of(When::NotMatchedBySource)?),
            (test(lit(true)), first_of(When::Matched)?),
        ];
        let number = choose(resolver.context(), groups, &DataType::Integer)?;
        let (plan, mut number) = resolver.extend(plan, vec![("clause".into(), number)])?;
        let number = number.remove(0);
        // Matches on which no clause acts stay, as they still count when a row has several.
        let acts = number.expr().is_not_null();
        let plan =
            resolver.filter(plan, if has(When::Matched) { acts.or(is_matched) } else { acts })?;

        let mut columns =
            vec![("file".into(), file), ("index".into(), index), ("clause".into(), number.typed())];
        for (at, field) in change.transaction.definition()?.schema().iter().enumerate() {
            let branches = clauses.iter().zip(0..).filter_map(|(clause, own): (_, i32)| {
                Some((test(number.expr().eq(lit(own))), clause.row.as_ref()?.get(at)?.clone()))
            });
            let value =
                choose(resolver.context(), branches.collect(), &field.data_type.as_nullable())?;
            columns.push((field.name.clone(), value));
        }
        if !only_inserts {
            columns.extend(change.target.identity_of_update()?);
        }
        let (plan, columns) = resolver.extend(plan, columns)?;
        with_generated(change, clauses, Relation::new(plan, columns))
    }
}

/// Computes or checks the generated columns of each row, as its clause omits or sets them.
fn with_generated(change: &mut Change, clauses: &[Clause], rows: Relation) -> Result<Relation> {
    let Relation { plan, names } = rows;
    let Some((leading @ [.., number], columns)) = names.columns.split_at_checked(LEADING_COLUMNS)
    else {
        return Err(Error::internal("The rows of a merge do not say which clause acts."));
    };
    let table = change.transaction.definition()?.schema();
    let omitted = |field: &StructField| {
        let at = table.find(&field.name).map(|(at, _)| at);
        let writing = clauses.iter().zip(0_i32..).filter(|(clause, _)| clause.row.is_some());
        let branches = writing.map(|(clause, own)| {
            let is_set = at.and_then(|at| clause.sets.get(at)) == Some(&true);
            (Box::new(number.expr().eq(lit(own))), Box::new(lit(!is_set)))
        });
        let test = match branches.collect::<Vec<_>>() {
            none if none.is_empty() => lit(ScalarValue::Boolean(None)),
            branches => Expr::Case(Case::new(None, branches, None)),
        };
        Typed::new(test, DataType::Boolean, true)
    };
    let rows = generate(change.resolver, table, Relation::new(plan, columns.to_vec()), &omitted)?;
    Ok(Relation::new(rows.plan, [leading, &rows.names.columns].concat()))
}

impl Outcome {
    /// The file and the index of the target's row, in the plan of [`Self::written`].
    pub fn address(&self) -> Option<[Column; 2]> {
        self.spool.rows.columns().first_chunk().cloned()
    }

    /// The rows that the `wanted` clauses write, if there are any.
    pub fn written(
        &self,
        change: &mut Change,
        clauses: &[Clause],
        wanted: impl Fn(When) -> bool,
    ) -> Result<Option<Relation>> {
        let acted = clauses.iter().zip(&self.counts).zip(0_i32..);
        let acted =
            acted.filter(|((it, rows), _)| it.row.is_some() && **rows > 0 && wanted(it.when));
        let numbers: Vec<_> = acted.map(|(_, number)| lit(number)).collect();
        let Relation { plan, names } = &self.spool.rows;
        let Some(([.., number], columns)) =
            names.columns.split_at_checked(LEADING_COLUMNS).filter(|_| !numbers.is_empty())
        else {
            return Ok(None);
        };
        let plan = change.resolver.filter(plan.clone(), number.expr().in_list(numbers, false))?;
        Ok(Some(Relation::new(plan, columns.to_vec())))
    }
}

/// The value of the first branch whose condition is true, or else NULL.
fn choose(context: &Context, branches: Vec<(Typed, Typed)>, data_type: &DataType) -> Result<Typed> {
    if branches.is_empty() {
        return Typed::null(data_type);
    }
    functions::call(context, "when", branches.into_iter().flat_map(<[Typed; 2]>::from).collect())
}

fn several_matches() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
        "21506",
        "Several rows of the source match one row of the target, so the result would be ambiguous. \
         Leave one source row for each key.",
    )
}
