//! The catalog's tables and permanent views as relations.

use std::collections::HashMap;
use std::sync::Arc;

use deltawire_functions::{self as functions, Context};
use deltawire_syntax::plan::{SchemaMode, TimeTravel};
use deltawire_syntax::sql::parse_statement;
use deltawire_types::{DataType, Error, Options, Result, StructField, quote_name, same_name};
use itertools::Itertools;

use super::relation::{Column, Relation};
use super::{Parameters, Resolver, wait};
use crate::access::Need;
use crate::cache::{Key, Read};
use crate::catalog::{FileTable, Object, TableEntry, TableName, ViewEntry, table_not_found};
use crate::rows::Rows;
use crate::views::View;

const MAX_VIEW_DEPTH: usize = 100;

impl Resolver {
    /// `written` is the name as the query has it.
    pub(super) fn catalog_object(
        &mut self,
        written: &[String],
        options: &Options,
        time_travel: Option<&TimeTravel>,
    ) -> Result<Relation> {
        let name = TableName::resolve(written, &self.database())?;
        let is_plain = options.is_empty() && time_travel.is_none();
        let is_own = |key: &Key| is_plain && matches!(key, Key::Stored(own) if *own == name);
        let relation = self.cached_or(is_own, |resolver| {
            let lender = resolver.lending.lender.as_ref();
            let (object, lent) = wait(resolver.access.find_readable(&name, lender))?;
            resolver.lending.loans += usize::from(lent.is_some());
            let access = lent.unwrap_or_else(|| resolver.access.clone());
            let object = Arc::new(object.ok_or_else(|| table_not_found(written))?);
            resolver.note_read(|| Read::Stored(name.clone(), Arc::clone(&object)));
            resolver.with_access(access, |resolver| match &*object {
                Object::View(view) => {
                    super::named::refuse_versions(written, options, time_travel)?;
                    resolver.as_lent_by(&name, |resolver| resolver.permanent_view(view))
                }
                Object::Table(entry @ TableEntry { definition: Some(table), .. }) => {
                    resolver.file_table(entry, table, options, time_travel)
                }
                Object::Table(entry) => {
                    let table = resolver.access.delta_table(&entry.location, Need::Read)?;
                    resolver.delta(&table, &name.table, options, time_travel)
                }
            })
        });
        Ok(relation?.qualified(&name.parts()))
    }

    /// Resolves what is or shall be the query of the permanent view `name`.
    pub(crate) fn view_query(&mut self, name: &TableName, view: View) -> Result<Relation> {
        if let Some(first) = self.views_entered.iter().position(|entered| entered == name) {
            let path = self.views_entered.iter().skip(first).chain([name]).join(" -> ");
            let message = format!("The view {name} would be defined by itself: {path}.");
            return Err(Error::analysis("RECURSIVE_VIEW", "42K0H", message)
                .with("viewIdent", name)
                .with("newPath", path));
        }
        if self.views_entered.len() >= MAX_VIEW_DEPTH {
            let message = format!("The view {name} lies under more than {MAX_VIEW_DEPTH} views.");
            return Err(Error::analysis("VIEW_EXCEED_MAX_NESTED_DEPTH", "54K00", message)
                .with("viewName", name)
                .with("maxNestedDepth", MAX_VIEW_DEPTH));
        }
        self.views_entered.push(name.clone());
        let relation = self.inside_view(&Arc::new(view));
        self.views_entered.pop();
        relation
    }

    fn permanent_view(&mut self, entry: &ViewEntry) -> Result<Relation> {
        let view = View {
            plan: parse_statement(&entry.text)?,
            columns: Vec::new(),
            schema: entry.schema.clone(),
            database: entry.database.clone(),
            settings: entry.settings.clone(),
            parameters: Parameters::default(),
            built_on: Some(HashMap::new()),
        };
        let Relation { mut plan, names } = self.view_query(&entry.name, view)?;
        if entry.schema_mode == SchemaMode::Evolution {
            return Ok(Relation::new(plan, names.columns));
        }
        let context = Context { ansi: true, ..self.view_context(&entry.settings)? };
        let mut columns = Vec::new();
        for (position, declared) in entry.schema.iter().enumerate() {
            let mut column = query_column(entry, position, &names.columns)?.clone();
            let (from, to) = (column.data_type(), &declared.data_type);
            if entry.schema_mode != SchemaMode::TypeEvolution
                && from.as_nullable() != to.as_nullable()
            {
                if entry.schema_mode == SchemaMode::Binding && !widens(&context, from, to) {
                    let name = quote_name(&declared.name);
                    let message = format!("{name} of {} is {to}, but is now {from}.", entry.name);
                    return Err(Error::analysis("CANNOT_UP_CAST_DATATYPE", "42846", message));
                }
                let value = functions::cast(&context, column.typed(), &to.as_nullable())?;
                let cast;
                (plan, cast) = self.extend(plan, vec![(declared.name.clone(), value)])?;
                column = cast.into_iter().next().unwrap_or(column);
            }
            let (name, metadata) = (declared.name.clone(), declared.metadata.clone());
            column.field = Arc::new(StructField { name, metadata, ..(*column.field).clone() });
            columns.push(column);
        }
        Ok(Relation::new(plan, columns))
    }

    /// A folder that is missing holds no rows.
    fn file_table(
        &mut self,
        entry: &TableEntry,
        table: &FileTable,
        given: &Options,
        time_travel: Option<&TimeTravel>,
    ) -> Result<Relation> {
        super::named::refuse_versions(&entry.name.parts(), given, time_travel)?;
        let (store, root) = (self.access.store(&entry.location, Need::Read)?, &entry.location);
        self.note_folders([root.to_string().as_str()])?;
        let mut options: Options = table.options.iter().chain(given.iter()).collect();
        let folders: Vec<_> = match &table.partitions {
            Some(partitions) => {
                options.insert("basePath", root.to_string());
                partitions.iter().map(|partition| root.join(partition)).try_collect()?
            }
            None => vec![root.clone()],
        };
        let paths = wait(async {
            let mut paths = Vec::new();
            for folder in &folders {
                if crate::files::listing::exists(&store, folder.path()).await? {
                    paths.push(folder.to_string());
                }
            }
            Ok::<_, Error>(paths)
        })?;
        if paths.is_empty() {
            let relation = self.rows(Rows { schema: table.schema.clone(), batches: Vec::new() })?;
            self.note_source(&relation, || format!("nothing in {root}"));
            return Ok(relation);
        }
        self.files(&entry.provider, &paths, Some(&table.schema), &options, None)
    }
}

/// The column of the query that a view's column was made from. Among namesakes, order decides.
fn query_column<'a>(view: &ViewEntry, position: usize, now: &'a [Column]) -> Result<&'a Column> {
    let name = view.query_columns.get(position).map_or("", String::as_str);
    // The name made up for an expression may be spelt otherwise by a later release.
    if let Some(column) = now.get(position)
        && name.contains('(')
        && now.len() == view.query_columns.len()
        && !now.iter().any(|column| same_name(column.name(), name))
    {
        return Ok(column);
    }
    let then = view.query_columns.iter().positions(|other| same_name(other, name)).collect_vec();
    let now = now.iter().filter(|column| same_name(column.name(), name)).collect_vec();
    let found = then.iter().zip(&now).find(|(at, _)| **at == position && then.len() == now.len());
    found.map(|(_, column)| *column).ok_or_else(|| {
        let (view, name, then, now) = (&view.name, quote_name(name), then.len(), now.len());
        let message = format!(
            "The query of the view {view} had {then} column(s) named {name}, and now has {now}. \
             Use CREATE OR REPLACE VIEW."
        );
        Error::analysis("INCOMPATIBLE_VIEW_SCHEMA_CHANGE", "51024", message).with("viewName", view)
    })
}

fn widens(context: &Context, from: &DataType, to: &DataType) -> bool {
    if from.is_string() || to.is_string() {
        return to.is_string() && !from.is_nested();
    }
    functions::wider_type(context, from, to).is_some_and(|it| it.as_nullable() == to.as_nullable())
}
