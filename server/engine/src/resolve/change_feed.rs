//! The change data feed as a relation: the `readChangeFeed` option and `table_changes`.

use std::sync::Arc;

use deltawire_delta::change_feed::ChangeRange;
use deltawire_delta::{AsOf, Table};
use deltawire_syntax::plan::{Expr, TableRef, TimeTravel};
use deltawire_syntax::sql::parse_name;
use deltawire_types::{DataType, Error, ErrorKind, Literal, Options, Result, ScalarValue};

use super::relation::Relation;
use super::{Resolver, wait};
use crate::access::Need;

const MAY_OVERSHOOT: &str = "spark.databricks.delta.changeDataFeed.timestampOutOfRange.enabled";

/// Whether the options of a read ask for changes instead of rows.
pub(crate) fn asks_for_changes(options: &Options) -> Result<bool> {
    Ok(options.flag("readChangeFeed")? == Some(true)
        || options.flag("readChangeData")? == Some(true))
}

impl Resolver {
    pub(super) fn changes_by_options(
        &mut self,
        table: &Table,
        options: &Options,
    ) -> Result<Relation> {
        let start = self.option_bound(options, "starting")?.ok_or_else(|| {
            let message = "Reading changes needs the option startingVersion or startingTimestamp.";
            Error::analysis("DELTA_NO_START_FOR_CDC_READ", "42601", message)
        })?;
        let end = self.option_bound(options, "ending")?;
        self.changes(table, start, end)
    }

    /// `table_changes(name, start[, end])`, or `table_changes_by_path` with a path for the name.
    pub(super) fn table_changes(&mut self, function: &str, args: &[Expr]) -> Result<Relation> {
        let ([table, start] | [table, start, _]) = args else {
            let message = format!("{function} takes a table, a start and perhaps an end.");
            return Err(Error::analysis("INCORRECT_NUMBER_OF_ARGUMENTS", "42605", message));
        };
        let ScalarValue::Utf8View(Some(name)) = self.argument(function, table)?.value else {
            return Err(wrong_type(function, "its table as a string"));
        };
        let table = match function {
            "table_changes" => TableRef::Name(parse_name(&name)?),
            _ => TableRef::Path(name),
        };
        let start = self.argument_bound(function, start)?;
        let end = args.get(2).map(|end| self.argument_bound(function, end)).transpose()?;
        let table = wait(self.session.delta_target(&table, Need::Read))?.table;
        // A cache must learn by which privilege the changes were read.
        let table = self.access.delta_table(table.location(), Need::Read)?;
        self.changes(&table, start, end)
    }

    fn changes(&mut self, table: &Table, start: AsOf, end: Option<AsOf>) -> Result<Relation> {
        let may_overshoot = self.session.settings().flag(MAY_OVERSHOOT)? == Some(true);
        let range = ChangeRange { start, end: end.unwrap_or(AsOf::Latest), may_overshoot };
        let latest = self.snapshot(table, AsOf::Latest)?;
        let feed = wait(table.changes(latest, range, self.context.time_zone.to_arrow()?))?;
        self.scan("changes", &feed.schema, Arc::new(feed.rows))
    }

    fn option_bound(&mut self, options: &Options, side: &str) -> Result<Option<AsOf>> {
        let (by_version, by_time) = (format!("{side}Version"), format!("{side}Timestamp"));
        match (options.get(&by_version), options.get(&by_time)) {
            (Some(_), Some(_)) => {
                let message = format!("Give either {by_version} or {by_time}, not both.");
                Err(Error::analysis("DELTA_MULTIPLE_CDC_BOUNDARY", "42614", message)
                    .with("startingOrEnding", side))
            }
            (Some(text), None) => {
                text.trim().parse().map_err(|_| invalid_version(text)).and_then(version).map(Some)
            }
            (None, Some(time)) => self.time(Expr::literal(time)).map(Some),
            (None, None) => Ok(None),
        }
    }

    fn argument(&mut self, function: &str, expr: &Expr) -> Result<Literal> {
        self.constant(expr)?.ok_or_else(|| {
            let message = format!("The arguments of {function} must be constants.");
            Error::analysis("DELTA_CDC_NON_CONSTANT_ARGUMENT", "42K0H", message)
        })
    }

    fn argument_bound(&mut self, function: &str, expr: &Expr) -> Result<AsOf> {
        let bound = self.argument(function, expr)?;
        match (&bound.value, &bound.data_type) {
            (value, _) if value.is_null() => {
                let message = "The start or end of a range of changes cannot be NULL.";
                Err(Error::new(
                    ErrorKind::IllegalArgument,
                    "DELTA_CDC_READ_NULL_RANGE_BOUNDARY",
                    "22004",
                    message,
                ))
            }
            (ScalarValue::Int32(Some(number)), _) => version((*number).into()),
            (ScalarValue::Int64(Some(number)), _) => version(*number),
            (_, DataType::String | DataType::Collated(_) | DataType::Timestamp) => {
                self.time(Expr::literal(bound))
            }
            _ => Err(wrong_type(function, "a version or a timestamp as each bound")),
        }
    }

    pub(crate) fn time(&mut self, time: Expr) -> Result<AsOf> {
        self.as_of(&TimeTravel::Timestamp(time))
            .map_err(|error| Error::analysis("DELTA_TIMESTAMP_INVALID", "42816", error.message()))
    }
}

fn version(number: i64) -> Result<AsOf> {
    if number < 0 { Err(invalid_version(number)) } else { Ok(AsOf::Version(number)) }
}

fn invalid_version(given: impl std::fmt::Display) -> Error {
    Error::analysis("DELTA_VERSION_INVALID", "42815", format!("'{given}' is not a version."))
        .with("version", given)
}

fn wrong_type(function: &str, wanted: &str) -> Error {
    let message = format!("{function} takes {wanted}.");
    Error::analysis("DELTA_UNSUPPORTED_EXPRESSION", "0A000", message)
}
