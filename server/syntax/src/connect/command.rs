//! Spark Connect's commands.

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::expression::ExprType;
use deltawire_proto::spark::connect::merge_action::ActionType;
use deltawire_proto::spark::connect::write_operation::save_table::TableSaveMethod;
use deltawire_proto::spark::connect::write_operation::{self, SaveType};
use deltawire_proto::spark::connect::write_operation_v2::Mode;
use deltawire_types::{Error, Options, Result};

use super::Lowering;
use super::errors::{enum_value, invalid_enum, invalid_plan, refuse, refuse_if, unknown_kind};
use crate::plan::{
    Assignment, Buckets, ClusterBy, Command, CreateMode, CreateTable, CreateView, Expr, Insert,
    InsertColumns, InsertMode, Merge, MergeAction, MergeClause, Name, Plan, Save, SaveMode,
    TableRef, ViewKind,
};
use crate::sql::{parse_column_path, parse_name};

impl Lowering<'_> {
    pub(super) fn command(self, command: &spark::Command) -> Result<Plan> {
        match command.command_type.as_ref().ok_or_else(|| unknown_kind("a command"))? {
            CommandType::SqlCommand(text) => return self.sql_command(text),
            CommandType::WriteOperation(write) => self.write(write),
            CommandType::WriteOperationV2(write) => self.write_to(write),
            CommandType::MergeIntoTableCommand(merge) => self.merge_into(merge),
            CommandType::CreateDataframeView(view) => self.create_view(view),
            CommandType::Extension(extension) => super::delta::command(extension),
            CommandType::RegisterFunction(function) => super::python::register(function),
            CommandType::RegisterTableFunction(function) => super::python::register_table(function),
            CommandType::RegisterDataSource(_) => refuse("user-defined data sources"),
            CommandType::WriteStreamOperationStart(_)
            | CommandType::StreamingQueryCommand(_)
            | CommandType::StreamingQueryManagerCommand(_)
            | CommandType::StreamingQueryListenerBusCommand(_) => {
                Err(invalid_plan("A command about streams is no part of a plan."))
            }
            CommandType::GetResourcesCommand(_) | CommandType::CreateResourceProfileCommand(_) => {
                refuse("resource profiles")
            }
            CommandType::CheckpointCommand(_)
            | CommandType::RemoveCachedRemoteRelationCommand(_) => {
                Err(invalid_plan("A checkpoint is no part of a plan."))
            }
            CommandType::ExecuteExternalCommand(_) => refuse("external commands"),
            CommandType::MlCommand(_) => refuse("Spark ML"),
            CommandType::PipelineCommand(_) => refuse("declarative pipelines"),
        }
        .map(Plan::from)
    }

    fn sql_command(self, command: &spark::SqlCommand) -> Result<Plan> {
        match &command.input {
            Some(relation) => self.root(relation),
            None => self.sql(&command.legacy_sql()),
        }
    }

    fn create_view(self, view: &spark::CreateDataFrameViewCommand) -> Result<Command> {
        let Ok([name]) = <[String; 1]>::try_from(parse_name(&view.name)?) else {
            let message = format!("A temporary view's name has one part, unlike {}.", view.name);
            return Err(Error::analysis("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS", "428EK", message)
                .with("actualName", &view.name));
        };
        let kind = if view.is_global { ViewKind::GlobalTemporary } else { ViewKind::Temporary };
        let mode = if view.replace { CreateMode::CreateOrReplace } else { CreateMode::Create };
        let query = *self.input(view.input.as_ref())?;
        Ok(Command::CreateView(CreateView::new(vec![name], kind, mode, query)))
    }

    fn write(self, write: &spark::WriteOperation) -> Result<Command> {
        let buckets = buckets(write)?;
        let input = *self.input(write.input.as_ref())?;
        let options = write_options(write.options.iter().collect(), write.with_schema_evolution);
        let mode = match enum_value("save mode", write.mode)? {
            write_operation::SaveMode::Append => SaveMode::Append,
            write_operation::SaveMode::Overwrite => SaveMode::Overwrite,
            write_operation::SaveMode::Ignore => SaveMode::Ignore,
            write_operation::SaveMode::ErrorIfExists | write_operation::SaveMode::Unspecified => {
                SaveMode::ErrorIfExists
            }
        };
        let target = match &write.save_type {
            None => None,
            Some(SaveType::Path(path)) => Some(TableRef::Path(path.clone())),
            Some(SaveType::Table(table)) => {
                let name = parse_name(&table.table_name)?;
                match enum_value("save method", table.save_method)? {
                    TableSaveMethod::SaveAsTable => Some(TableRef::Name(name)),
                    TableSaveMethod::InsertInto => {
                        return insert_into(write, name, input, mode, options);
                    }
                    TableSaveMethod::Unspecified => return Err(invalid_enum("save method", 0)),
                }
            }
        };
        let (format, partition_by) = (write.source.clone(), write.partitioning_columns.clone());
        let cluster_by = cluster_by(&write.clustering_columns)?;
        Ok(Command::Save(Save {
            input,
            target,
            format,
            mode,
            partition_by,
            cluster_by,
            buckets,
            options,
        }))
    }

    fn write_to(self, write: &spark::WriteOperationV2) -> Result<Command> {
        let mode = match enum_value("write mode", write.mode)? {
            Mode::Create => return self.create_as(write, CreateMode::Create),
            Mode::Replace => return self.create_as(write, CreateMode::Replace),
            Mode::CreateOrReplace => return self.create_as(write, CreateMode::CreateOrReplace),
            Mode::Append => InsertMode::Append,
            Mode::OverwritePartitions => InsertMode::OverwritePartitions,
            Mode::Overwrite => {
                InsertMode::ReplaceWhere(self.expression(write.overwrite_condition.as_ref())?)
            }
            Mode::Unspecified => return Err(invalid_enum("write mode", write.mode)),
        };
        Ok(Command::Insert(Insert {
            table: parse_name(&write.table_name)?,
            input: *self.input(write.input.as_ref())?,
            columns: InsertColumns::ByName,
            partition: Vec::new(),
            mode,
            options: write_options(write.options.iter().collect(), write.with_schema_evolution),
        }))
    }

    fn create_as(self, write: &spark::WriteOperationV2, mode: CreateMode) -> Result<Command> {
        let column_name = |key| match key {
            Expr::Column { mut name, .. } if name.len() == 1 => Ok(name.remove(0)),
            _ => refuse("partitioning by anything but top-level columns"),
        };
        let keys = self.expressions(&write.partitioning_columns)?;
        let mut properties = write.table_properties.clone();
        let mut options: Options = write.options.iter().collect();
        Ok(Command::CreateTable(CreateTable {
            table: TableRef::Name(parse_name(&write.table_name)?),
            mode,
            format: write.provider.clone(),
            columns: Vec::new(),
            partition_by: keys.into_iter().map(column_name).collect::<Result<_>>()?,
            cluster_by: cluster_by(&write.clustering_columns)?,
            buckets: None,
            collation: None,
            location: properties.remove("location").or(options.remove("path")),
            comment: properties.remove("comment"),
            properties: properties.into_iter().collect(),
            options,
            query: Some(*self.input(write.input.as_ref())?),
        }))
    }

    fn merge_into(self, merge: &spark::MergeIntoTableCommand) -> Result<Command> {
        let clauses = |actions: &[spark::Expression]| -> Result<Vec<MergeClause>> {
            actions.iter().map(|action| self.merge_clause(action)).collect()
        };
        let name = parse_name(&merge.target_table_name)?;
        checked_merge(Merge {
            target: Plan::Table {
                name,
                options: Options::default(),
                time_travel: None,
                origin: Default::default(),
            },
            source: *self.input(merge.source_table_plan.as_ref())?,
            condition: self.expression(merge.merge_condition.as_ref())?,
            matched: clauses(&merge.match_actions)?,
            not_matched: clauses(&merge.not_matched_actions)?,
            not_matched_by_source: clauses(&merge.not_matched_by_source_actions)?,
            evolve_schema: merge.with_schema_evolution,
        })
    }

    fn merge_clause(self, action: &spark::Expression) -> Result<MergeClause> {
        let Some(ExprType::MergeAction(clause)) = &action.expr_type else {
            return Err(invalid_plan("A clause of mergeInto is not a merge action."));
        };
        let assignments = || {
            let pairs = clause.assignments.iter();
            self.assignments(pairs.map(|pair| (pair.key.as_ref(), pair.value.as_ref())))
        };
        let action = match enum_value("merge action", clause.action_type)? {
            ActionType::Delete => MergeAction::Delete,
            ActionType::Insert => MergeAction::Insert(assignments()?),
            ActionType::InsertStar => MergeAction::InsertAll,
            ActionType::Update => MergeAction::Update(assignments()?),
            ActionType::UpdateStar => MergeAction::UpdateAll,
            ActionType::Invalid => return Err(invalid_enum("merge action", clause.action_type)),
        };
        Ok(MergeClause { condition: self.optional(clause.condition.as_deref())?, action })
    }

    pub(super) fn assignments<'e>(
        self,
        pairs: impl Iterator<Item = (Option<&'e spark::Expression>, Option<&'e spark::Expression>)>,
    ) -> Result<Vec<Assignment>> {
        let assignment = |(target, value)| {
            Ok(Assignment { target: self.expression(target)?, value: self.expression(value)? })
        };
        pairs.map(assignment).collect()
    }
}

/// Protobuf lets any action stand in any list, where SQL's grammar does not.
pub(super) fn checked_merge(merge: Merge) -> Result<Command> {
    let inserts = |clause: &MergeClause| {
        matches!(clause.action, MergeAction::Insert(_) | MergeAction::InsertAll)
    };
    if !merge.not_matched.iter().all(inserts)
        || merge.matched.iter().chain(&merge.not_matched_by_source).any(inserts)
    {
        return Err(invalid_plan("A merge inserts when not matched, and in no other clause."));
    }
    Ok(Command::Merge(merge))
}

pub(super) fn cluster_by(columns: &[String]) -> Result<Option<ClusterBy>> {
    let keys: Vec<_> = columns.iter().map(|key| parse_column_path(key)).collect::<Result<_>>()?;
    Ok((!keys.is_empty()).then_some(ClusterBy::Columns(keys)))
}

fn buckets(write: &spark::WriteOperation) -> Result<Option<Buckets>> {
    let sorted_by = write.sort_column_names.clone();
    let Some(by) = &write.bucket_by else {
        if sorted_by.is_empty() {
            return Ok(None);
        }
        let message = "sortBy orders the rows of each bucket, so it needs bucketBy.";
        return Err(Error::analysis("SORT_BY_WITHOUT_BUCKETING", "42601", message));
    };
    let saves_table = matches!(&write.save_type, Some(SaveType::Table(table))
        if table.save_method() == TableSaveMethod::SaveAsTable);
    if !saves_table {
        let message = "Buckets are a part of a table's definition, so bucketBy needs saveAsTable.";
        return Err(Error::analysis("UNSUPPORTED_FEATURE", "0A000", message));
    }
    Ok(Some(Buckets { count: by.num_buckets, columns: by.bucket_column_names.clone(), sorted_by }))
}

fn write_options(mut options: Options, evolve_schema: bool) -> Options {
    if evolve_schema {
        options.insert("mergeSchema", "true");
    }
    options
}

fn insert_into(
    write: &spark::WriteOperation,
    table: Name,
    input: Plan,
    mode: SaveMode,
    options: Options,
) -> Result<Command> {
    if !write.partitioning_columns.is_empty() {
        let message = "insertInto takes no partitionBy, as the table is already partitioned.";
        return Err(Error::analysis("PARTITION_BY_NOT_ALLOWED_WITH_INSERT_INTO", "42601", message));
    }
    refuse_if(!write.clustering_columns.is_empty(), "clusterBy together with insertInto")?;
    let mode = if mode == SaveMode::Overwrite { InsertMode::Overwrite } else { InsertMode::Append };
    let columns = InsertColumns::ByPosition;
    Ok(Command::Insert(Insert { table, input, columns, partition: Vec::new(), mode, options }))
}
