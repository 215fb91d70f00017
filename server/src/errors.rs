//! The service's own errors, and every error's form on the wire.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use deltawire_proto::spark::connect::fetch_error_details_response as details;
use deltawire_types::{Error, ErrorKind, Place};
use serde_json::{Map, Value};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use uuid::Uuid;

/// Clients drop a response whose headers pass 8 KiB, and the message is in them twice, encoded.
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_PARAMETER_BYTES: usize = 1024;
const MAX_POSITION_BYTES: usize = 384;
const MAX_FRAGMENT_CHARACTERS: usize = 10_000;
const SETTING_NOT_FOUND: &str = "SQL_CONF_NOT_FOUND";
pub const STREAM_FAILED: &str = "STREAM_FAILED";
pub const STREAM_EXCEPTION_CLASS: &str = "org.apache.spark.sql.streaming.StreamingQueryException";

pub fn invalid_handle(condition: &'static str, handle: impl Display, message: &str) -> Error {
    Error::new(ErrorKind::Execution, condition, "HY000", format!("{handle} {message}"))
        .with("handle", handle)
}

pub fn invalid_cursor(condition: &'static str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Execution, condition, "HY109", message)
}

pub fn parse_id(text: &str) -> Result<Uuid, Error> {
    Uuid::try_parse(text).map_err(|_| {
        invalid_handle("INVALID_HANDLE.FORMAT", format_args!("'{text}'"), "is not a UUID.")
    })
}

pub fn already_started(operation: Uuid) -> Error {
    invalid_handle(
        "INVALID_HANDLE.OPERATION_ALREADY_EXISTS",
        operation,
        "is an operation that was started before, so it is not run again. \
         If it writes, the table's history shows whether it committed.",
    )
}

pub fn cancelled(writes: bool) -> Error {
    let message = if writes {
        "The write was cancelled. The table's history shows whether it had already committed."
    } else {
        "The operation was cancelled."
    };
    Error::new(ErrorKind::Execution, "OPERATION_CANCELED", "HY008", message)
}

pub fn shutting_down() -> Error {
    let message = "The server is shutting down, so the statement was not started.";
    Error::new(ErrorKind::Execution, "OPERATION_CANCELED", "HY008", message)
}

pub fn stream_shut_down() -> Error {
    let message = "The server is shutting down. Start the query again on its checkpoint.";
    Error::new(ErrorKind::Execution, "OPERATION_CANCELED", "HY008", message)
}

pub fn timed_out(limit: Duration) -> Error {
    let message = format!(
        "The statement was cancelled after {} seconds, the server's --statement-timeout. \
         If it writes, the table's history shows whether it had already committed.",
        limit.as_secs()
    );
    Error::new(ErrorKind::Execution, "STATEMENT_TIMED_OUT", "57014", message)
}

pub fn too_many(count: usize, what: &str, flag: &str) -> Error {
    over_limit(format!("You already have {count} {what}, which is the server's {flag}."))
}

pub fn over_limit(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Execution, "USER_LIMIT_EXCEEDED", "53400", message)
}

pub fn setting_not_found(key: &str) -> Error {
    let message = format!("The setting \"{key}\" has no value.");
    Error::new(ErrorKind::Runtime, SETTING_NOT_FOUND, "42K0I", message)
        .with("sqlConf", format_args!("\"{key}\""))
}

pub fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no cause given");
    Error::internal(format!("The request hit a bug in deltawire: {cause}"))
}

/// `error_id` lets the client fetch what the status has no room for.
pub fn to_status(error: &Error, error_id: Option<Uuid>) -> Status {
    let classes = class_hierarchy(error);
    let reason = classes.first().cloned().unwrap_or_default();
    let mut metadata = HashMap::from([
        ("classes".to_owned(), Value::from(classes).to_string()),
        ("errorClass".to_owned(), error.condition().to_owned()),
        ("sqlState".to_owned(), error.sql_state().to_owned()),
    ]);
    let parameters = Value::Object(parameters(error).collect::<Map<_, _>>()).to_string();
    if parameters.len() <= MAX_PARAMETER_BYTES {
        metadata.insert("messageParameters".to_owned(), parameters);
    }
    metadata.extend(error_id.map(|id| ("errorId".to_owned(), id.to_string())));
    let info = ErrorDetails::with_error_info(reason, "org.apache.spark", metadata);
    let unknown = error.condition() == "NOT_AUTHENTICATED";
    let code = if unknown { Code::Unauthenticated } else { Code::Internal };
    Status::with_error_details(code, short_message(error), info)
}

pub fn to_details(error: &Error) -> details::Error {
    details::Error {
        error_type_hierarchy: class_hierarchy(error),
        message: error.to_string(),
        spark_throwable: Some(details::SparkThrowable {
            error_class: Some(error.condition().to_owned()),
            sql_state: Some(error.sql_state().to_owned()),
            message_parameters: parameters(error).collect(),
            query_contexts: error.place().map(query_context).into_iter().collect(),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn query_context(place: &Place) -> details::QueryContext {
    let mut context = details::QueryContext { summary: place.summary(), ..Default::default() };
    match place {
        Place::Sql(fragment) => {
            let index = |at: usize| i32::try_from(at).unwrap_or(i32::MAX);
            let characters = fragment.characters();
            context.start_index = index(characters.start);
            context.stop_index = index(characters.end) - 1;
            context.fragment = fragment.text().chars().take(MAX_FRAGMENT_CHARACTERS).collect();
        }
        Place::Program { method, call_site } => {
            context.context_type = details::query_context::ContextType::Dataframe.into();
            context.fragment.clone_from(method);
            context.call_site.clone_from(call_site);
        }
    }
    context
}

fn parameters<V: From<String>>(error: &Error) -> impl Iterator<Item = (String, V)> {
    error.parameters().iter().map(|(name, value)| ((*name).to_owned(), value.clone().into()))
}

fn short_message(error: &Error) -> String {
    let message = shortened(error.message(), MAX_MESSAGE_BYTES);
    let position = shortened(&error.position(), MAX_POSITION_BYTES);
    format!("[{}] {message} SQLSTATE: {}{position}", error.condition(), error.sql_state())
}

fn shortened(text: &str, bytes: usize) -> String {
    // PySpark retries when it finds certain conditions anywhere in the text, also in a user's value.
    let mut text = text
        .replace("INVALID_HANDLE.", "INVALID_HANDLE ")
        .replace("INVALID_CURSOR.", "INVALID_CURSOR ");
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push_str("...");
    }
    text
}

/// Spark's exception class and its ancestors. A client raises the first that it knows.
fn class_hierarchy(error: &Error) -> Vec<String> {
    const ANALYSIS: &str = "org.apache.spark.sql.AnalysisException";
    const ILLEGAL_ARGUMENT: &str = "java.lang.IllegalArgumentException";
    let spark = |name: &str| format!("org.apache.spark.Spark{name}Exception");
    let (class, ancestors): (String, &[&str]) = match error.kind() {
        _ if error.condition() == STREAM_FAILED => (STREAM_EXCEPTION_CLASS.into(), &[]),
        _ if error.condition() == SETTING_NOT_FOUND => {
            (spark("NoSuchElement"), &["java.util.NoSuchElementException"])
        }
        _ if error.condition().starts_with("CONNECT_INVALID_PLAN.") => {
            ("org.apache.spark.sql.connect.common.InvalidPlanInput".into(), &[])
        }
        _ if error.condition() == "PYTHON_EXCEPTION" => {
            ("org.apache.spark.api.python.PythonException".into(), &[])
        }
        ErrorKind::Parse => {
            ("org.apache.spark.sql.catalyst.parser.ParseException".into(), &[ANALYSIS])
        }
        ErrorKind::Analysis => (ANALYSIS.into(), &[]),
        ErrorKind::IllegalArgument => (spark("IllegalArgument"), &[ILLEGAL_ARGUMENT]),
        ErrorKind::IllegalState => ("java.lang.IllegalStateException".into(), &[]),
        ErrorKind::Unsupported => {
            (spark("UnsupportedOperation"), &["java.lang.UnsupportedOperationException"])
        }
        ErrorKind::Arithmetic => (spark("Arithmetic"), &["java.lang.ArithmeticException"]),
        ErrorKind::NumberFormat => {
            (spark("NumberFormat"), &["java.lang.NumberFormatException", ILLEGAL_ARGUMENT])
        }
        ErrorKind::DateTime => (spark("DateTime"), &["java.time.DateTimeException"]),
        ErrorKind::IndexOutOfBounds => {
            (spark("ArrayIndexOutOfBounds"), &["java.lang.ArrayIndexOutOfBoundsException"])
        }
        ErrorKind::Runtime => (spark("Runtime"), &[]),
        ErrorKind::Upgrade => (spark("Upgrade"), &[]),
        ErrorKind::Execution => (spark(""), &[]),
        ErrorKind::Conflict(name) => (
            format!("io.delta.exceptions.{name}"),
            &[
                "io.delta.exceptions.DeltaConcurrentModificationException",
                "java.util.ConcurrentModificationException",
            ],
        ),
    };
    let ancestors = ancestors.iter().chain(&["java.lang.Exception", "java.lang.Throwable"]);
    std::iter::once(class).chain(ancestors.map(|name| (*name).to_owned())).collect()
}
