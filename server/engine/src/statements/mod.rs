//! Commands, one file for each.

pub(crate) mod alter_table;
mod analyze;
mod cache;
mod catalog_call;
mod clone;
mod convert;
mod create_table;
mod database;
mod delete;
mod describe;
mod detail;
mod drop;
pub(crate) mod explain;
mod file_table;
mod function;
mod generate;
mod grants;
mod health;
mod history;
mod insert;
mod listing;
mod merge;
pub(crate) mod optimize;
mod partitions;
mod pattern;
mod rename;
mod restore;
mod save;
mod set;
mod show_create;
mod show_tables;
mod subject;
mod truncate;
mod update;
mod vacuum;
mod variable;
mod view;

use deltawire_syntax::plan::{CacheCommand, CatalogCall, Command};
use deltawire_types::{Result, StructType};
use futures::future::BoxFuture;

use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::write::change::as_delta_overflow;

/// Boxed, so that the statements are compiled once and not again for each caller.
pub(crate) fn run<'a>(
    resolver: &'a mut Resolver,
    command: &'a Command,
) -> BoxFuture<'a, Result<Rows>> {
    Box::pin(dispatch(resolver, command))
}

async fn dispatch(resolver: &mut Resolver, command: &Command) -> Result<Rows> {
    match command {
        Command::Explain { input, mode } => explain::run(resolver, input, *mode).await,
        Command::CreateView(creation) => view::create(resolver, creation).await,
        Command::AlterView { name, change } => view::alter(resolver, name, change).await,
        Command::Rename { from, to, is_view } => {
            rename::run(resolver.session(), from, to, *is_view).await
        }
        Command::Cache(command) => cache::run(resolver, command).await,
        Command::Grants(command) => grants::run(resolver, command).await,
        Command::CreateFunction { name, class, mode } => {
            function::create(resolver.session(), name, class, *mode).await
        }
        Command::RegisterFunction(python) => function::register(resolver.session(), python),
        Command::UnregisterFunction { name, if_exists } => {
            function::unregister(resolver.session(), name, *if_exists)
        }
        Command::DropFunction { name, if_exists } => {
            function::drop(resolver.session(), name, *if_exists).await
        }
        Command::ShowFunctions { database, pattern, built_in, stored } => {
            let (database, pattern) = (database.as_deref(), pattern.as_deref());
            function::show(resolver.session(), database, pattern, *built_in, *stored).await
        }
        Command::DescribeFunction(name) => function::describe(resolver.session(), name).await,
        Command::ShowSettings => set::show_known(resolver.session().settings()),
        Command::ShowCatalogs { pattern } => {
            database::show_catalogs(resolver.session(), pattern.as_deref())
        }
        Command::ShowCurrentDatabase => database::show_current(resolver.session()),
        Command::AlterDatabase { name, change } => {
            database::alter(resolver.session(), name, change).await
        }
        Command::Set { key, value } => {
            set::set(resolver.session().settings(), key.as_deref(), value.as_deref())
        }
        Command::Reset { key } => set::reset(resolver.session().settings(), key.as_deref()),
        Command::CreateDatabase { name, if_not_exists, comment, location, properties } => {
            let (comment, location) = (comment.as_deref(), location.as_deref());
            database::create(
                resolver.session(),
                name,
                *if_not_exists,
                comment,
                location,
                properties,
            )
            .await
        }
        Command::DescribeDatabase { name, extended } => {
            database::describe(resolver.session(), name, *extended).await
        }
        Command::ShowDatabases { catalog, pattern } => {
            database::show(resolver.session(), catalog.as_deref(), pattern.as_deref()).await
        }
        Command::Use(name) => database::make_current(resolver.session(), name).await,
        Command::ShowTables { database, pattern } => {
            show_tables::run(resolver.session(), database.as_deref(), pattern.as_deref(), false)
                .await
        }
        Command::ShowViews { database, pattern } => {
            show_tables::run(resolver.session(), database.as_deref(), pattern.as_deref(), true)
                .await
        }
        Command::ShowTablesExtended { database, pattern } => {
            show_tables::extended(resolver.session(), database.as_deref(), pattern).await
        }
        Command::ShowCreateTable { table } => show_create::run(resolver.session(), table).await,
        Command::ShowPartitions { table, partition, as_folders } => {
            partitions::show(resolver, table, partition, *as_folders).await
        }
        Command::AlterPartitions { table, change } => {
            partitions::alter(resolver, table, change).await
        }
        Command::ShowColumns { table } => describe::column_names(resolver.session(), table).await,
        Command::ShowProperties { table, key } => {
            describe::properties(resolver.session(), table, key.as_deref()).await
        }
        Command::DescribeTable { table, extended, column: None } => {
            describe::table(resolver.session(), table, *extended).await
        }
        Command::DescribeTable { table, extended, column: Some(column) } => {
            describe::column(resolver.session(), table, column, *extended).await
        }
        Command::DescribeQuery(plan) => describe::query(resolver, plan),
        Command::DropDatabase { name, if_exists, cascade } => {
            drop::database(resolver.session(), name, *if_exists, *cascade).await
        }
        Command::DropTable { name, if_exists } => {
            drop::table(resolver.session(), name, *if_exists).await
        }
        Command::DropView { name, if_exists } => {
            drop::view(resolver.session(), name, *if_exists).await
        }
        Command::Catalog(call) => catalog_call::run(resolver, call).await,
        Command::AlterTable { table, change } => alter_table::run(resolver, table, change).await,
        Command::Analyze { table, analysis } => analyze::run(resolver, table, analysis).await,
        Command::Generate { table, mode } => generate::run(resolver, table, mode).await,
        Command::ConvertToDelta { table, partitions, statistics, report_name } => {
            convert::run(resolver, table, partitions.as_ref(), *statistics).await?;
            convert::result(table, *report_name)
        }
        Command::Save(command) => save::run(resolver, command).await,
        Command::Insert(command) => insert::run(resolver, command).await,
        Command::Truncate { table, partition } => truncate::run(resolver, table, partition).await,
        Command::CreateTableLike { creation, source } => {
            create_table::like(resolver, creation, source).await
        }
        Command::CreateTable(command) => create_table::run(resolver, command).await,
        Command::Delete { target, condition } => {
            delete::run(resolver, target, condition.as_ref()).await
        }
        Command::Update { target, assignments, condition } => {
            update::run(resolver, target, assignments, condition.as_ref())
                .await
                .map_err(as_delta_overflow)
        }
        Command::Merge(command) => merge::run(resolver, command).await.map_err(as_delta_overflow),
        Command::DescribeHistory { table, limit } => history::run(resolver, table, *limit).await,
        Command::DescribeDetail { table } => detail::run(resolver, table).await,
        Command::Restore { table, to } => restore::run(resolver, table, to).await,
        Command::Clone(command) => clone::run(resolver, command).await,
        Command::Vacuum { table, retain_hours, dry_run, lite } => {
            vacuum::run(resolver, table, *retain_hours, *dry_run, *lite).await
        }
        Command::Optimize { table, filters, zorder_by, full } => {
            optimize::optimize(resolver, table, filters, zorder_by, *full).await
        }
        Command::UpgradeUniform { table, version } => {
            optimize::upgrade_uniform(resolver, table, *version).await
        }
        Command::Purge { table, filter } => optimize::purge(resolver, table, filter.as_ref()).await,
        Command::Variable(command) => variable::run(resolver, command).await,
        Command::IsDeltaTable { path } => detail::is_delta_table(resolver, path).await,
    }
}

/// The columns of a command's result, found without any effect.
pub(crate) async fn schema(resolver: &mut Resolver, command: &Command) -> Result<StructType> {
    if let Command::Set { .. } = command {
        return Ok(set::set(resolver.session().settings(), None, None)?.schema);
    }
    if let Command::Delete { .. } | Command::Update { .. } = command {
        return Ok(delete::affected(0)?.schema);
    }
    if let Command::Merge(_) = command {
        return Ok(merge::result([0; 3])?.schema);
    }
    if let Command::ConvertToDelta { table, report_name, .. } = command {
        return Ok(convert::result(table, *report_name)?.schema);
    }
    if let Command::Catalog(CatalogCall::CreateTable(creation)) = command {
        return catalog_call::created_schema(resolver, creation);
    }
    if only_reads(command) {
        return Ok(run(resolver, command).await?.schema);
    }
    let columns = match command {
        Command::Clone(_) => clone::COLUMNS,
        Command::Optimize { .. } | Command::Purge { .. } | Command::UpgradeUniform { .. } => {
            optimize::COLUMNS
        }
        Command::Restore { .. } => restore::COLUMNS,
        Command::Vacuum { .. } => vacuum::COLUMNS,
        _ => return Ok(StructType::default()),
    };
    Ok(Rows::from_json(columns, &[(); 0])?.schema)
}

/// Whether a command changes nothing, not even the session, so that it may run while a query is resolved.
pub(crate) fn only_reads(command: &Command) -> bool {
    if let Command::Cache(command) = command {
        return matches!(command, CacheCommand::IsCached(_));
    }
    !command.writes()
        && !matches!(
            command,
            Command::Set { value: Some(_), .. }
                | Command::Reset { .. }
                | Command::Use(_)
                | Command::Variable(_)
                | Command::RegisterFunction(_)
                | Command::UnregisterFunction { .. }
                | Command::CreateView(_)
                | Command::Catalog(
                    CatalogCall::SetCurrentDatabase(_) | CatalogCall::DropTemporaryView { .. }
                )
        )
}

/// The command's kind, such as `CreateTable`.
pub(crate) fn name(command: &Command) -> String {
    /// Takes the first word of what is written, and stops the rest from being formatted.
    struct FirstWord(String);
    impl std::fmt::Write for FirstWord {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            Err(std::fmt::Error)
        }
    }
    let mut word = FirstWord(String::new());
    let _ = std::fmt::write(&mut word, format_args!("{command:?}"));
    word.0
}
