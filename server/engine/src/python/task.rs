//! A function, bound to the types of its arguments and to its session.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use deltawire_functions::TimeZone;
use deltawire_syntax::plan::{Pickled, PythonFunction, PythonShape};
use deltawire_types::{
    DataType, Error, ErrorKind, Result, StructField, StructType, conform, quote_name,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::errors::garbled;
use super::frames;
use super::pool::Pool;
use super::worker::Owner;
use crate::Session;
use crate::memory::batch_of;

/// The settings that a worker reads, and their values unless the session has others.
const SETTINGS: [(&str, &str); 6] = [
    ("spark.sql.execution.arrow.maxRecordsPerBatch", "10000"),
    ("spark.sql.execution.pandas.convertToArrowArraySafely", "true"),
    ("spark.sql.execution.pyspark.binaryAsBytes", "true"),
    ("spark.sql.execution.pythonUDF.pandas.intToDecimalCoercionEnabled", "false"),
    ("spark.sql.execution.pythonUDF.pandas.preferIntExtensionDtype", "false"),
    ("spark.sql.legacy.execution.pandas.groupedMap.assignColumnsByName", "true"),
];
/// Flags that would change what a function is given or may return.
const REFUSED_FLAGS: [&str; 3] = [
    "spark.sql.execution.arrow.useLargeVarTypes",
    "spark.sql.legacy.execution.pythonUDF.pandas.conversion.enabled",
    "spark.sql.legacy.execution.pythonUDTF.pandas.conversion.enabled",
];

static TASKS_MADE: AtomicU64 = AtomicU64::new(0);

/// What a worker is to do. `main.py` has the code for each `kind`.
pub(crate) struct Job<'a> {
    pub kind: String,
    pub name: &'a str,
    pub pickled: &'a Pickled,
    pub input: StructType,
    pub output: StructType,
    /// An object with whatever else that kind needs.
    pub options: Value,
}

/// Two are equal if they compute the same.
pub(crate) struct Task {
    /// A worker unpickles a function once for each id, so its state lasts for one statement.
    pub(super) id: u64,
    /// Of all that decides what it computes.
    pub(super) digest: u64,
    pub name: String,
    pub output: StructType,
    pub(super) pickled: Pickled,
    pub(super) description: Value,
    pub(super) owner: Owner,
    pub(super) pool: Arc<Pool>,
    pub(super) cores: usize,
    wire_input: SchemaRef,
    output_schema: SchemaRef,
}

impl<'a> Job<'a> {
    pub fn of(
        function: &'a PythonFunction,
        input: StructType,
        output: StructType,
        mut options: Value,
    ) -> Self {
        options["values"] = format!("{:?}", function.values).into();
        let (name, pickled) = (&function.name, &function.pickled);
        Self { kind: Self::kind_of(function.shape), name, pickled, input, output, options }
    }

    pub(super) fn kind_of(shape: PythonShape) -> String {
        format!("{shape:?}")
    }
}

impl Task {
    /// The caller has checked the privilege.
    pub fn new(session: &Session, time_zone: &TimeZone, job: Job) -> Result<Arc<Self>> {
        let time_zone = &time_zone.to_arrow()?.to_string();
        let Job { kind, name, pickled, input, output, options } = job;
        for flag in REFUSED_FLAGS {
            if session.settings().flag(flag)? == Some(true) {
                return Err(Error::unsupported(format_args!("Python functions under {flag}")));
            }
        }
        input.iter().chain(output.iter()).try_for_each(refuse_repeated_names)?;
        let settings = SETTINGS.into_iter().map(|(key, default)| {
            (
                key.to_owned(),
                session.settings().get(key).unwrap_or_else(|| default.to_owned()).into(),
            )
        });
        let plain = |field: &StructField| {
            StructField::new(&field.name, field.data_type.without_lengths(), true)
        };
        let input: StructType = input.iter().map(plain).collect();
        let description = json!({
            "kind": kind,
            "name": name,
            "input": input.to_json(),
            "output": output.to_json(),
            "time_zone": time_zone,
            "settings": Value::Object(settings.collect()),
            "options": options,
        });
        let mut hasher = DefaultHasher::new();
        (pickled, &description).hash(&mut hasher);
        let artifacts = session.python.artifacts.read().clone();
        Ok(Arc::new(Self {
            id: TASKS_MADE.fetch_add(1, Ordering::Relaxed),
            digest: hasher.finish(),
            name: name.to_owned(),
            pickled: pickled.clone(),
            description,
            owner: Owner { user: session.identity().user.clone(), artifacts },
            pool: Arc::clone(&session.engine().python),
            cores: session.engine().cores(),
            wire_input: input.to_wire_arrow(time_zone),
            output_schema: output.to_arrow(),
            output,
        }))
    }

    pub(super) fn is(&self, shape: PythonShape) -> bool {
        self.description["kind"] == Job::kind_of(shape)
    }

    pub(super) fn encode(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let fields = batch.columns().iter().zip(self.wire_input.fields());
        let columns = fields.map(|(column, field)| conform(column, field.data_type()));
        frames::encode(&batch_of(&self.wire_input, columns.try_collect()?, batch.num_rows())?)
    }

    pub(super) fn decode(&self, body: Vec<u8>) -> Result<RecordBatch> {
        let batch = frames::decode(body)?;
        if batch.num_columns() != self.output.len() {
            return Err(garbled("it has the wrong number of columns"));
        }
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (column, field) in batch.columns().iter().zip(self.output_schema.fields()) {
            if !field.is_nullable() && column.logical_null_count() > 0 {
                let (name, column) = (&self.name, quote_name(field.name()));
                let message = format!("{name} gave NULL for {column}, which is not nullable.");
                return Err(Error::new(
                    ErrorKind::Runtime,
                    "NOT_NULL_ASSERT_VIOLATION",
                    "42000",
                    message,
                ));
            }
            columns.push(conform(column, field.data_type())?);
        }
        batch_of(&self.output_schema, columns, batch.num_rows())
    }
}

/// Python finds a struct's fields by their names.
fn refuse_repeated_names(column: &StructField) -> Result<()> {
    let repeats = |part: &DataType| matches!(part, DataType::Struct(fields) if !fields.iter().map(|it| &it.name).all_unique());
    if !column.data_type.contains(&repeats) {
        return Ok(());
    }
    let message = format!(
        "A Python function cannot take or give {}, as fields in it share a name.",
        column.data_type
    );
    Err(Error::new(
        ErrorKind::Unsupported,
        "DUPLICATED_FIELD_NAME_IN_ARROW_STRUCT",
        "42713",
        message,
    ))
}

impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
            || self.description == other.description && self.pickled == other.pickled
    }
}

impl Eq for Task {}

impl Hash for Task {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
