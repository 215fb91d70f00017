//! Stored data as a relation: Delta tables, at any version, and plain files.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Column as PlanColumn, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use deltawire_delta::scan::{FileTable, Hidden};
use deltawire_delta::{AsOf, Snapshot, Table};
use deltawire_functions::{self as functions, Typed};
use deltawire_storage::Location;
use deltawire_syntax::plan::{Expr, TableRef, TimeTravel};
use deltawire_types::{
    DataType, Error, ErrorKind, Options, Result, ScalarValue, StructType, quote_path, same_name,
};

use super::relation::{Column, Relation};
use super::{Resolver, wait};
use crate::access::Need;
use crate::column_values::GeneratedPartitions;
use crate::files;

/// Formats whose files SQL can name as `` format.`path` ``.
const FORMATS: [&str; 6] = ["delta", "parquet", "csv", "json", "text", "binaryFile"];
/// Options that change what a Delta read gives, and that we don't honour.
const REFUSED_OPTIONS: [&str; 1] = ["ignoreMissingFiles"];

impl Resolver {
    pub(super) fn stored_table(
        &mut self,
        name: &[String],
        options: &Options,
        time_travel: Option<&TimeTravel>,
    ) -> Result<Relation> {
        self.session.settings().refuse_overrides(options)?;
        if let [format, path] = name
            && FORMATS.iter().any(|known| same_name(known, format))
            && path.contains('/')
        {
            return Ok(match same_name(format, "delta") {
                true => self.delta_path(path, options, time_travel)?,
                false => {
                    self.note_folders([path.as_str()])?;
                    self.files(format, std::slice::from_ref(path), None, options, time_travel)?
                }
            }
            .qualified(name));
        }
        self.catalog_object(name, options, time_travel)
    }

    pub(crate) fn format_or_default(&self, format: Option<&str>) -> String {
        let default = || self.session.settings().get("spark.sql.sources.default");
        format.map(str::to_owned).or_else(default).unwrap_or_default()
    }

    pub(super) fn source(
        &mut self,
        format: Option<&str>,
        paths: &[String],
        schema: Option<&StructType>,
        options: &Options,
    ) -> Result<Relation> {
        self.session.settings().refuse_overrides(options)?;
        let format = self.format_or_default(format);
        if !same_name(&format, "delta") {
            self.note_folders(paths.iter().map(String::as_str).chain(options.get("path")))?;
            return self.files(&format, paths, schema, options, None);
        }
        self.delta_path(only_delta_path(paths, schema, options)?, options, None)
    }

    pub(super) fn delta_handle(&mut self, table: &TableRef) -> Result<Relation> {
        let (relation, shown) = match table {
            TableRef::Path(path) => {
                (self.delta_path(path, &Options::default(), None), path.clone())
            }
            TableRef::Name(name) => {
                let is_delta = wait(self.session.delta_target(table, Need::Read));
                (
                    is_delta.and_then(|_| self.stored_table(name, &Options::default(), None)),
                    quote_path(name),
                )
            }
        };
        relation.map_err(|error| match error.condition() {
            "PATH_NOT_FOUND"
            | "DELTA_TABLE_NOT_FOUND"
            | "TABLE_OR_VIEW_NOT_FOUND"
            | "EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE" => crate::tables::not_delta(&shown),
            _ => error,
        })
    }

    /// Scans `provider`, whose fields are `schema`'s, in order, and any hidden ones after them.
    pub(crate) fn scan(
        &mut self,
        hint: &str,
        schema: &StructType,
        provider: Arc<dyn TableProvider>,
    ) -> Result<Relation> {
        schema.check_collations_known()?;
        let qualifier = TableReference::bare(self.fresh(hint).name);
        let fields = provider.schema();
        let columns = fields
            .fields()
            .iter()
            .zip(schema.iter())
            .map(|(stored, field)| {
                Column::new(PlanColumn::new(Some(qualifier.clone()), stored.name()), field.clone())
            })
            .collect();
        Ok(Relation::new(
            LogicalPlanBuilder::scan(qualifier, provider_as_source(provider), None)?.build()?,
            columns,
        ))
    }

    /// The latest version of `table`, if this request has read it.
    pub(crate) fn pinned(&self, table: &Table) -> Option<Arc<Snapshot>> {
        self.snapshots.get(&(table.location().to_string(), AsOf::Latest)).cloned()
    }

    /// The version of `table` that this request reads.
    pub(crate) fn snapshot(&mut self, table: &Table, as_of: AsOf) -> Result<Arc<Snapshot>> {
        let key = (table.location().to_string(), as_of);
        if let Some(pinned) = self.snapshots.get(&key).cloned() {
            self.note_snapshot(&pinned, as_of);
            return Ok(table.own(pinned));
        }
        let snapshot = match as_of {
            AsOf::Latest if !self.staleness_limit.is_zero() => {
                wait(table.recent(self.staleness_limit))?
            }
            _ => wait(table.snapshot(as_of))?,
        };
        if as_of == AsOf::Latest {
            self.access().catch_up_uniform(table, &snapshot);
        }
        self.snapshots.insert(key, Arc::clone(&snapshot));
        self.note_snapshot(&snapshot, as_of);
        Ok(snapshot)
    }

    pub(crate) fn as_of(&mut self, time_travel: &TimeTravel) -> Result<AsOf> {
        let timestamp = match time_travel {
            TimeTravel::Version(version) => return Ok(AsOf::Version(*version)),
            TimeTravel::Timestamp(timestamp) => timestamp,
        };
        if let Expr::Column { name, .. } = timestamp
            && self.constant(timestamp).is_err()
        {
            let message =
                format!("The time to travel to cannot be the column {}.", quote_path(name));
            return Err(Error::new(
                ErrorKind::Parse,
                "INVALID_TIME_TRAVEL_TIMESTAMP_EXPR.UNEVALUABLE",
                "42K0E",
                message,
            ));
        }
        let given = self.constant(timestamp)?.ok_or_else(|| {
            Error::analysis(
                "INVALID_TIME_TRAVEL_TIMESTAMP_EXPR.UNEVALUABLE",
                "42K0E",
                "The time to travel to must be a constant.",
            )
        })?;
        let shown = functions::literal_name(&self.context, &given);
        let is_time = matches!(
            given.data_type.without_collations(),
            DataType::String | DataType::Date | DataType::Timestamp | DataType::TimestampNtz
        );
        match is_time
            .then(|| {
                functions::try_cast(&self.context, Typed::literal(given), &DataType::Timestamp)?
                    .constant()
            })
            .transpose()?
            .flatten()
        {
            Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => Ok(AsOf::Timestamp(micros)),
            _ => Err(Error::analysis(
                "INVALID_TIME_TRAVEL_TIMESTAMP_EXPR.INPUT",
                "42K0E",
                format!("Cannot travel to {shown}, which is not a timestamp."),
            )),
        }
    }

    fn delta_path(
        &mut self,
        path: &str,
        options: &Options,
        time_travel: Option<&TimeTravel>,
    ) -> Result<Relation> {
        let open = |path| self.access.delta_table(&Location::parse(path)?, Need::Read);
        let mut table = open(path);
        let mut time_travel = time_travel.cloned();
        if let Some((base, suffix)) = version_suffix(path)
            && !table.as_ref().map_or(Ok(false), |table| wait(table.exists()))?
        {
            table = open(base);
            if time_travel.replace(suffix).is_some() {
                return Err(two_versions());
            }
        }
        let table = table?;
        let hint = table.location().path().filename().unwrap_or_default().to_owned();
        match self.delta(&table, &hint, options, time_travel.as_ref()) {
            Err(error) if error.condition() == "DELTA_MISSING_DELTA_TABLE" => {
                let location = table.location();
                Err(if wait(table.store().is_folder(table.store().root()))? {
                    Error::analysis(
                        "DELTA_TABLE_NOT_FOUND",
                        "42P01",
                        format!("{location} holds no Delta table."),
                    )
                    .with("tableName", location)
                } else {
                    crate::errors::path_not_found(location)
                })
            }
            relation => relation,
        }
    }

    pub(super) fn delta(
        &mut self,
        table: &Table,
        hint: &str,
        options: &Options,
        time_travel: Option<&TimeTravel>,
    ) -> Result<Relation> {
        for option in REFUSED_OPTIONS {
            if options.flag(option)? == Some(true) {
                return Err(Error::unsupported(format_args!(
                    "the option {option} on a Delta table"
                )));
            }
        }
        if super::change_feed::asks_for_changes(options)? {
            if time_travel.is_some() || time_travel_option(options)?.is_some() {
                let message =
                    "A read of changes has its own range, so it takes no version to travel to.";
                return Err(Error::analysis(
                    "DELTA_UNSUPPORTED_TIME_TRAVEL_VIEWS",
                    "0AKDC",
                    message,
                ));
            }
            return self.changes_by_options(table, options);
        }
        let as_of = match (time_travel, time_travel_option(options)?) {
            (Some(_), Some(_)) => return Err(two_versions()),
            (Some(time_travel), None) => self.as_of(time_travel)?,
            (None, Some(time_travel)) => self.as_of(&time_travel).map_err(|error| {
                Error::analysis("DELTA_TIMESTAMP_INVALID", "42816", error.message())
            })?,
            (None, None) => AsOf::Latest,
        };
        let snapshot = self.snapshot(table, as_of)?;
        let schema = snapshot.logical_schema();
        if schema.iter().next().is_none() {
            let location = table.location();
            let message = format!(
                "The table at {location} has no columns. Write to it with mergeSchema first."
            );
            return Err(Error::analysis("DELTA_READ_TABLE_WITHOUT_COLUMNS", "428GU", message));
        }
        let distinct_counts = wait(self.engine().column_statistics.distinct_counts(&snapshot));
        let with_metadata = schema.iter().cloned().chain([Hidden::metadata(&snapshot).field()]);
        let partitions = GeneratedPartitions::of(self, &snapshot);
        let files =
            FileTable::of_snapshot(Arc::clone(&snapshot), self.context.time_zone.to_arrow()?);
        let files = partitions.prune(files).noting_filters(table.filters_seen());
        let files = Arc::new(files.with_distinct_counts(distinct_counts));
        let mut relation = self.scan(hint, &with_metadata.collect(), files)?;
        relation.names.hidden = relation.names.columns.split_off(schema.len());
        let version =
            (as_of != AsOf::Latest).then(|| (&snapshot.metadata().id, snapshot.version()));
        self.note_source(&relation, || format!("delta {} {version:?}", table.location()));
        Ok(relation)
    }

    pub(super) fn files(
        &mut self,
        format: &str,
        paths: &[String],
        schema: Option<&StructType>,
        options: &Options,
        time_travel: Option<&TimeTravel>,
    ) -> Result<Relation> {
        if time_travel.is_some() || time_travel_option(options)?.is_some() {
            return Err(Error::analysis(
                "UNSUPPORTED_FEATURE.TIME_TRAVEL",
                "0A000",
                format!("{} is no Delta table, so it has no versions.", quote_path(paths)),
            ));
        }
        if super::change_feed::asks_for_changes(options)? {
            return Err(crate::tables::not_delta(&quote_path(paths)));
        }
        let (schema, provider) =
            wait(files::read(&self.file_env(), format, paths, schema.cloned(), options))?;
        let mut metadata = files::metadata(format).field();
        metadata.name = Hidden::metadata_name(&schema);
        let with_metadata = schema.iter().cloned().chain([metadata]).collect();
        let mut relation = self.scan(format, &with_metadata, provider)?;
        relation.names.hidden = relation.names.columns.split_off(schema.len());
        self.note_source(&relation, || format!("{format} {paths:?} {options:?}"));
        Ok(relation)
    }
}

pub(super) fn only_delta_path<'a>(
    paths: &'a [String],
    schema: Option<&StructType>,
    options: &'a Options,
) -> Result<&'a str> {
    if schema.is_some() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "DELTA_UNSUPPORTED_SCHEMA_DURING_READ",
            "0AKDC",
            "A Delta table has its own schema, so a read takes none.",
        ));
    }
    match (paths, options.get("path")) {
        ([], Some(path)) => Ok(path),
        ([path], None) => Ok(path),
        ([], None) => Err(Error::new(
            ErrorKind::IllegalArgument,
            "DELTA_PATH_NOT_SPECIFIED",
            "42601",
            "Reading a Delta table needs a path.",
        )),
        _ => Err(Error::analysis(
            "DELTA_MULTIPLE_LOAD_PATHS",
            "42616",
            "A Delta read takes one path. To read some partitions, filter on their columns.",
        )),
    }
}

fn time_travel_option(options: &Options) -> Result<Option<TimeTravel>> {
    match (options.get("versionAsOf"), options.get("timestampAsOf")) {
        (Some(_), Some(_)) => Err(Error::new(
            ErrorKind::IllegalArgument,
            "DELTA_ONEOF_IN_TIMETRAVEL",
            "42601",
            "Give either versionAsOf or timestampAsOf, not both.",
        )),
        (Some(version), None) => {
            version.trim().parse().map(|version| Some(TimeTravel::Version(version))).map_err(|_| {
                Error::new(
                    ErrorKind::IllegalArgument,
                    "DELTA_TIME_TRAVEL_INVALID_BEGIN_VALUE",
                    "42604",
                    format!("The option versionAsOf must be an integer, not '{version}'."),
                )
            })
        }
        (None, timestamp) => {
            Ok(timestamp.map(|timestamp| TimeTravel::Timestamp(Expr::literal(timestamp))))
        }
    }
}

/// Splits `path@v3` or `path@yyyyMMddHHmmssSSS`.
fn version_suffix(path: &str) -> Option<(&str, TimeTravel)> {
    let (base, suffix) = path.rsplit_once('@')?;
    if let Some(version) = suffix.strip_prefix(['v', 'V']) {
        return Some((base, TimeTravel::Version(version.parse().ok()?)));
    }
    let time = chrono::NaiveDateTime::parse_from_str(suffix, "%Y%m%d%H%M%S%3f").ok()?;
    Some((base, TimeTravel::Timestamp(Expr::literal(time.to_string()))))
}

fn two_versions() -> Error {
    Error::analysis(
        "MULTIPLE_TIME_TRAVEL_SPEC",
        "42K0E",
        "The version to read is given more than once.",
    )
}
