//! `INSERT INTO`, `INSERT OVERWRITE` and `insertInto`.

mod columns;

use std::sync::Arc;

use deltawire_delta::schema::Widening;
use deltawire_delta::{Definition, Transaction};
use deltawire_functions as functions;
use deltawire_storage::Location;
use deltawire_syntax::plan::{Expr, Insert, InsertColumns, InsertMode, SaveMode};
use deltawire_types::{Error, Literal, Options, Result, StructType, quote_path, same_name};
use itertools::Itertools;

use super::file_table;
use super::save::write_operation;
use crate::access::Need;
use crate::catalog::{FileTable, TableEntry, not_a_table};
use crate::column_values::{self, NewRows, is_supplied};
use crate::resolve::{Relation, Resolver};
use crate::rows::Rows;
use crate::tables::delta_path;
use crate::write::{self, Condition, Replaced, WriteOptions, evolution, missing_required_column};

/// A table that exists, opened for writing.
pub(super) enum Target {
    Delta(Transaction, Arc<Definition>),
    Files(TableEntry, FileTable),
}

/// The values that a `PARTITION` clause fixes, in their columns' types.
type Fixed = Vec<(String, Literal)>;

pub(super) async fn run(resolver: &mut Resolver, insert: &Insert) -> Result<Rows> {
    if let Some((_, view)) = resolver.session().temporary_view(&insert.table) {
        let name = quote_path(&insert.table);
        return Err(match view.built_on {
            // Spark writes through the view of a DataFrame that is a plain table.
            Some(_) => Error::unsupported(format_args!("inserting into the view {name}")),
            None => not_a_table(&insert.table, "INSERT"),
        });
    }
    let (location, entry) = match delta_path(&insert.table) {
        Some(path) => (Location::parse(path)?, None),
        None => {
            let entry = resolver.session().table_entry(&insert.table).await?;
            (entry.location.clone(), Some(entry))
        }
    };
    let (rows, defaulted) = column_values::inserted_rows(resolver, &insert.input)?;
    let target = Target::open(resolver, entry.as_ref(), &location).await?;
    let fixed = columns::fixed_values(resolver, &target, &insert.partition)?;

    let widening = target.widening(resolver, &insert.options)?;
    let rows = columns::place(
        resolver,
        target.schema(),
        rows,
        &defaulted,
        &insert.columns,
        &fixed,
        widening,
    )?;
    target.write(resolver, rows, &insert.mode, &fixed, &insert.options).await?;
    Ok(Rows::default())
}

impl Target {
    pub(super) async fn open(
        resolver: &Resolver,
        entry: Option<&TableEntry>,
        location: &Location,
    ) -> Result<Self> {
        if let Some(entry @ TableEntry { definition: Some(table), .. }) = entry {
            let schema = column_values::as_copied(&table.schema);
            return Ok(Self::Files(entry.clone(), FileTable { schema, ..table.clone() }));
        }
        let table = resolver.access().delta_table(location, Need::Modify)?;
        let transaction = write::begin(resolver, &table).await?;
        let Some(snapshot) = transaction.snapshot() else {
            let message = format!("There is no Delta table at {location}.");
            return Err(Error::analysis("PATH_NOT_FOUND", "42K03", message).with("path", location));
        };
        let definition = Arc::clone(snapshot.definition());
        Ok(Self::Delta(transaction, definition))
    }

    pub(super) fn partition_columns(&self) -> &[String] {
        match self {
            Self::Delta(_, table) => table.partition_columns(),
            Self::Files(_, table) => &table.partition_columns,
        }
    }

    pub(super) async fn append_by_name(
        self,
        resolver: &mut Resolver,
        rows: Relation,
        options: &Options,
    ) -> Result<()> {
        let is_given = |name: &str| rows.columns().iter().any(|it| same_name(it.name(), name));
        let mut required = self.schema().iter().filter(|it| !it.nullable && !is_supplied(it));
        if let Some(field) = required.find(|field| !is_given(&field.name)) {
            return Err(missing_required_column(&field.name));
        }
        let (by_name, widening) = (InsertColumns::ByName, self.widening(resolver, options)?);
        let rows =
            columns::place(resolver, self.schema(), rows, &[], &by_name, &Fixed::new(), widening)?;
        self.write(resolver, rows, &InsertMode::Append, &Fixed::new(), options).await
    }

    /// Without schema evolution, wider values are cast.
    fn widening(&self, resolver: &Resolver, options: &Options) -> Result<Widening> {
        let Self::Delta(_, table) = self else { return Ok(Widening::Never) };
        let options = WriteOptions::new(options, resolver.session().settings())?;
        Ok(if options.merge_schema {
            evolution::widening(table, &options)
        } else {
            Widening::Never
        })
    }

    fn schema(&self) -> &StructType {
        match self {
            Self::Delta(_, table) => table.schema(),
            Self::Files(_, table) => &table.schema,
        }
    }

    async fn write(
        self,
        resolver: &mut Resolver,
        new: NewRows,
        mode: &InsertMode,
        fixed: &Fixed,
        options: &Options,
    ) -> Result<()> {
        let save_mode =
            if *mode == InsertMode::Append { SaveMode::Append } else { SaveMode::Overwrite };
        // The columns that the table supplies are written too.
        let given = new.rows.schema();
        let supplied = self.schema().iter().filter(|field| given.find(&field.name).is_none());
        let written: StructType = given.iter().chain(supplied).cloned().collect();
        let mut transaction = match self {
            Self::Delta(transaction, _) => transaction,
            Self::Files(entry, table) => {
                if written.as_nullable().to_arrow() != table.schema.to_arrow() {
                    return Err(Error::unsupported("adding columns to a table of plain files"));
                }
                let fixed =
                    fixed.iter().map(|(name, it)| (name.clone(), it.value.clone())).collect();
                return file_table::insert(resolver, &entry, &table, mode, &fixed, new.rows).await;
            }
        };
        let options = WriteOptions::new(options, resolver.session().settings())?;
        let replaced = match mode {
            InsertMode::Append => Replaced::Nothing,
            InsertMode::OverwritePartitions => Replaced::WrittenPartitions,
            InsertMode::ReplaceWhere(always) if *always == Expr::literal(true) => {
                Replaced::Everything
            }
            InsertMode::ReplaceWhere(expr) => {
                Replaced::Where(Condition { expr: expr.clone(), text: None })
            }
            InsertMode::Overwrite => match fixed_partition(resolver, fixed) {
                Some(partition) if !options.dynamic_overwrite => Replaced::Where(partition),
                _ => Replaced::by_overwrite(&options),
            },
        };
        let mut operation = write_operation(save_mode, &[]);
        operation
            .parameters
            .extend(options.history_parameters(matches!(replaced, Replaced::Everything)));
        let partition_by = transaction.definition()?.partition_columns().to_vec();
        evolution::make_room(&mut transaction, &written, &partition_by, &replaced, &options)?;
        write::load(resolver, transaction, Some(new), replaced, operation, &options).await
    }
}

/// The condition that a `PARTITION` clause stands for, if it fixes any value.
fn fixed_partition(resolver: &Resolver, fixed: &Fixed) -> Option<Condition> {
    let show = |(name, value): &(String, Literal)| {
        let value = match value.value.try_as_str().flatten() {
            Some(text) => crate::ddl::string_literal(text),
            None => functions::literal_name(resolver.context(), value),
        };
        format!("({} <=> {value})", deltawire_types::quote_if_needed(name))
    };
    let tests = fixed.iter().map(|(name, value)| {
        let column = Expr::column(vec![name.clone()]);
        Expr::call("<=>", vec![column, Expr::literal(value.clone())])
    });
    let expr = tests.reduce(|left, right| Expr::call("and", vec![left, right]))?;
    Some(Condition { expr, text: Some(fixed.iter().map(show).join(" AND ")) })
}
