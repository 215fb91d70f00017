//! A table's metadata action, parsed: its schema, partitioning and properties.

use std::collections::HashSet;

use deltawire_types::{
    DataType, Error, ErrorKind, Result, StructField, StructType, quote_if_needed, same_name,
};
use itertools::Itertools;

use crate::actions::Metadata;
use crate::column_mapping::assign_ids;
use crate::properties::{MAX_COLUMN_ID, STATS_COLUMNS};
use crate::schema::{self, ENABLE_TYPE_WIDENING, all_fields};
use crate::uniform::{compat, nested_ids};
use crate::{ColumnMapping, Properties, field_id, physical_name};

#[derive(Debug, PartialEq)]
pub struct Definition {
    metadata: Metadata,
    schema: StructType,
    /// Spelt as in the schema.
    partition_columns: Vec<String>,
    column_mapping: ColumnMapping,
}

impl Definition {
    pub fn new(metadata: Metadata) -> Result<Self> {
        let schema = schema::parse(&metadata.schema_string)?;
        let partition_column = |name: &String| match schema.find(name) {
            Some((_, field)) => Ok(field.name.clone()),
            None => {
                let message = format!("The partition column `{name}` is not in the schema.");
                Err(Error::analysis("DELTA_PARTITION_COLUMN_NOT_FOUND", "42703", message)
                    .with("columnName", name))
            }
        };
        let partition_columns =
            metadata.partition_columns.iter().map(partition_column).collect::<Result<_>>()?;
        let column_mapping = Properties::new(&metadata.configuration).column_mapping()?;
        Ok(Self { metadata, schema, partition_columns, column_mapping })
    }

    /// Checks metadata that is to be committed, and completes its column mapping. `kept` is the
    /// definition under which the files that stay in the table were written.
    pub(crate) fn for_commit(mut metadata: Metadata, kept: Option<&Self>) -> Result<Self> {
        compat::complete(&mut metadata.configuration, kept)?;
        let mut new = Self::new(metadata)?;
        new.metadata.partition_columns.clone_from(&new.partition_columns);
        schema::check(&new.schema, &new.partition_columns, new.column_mapping)?;
        let listed = new.properties().get(STATS_COLUMNS);
        match kept.filter(|kept| kept.properties().get(STATS_COLUMNS) == listed) {
            Some(kept) => new.follow_stats_columns(kept),
            None => new.check_stats_columns()?,
        }
        new.check_change_feed_names(kept)?;
        if let Some(kept) = kept {
            check_mapping_change(kept.column_mapping, new.column_mapping)?;
        }
        if new.column_mapping != ColumnMapping::None {
            let unmapped = kept.filter(|kept| kept.column_mapping == ColumnMapping::None);
            let highest = new.properties().max_column_id().max(nested_ids::highest(&new.schema));
            let (mut schema, mut highest) =
                assign_ids(&new.schema, highest, unmapped.map(Self::schema));
            if new.iceberg_compat().is_some() {
                (schema, highest) = nested_ids::assign(&schema, highest);
            }
            new.metadata.schema_string = schema.to_json().to_string();
            new.metadata.configuration.insert(MAX_COLUMN_ID.into(), highest.to_string());
            new.schema = schema;
        }
        if let Some(kept) = kept.filter(|kept| kept.properties().flag(ENABLE_TYPE_WIDENING)) {
            let schema = schema::record_type_changes(&kept.schema, &new.schema, new.column_mapping);
            if schema != new.schema {
                new.metadata.schema_string = schema.to_json().to_string();
                new.schema = schema;
            }
        }
        Ok(new)
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The schema as stored, with the field metadata that Delta keeps for itself.
    pub fn schema(&self) -> &StructType {
        &self.schema
    }

    /// The schema as users see it.
    pub fn logical_schema(&self) -> StructType {
        schema::without_internal_metadata(&self.schema)
    }

    /// Logical names.
    pub fn partition_columns(&self) -> &[String] {
        &self.partition_columns
    }

    pub fn partition_fields(&self) -> impl Iterator<Item = &StructField> {
        self.partition_columns.iter().filter_map(|name| Some(self.schema.find(name)?.1))
    }

    pub fn column_mapping(&self) -> ColumnMapping {
        self.column_mapping
    }

    pub fn properties(&self) -> Properties<'_> {
        Properties::new(&self.metadata.configuration)
    }

    /// The logical paths of the leaves that new files carry statistics for.
    pub fn stats_columns(&self) -> Vec<Vec<String>> {
        let mut leaves = Vec::new();
        let stored = self.schema.iter().filter(|it| !self.partition_columns.contains(&it.name));
        stored.for_each(|field| collect_leaves(field, &[], &mut leaves));
        match self.properties().stats_columns() {
            Some(named) => leaves.retain(|leaf| named.iter().any(|name| is_under(leaf, name))),
            None => leaves.truncate(self.properties().indexed_columns()),
        }
        leaves
    }

    /// The logical names along a path of physical ones.
    pub fn logical_path(&self, physical: &[String]) -> Option<Vec<&str>> {
        let mut fields = Some(&self.schema);
        let step = |name: &String| {
            let field = fields?.iter().find(|it| physical_name(it, self.column_mapping) == name)?;
            fields = match &field.data_type {
                DataType::Struct(members) => Some(members),
                _ => None,
            };
            Some(field.name.as_str())
        };
        physical.iter().map(step).collect()
    }

    /// Whether a field at any depth has one of these keys in its metadata.
    pub fn has_field_metadata(&self, keys: &[&str]) -> bool {
        let marked = |field: &StructField| keys.iter().any(|key| field.metadata.contains_key(*key));
        all_fields(&self.schema).into_iter().any(|(_, field)| marked(field))
    }

    pub(crate) fn has_type(&self, wanted: &DataType) -> bool {
        self.schema.iter().any(|field| field.data_type.contains(&|found| found == wanted))
    }

    fn check_change_feed_names(&self, kept: Option<&Self>) -> Result<()> {
        let reserved = ["_change_type", "_commit_version", "_commit_timestamp"];
        let taken = reserved.into_iter().find(|name| self.schema.find(name).is_some());
        let Some(name) = taken.filter(|_| self.properties().change_data_feed()) else {
            return Ok(());
        };
        let (condition, state) = if kept.is_some_and(|kept| kept.properties().change_data_feed()) {
            ("RESERVED_CDC_COLUMNS_ON_WRITE", "42939")
        } else {
            ("DELTA_TABLE_ALREADY_CONTAINS_CDC_COLUMNS", "42711")
        };
        let message = format!("The change data feed needs the column name `{name}` for itself.");
        Err(Error::new(ErrorKind::IllegalState, condition, state, message).with("columnList", name))
    }

    /// Renames and drops in the list of statistics columns what was renamed and dropped since `kept`.
    fn follow_stats_columns(&mut self, kept: &Self) {
        let mapped = kept.column_mapping != ColumnMapping::None;
        let Some(listed) = self.properties().stats_columns().filter(|_| mapped) else { return };
        let (old, new) = (all_fields(&kept.schema), all_fields(&self.schema));
        let follow = |name: &Vec<String>| {
            let (path, field) = old.iter().find(|(path, _)| is_under(path, name))?;
            let (now, _) = new.iter().find(|(_, now)| field_id(now) == field_id(field))?;
            Some(if now == path { name.clone() } else { now.clone() })
        };
        let followed: Vec<_> = listed.iter().filter_map(follow).collect();
        if followed != listed {
            let spell = |path: &Vec<String>| path.iter().map(|it| quote_if_needed(it)).join(".");
            let text = followed.iter().map(spell).join(",");
            self.metadata.configuration.insert(STATS_COLUMNS.into(), text);
        }
    }

    fn check_stats_columns(&self) -> Result<()> {
        let fields = all_fields(&self.schema);
        let mut covered = HashSet::new();
        for name in self.properties().stats_columns().unwrap_or_default() {
            let column = name.join(".");
            let refuse = |condition, state, fault: &str| {
                let message = format!("{STATS_COLUMNS} names `{column}`, which {fault}.");
                Err(Error::new(ErrorKind::IllegalArgument, condition, state, message)
                    .with("column", &column))
            };
            if self.partition_columns.iter().any(|partition| same_name(partition, &column)) {
                let fault = "is a partition column";
                return refuse(
                    "DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_PARTITIONED_COLUMN",
                    "0AKDC",
                    fault,
                );
            }
            let mut named = fields.iter().filter(|(path, _)| is_under(path, &name)).peekable();
            let Some((_, field)) = named.peek() else {
                let message = format!("{STATS_COLUMNS} names `{column}`, which is not a column.");
                return Err(Error::analysis("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", "42703", message)
                    .with("columnName", column));
            };
            use DataType::{Array, Binary, Boolean, Map};
            if matches!(field.data_type, Array { .. } | Binary | Boolean | Map { .. }) {
                let fault = "is of a type without statistics";
                return refuse("DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_TYPE", "0AKDC", fault);
            }
            if !named.all(|(path, _)| covered.insert(path)) {
                return refuse(
                    "DELTA_DUPLICATE_DATA_SKIPPING_COLUMNS",
                    "42701",
                    "it has named before",
                );
            }
        }
        Ok(())
    }
}

fn check_mapping_change(old: ColumnMapping, new: ColumnMapping) -> Result<()> {
    if old == new || (old, new) == (ColumnMapping::None, ColumnMapping::Name) {
        return Ok(());
    }
    let [old, new] = [old, new].map(|mode| format!("{mode:?}").to_lowercase());
    let message = format!("The column mapping mode cannot change from '{old}' to '{new}'.");
    let kind = ErrorKind::Unsupported;
    Err(Error::new(kind, "DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE", "0AKDC", message)
        .with("oldMode", old)
        .with("newMode", new))
}

fn collect_leaves(field: &StructField, parent: &[String], leaves: &mut Vec<Vec<String>>) {
    let path = [parent, std::slice::from_ref(&field.name)].concat();
    match &field.data_type {
        DataType::Struct(members) => {
            members.iter().for_each(|member| collect_leaves(member, &path, leaves));
        }
        _ => leaves.push(path),
    }
}

fn is_under(path: &[String], ancestor: &[String]) -> bool {
    path.len() >= ancestor.len() && path.iter().zip(ancestor).all(|(a, b)| same_name(a, b))
}
