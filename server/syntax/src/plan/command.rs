//! Commands: statements that change something or describe the catalog.

mod cache;
mod catalog;
mod grants;

pub use cache::*;
pub use catalog::*;
use deltawire_types::StructType;
pub use grants::*;

use super::{
    Analysis, Assignment, CloneTable, CreateMode, CreateTable, ExplainMode, Expr, Insert, Merge,
    Name, PartitionSpec, Plan, Properties, Save, TableChange, TableRef, TimeTravel,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Explain {
        input: Plan,
        mode: ExplainMode,
    },
    /// `SET key = value`, `SET key` or `SET`.
    Set {
        key: Option<String>,
        value: Option<String>,
    },
    Reset {
        key: Option<String>,
    },
    /// `SET -v`.
    ShowSettings,
    ShowCatalogs {
        pattern: Option<String>,
    },
    ShowCurrentDatabase,

    CreateDatabase {
        name: Name,
        if_not_exists: bool,
        comment: Option<String>,
        location: Option<String>,
        properties: Properties,
    },
    DropDatabase {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    AlterDatabase {
        name: Name,
        change: DatabaseChange,
    },
    Use(Name),
    DescribeDatabase {
        name: Name,
        extended: bool,
    },
    ShowDatabases {
        catalog: Option<String>,
        pattern: Option<String>,
    },
    ShowTables {
        database: Option<Name>,
        pattern: Option<String>,
    },
    ShowTablesExtended {
        database: Option<Name>,
        pattern: String,
    },
    ShowViews {
        database: Option<Name>,
        pattern: Option<String>,
    },
    ShowColumns {
        table: Name,
    },
    ShowProperties {
        table: Name,
        key: Option<String>,
    },
    ShowCreateTable {
        table: Name,
    },
    /// With `as_folders`, a Delta table also answers in one column of `a=1/b=2`.
    ShowPartitions {
        table: Name,
        partition: PartitionSpec,
        as_folders: bool,
    },
    DescribeTable {
        table: Name,
        extended: bool,
        column: Option<Name>,
    },
    DescribeQuery(Plan),
    CreateView(CreateView),
    AlterView {
        name: Name,
        change: ViewChange,
    },
    DropView {
        name: Name,
        if_exists: bool,
    },
    /// `ALTER TABLE .. RENAME TO`, or the same for a view.
    Rename {
        from: Name,
        to: Name,
        is_view: bool,
    },
    /// Names a class of the JVM.
    CreateFunction {
        name: Name,
        class: String,
        mode: CreateMode,
    },
    /// Names a Python function for the rest of the session.
    RegisterFunction(std::sync::Arc<super::PythonFunction>),
    UnregisterFunction {
        name: String,
        if_exists: bool,
    },
    DropFunction {
        name: Name,
        if_exists: bool,
    },
    ShowFunctions {
        database: Option<Name>,
        pattern: Option<String>,
        built_in: bool,
        stored: bool,
    },
    DescribeFunction(Name),
    Catalog(CatalogCall),
    Cache(CacheCommand),
    Grants(GrantCommand),

    CreateTable(CreateTable),
    /// `creation` has no columns: they come from `source`, as does the format if it has none.
    CreateTableLike {
        creation: CreateTable,
        source: Name,
    },
    AlterPartitions {
        table: Name,
        change: PartitionChange,
    },
    AlterTable {
        table: TableRef,
        change: TableChange,
    },
    DropTable {
        name: Name,
        if_exists: bool,
    },
    Save(Save),
    Insert(Insert),
    Truncate {
        table: Name,
        partition: PartitionSpec,
    },
    /// `target` is one Delta table, under any aliases and tags.
    Delete {
        target: Plan,
        condition: Option<Expr>,
    },
    Update {
        target: Plan,
        assignments: Vec<Assignment>,
        condition: Option<Expr>,
    },
    Merge(Merge),
    Variable(super::VariableCommand),

    DescribeHistory {
        table: TableRef,
        limit: Option<usize>,
    },
    DescribeDetail {
        table: TableRef,
    },
    IsDeltaTable {
        path: String,
    },
    Restore {
        table: TableRef,
        to: TimeTravel,
    },
    Clone(CloneTable),
    /// `report_name` asks for the new table's identifier as the result, as Delta Connect does.
    ConvertToDelta {
        table: Name,
        partitions: Option<StructType>,
        statistics: bool,
        report_name: bool,
    },
    Optimize {
        table: TableRef,
        filters: Vec<Expr>,
        zorder_by: Vec<Name>,
        full: bool,
    },
    /// `REORG TABLE .. APPLY (PURGE)`.
    Purge {
        table: TableRef,
        filter: Option<Expr>,
    },
    /// `REORG TABLE .. APPLY (UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = ..))`.
    UpgradeUniform {
        table: TableRef,
        version: i64,
    },
    Vacuum {
        table: TableRef,
        retain_hours: Option<f64>,
        dry_run: bool,
        lite: bool,
    },
    Generate {
        table: TableRef,
        mode: String,
    },
    Analyze {
        table: Name,
        analysis: Analysis,
    },
}

impl Command {
    /// Whether running it can change stored data or the catalog, so that it must never run twice.
    pub fn writes(&self) -> bool {
        match self {
            Self::Vacuum { dry_run, .. } => !dry_run,
            Self::CreateView(view) => view.kind == ViewKind::Permanent,
            Self::Catalog(call) => matches!(call, CatalogCall::CreateTable(_)),
            Self::Grants(command) => !matches!(command, GrantCommand::Show { .. }),
            Self::CreateDatabase { .. }
            | Self::AlterDatabase { .. }
            | Self::AlterView { .. }
            | Self::DropView { .. }
            | Self::Rename { .. }
            | Self::CreateFunction { .. }
            | Self::DropFunction { .. }
            | Self::CreateTableLike { .. }
            | Self::AlterPartitions { .. }
            | Self::DropDatabase { .. }
            | Self::CreateTable(_)
            | Self::AlterTable { .. }
            | Self::DropTable { .. }
            | Self::Save(_)
            | Self::Insert(_)
            | Self::Truncate { .. }
            | Self::Delete { .. }
            | Self::Update { .. }
            | Self::Merge(_)
            | Self::Restore { .. }
            | Self::Clone(_)
            | Self::ConvertToDelta { .. }
            | Self::Optimize { .. }
            | Self::Purge { .. }
            | Self::UpgradeUniform { .. }
            | Self::Generate { .. }
            | Self::Analyze { .. } => true,
            Self::Explain { .. }
            | Self::Variable(_)
            | Self::RegisterFunction(_)
            | Self::UnregisterFunction { .. }
            | Self::Set { .. }
            | Self::Reset { .. }
            | Self::Use(_)
            | Self::DescribeDatabase { .. }
            | Self::ShowDatabases { .. }
            | Self::ShowTables { .. }
            | Self::ShowViews { .. }
            | Self::ShowColumns { .. }
            | Self::ShowProperties { .. }
            | Self::DescribeTable { .. }
            | Self::DescribeQuery(_)
            | Self::ShowSettings
            | Self::ShowCatalogs { .. }
            | Self::ShowCurrentDatabase
            | Self::ShowTablesExtended { .. }
            | Self::ShowCreateTable { .. }
            | Self::ShowPartitions { .. }
            | Self::ShowFunctions { .. }
            | Self::DescribeFunction(_)
            | Self::Cache(_)
            | Self::DescribeHistory { .. }
            | Self::DescribeDetail { .. }
            | Self::IsDeltaTable { .. } => false,
        }
    }
}
