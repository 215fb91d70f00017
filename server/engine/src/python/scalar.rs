//! A Python function in an expression. It waits for a worker on the query's own thread, and so
//! works wherever a built-in function does.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType as Arrow, Field, Schema};
use datafusion::common::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use deltawire_functions::PYTHON_PREFIX;
use deltawire_types::Result;
use itertools::Itertools;
use tokio::sync::Semaphore;

use super::errors::garbled;
use super::task::Task;
use crate::memory::{COPIES_BYTES, cut, used_bytes};

#[derive(Clone, Debug)]
pub(super) struct PythonCall {
    pub task: Arc<Task>,
    name: String,
    signature: Signature,
    /// However many partitions there are, a call keeps one worker busy for each core.
    turns: Arc<Semaphore>,
}

/// `task` has one column of output. A call that `varies` may differ for equal arguments.
pub(crate) fn call(task: Arc<Task>, args: Vec<Expr>, varies: bool) -> Expr {
    let volatility = if varies { Volatility::Volatile } else { Volatility::Stable };
    let signature = match args.len() {
        0 => Signature::nullary(volatility),
        count => Signature::any(count, volatility),
    };
    let call = PythonCall {
        name: task.name_in_plans(),
        signature,
        turns: Arc::new(Semaphore::new(task.cores)),
        task,
    };
    ScalarUDF::from(call).call(args)
}

impl PythonCall {
    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }

    pub fn as_volatile(&self) -> ScalarUDF {
        let signature = Signature { volatility: Volatility::Volatile, ..self.signature.clone() };
        Self { signature, ..self.clone() }.into()
    }
}

impl Task {
    /// Two calls with one name and the same arguments would be taken for one column.
    pub(super) fn name_in_plans(&self) -> String {
        format!("{PYTHON_PREFIX}{}#{:x}", self.name, self.digest)
    }

    pub(super) fn result_type(&self) -> Arrow {
        self.output.iter().next().map_or(Arrow::Null, |field| field.data_type.to_arrow())
    }

    /// The one column of output, with a value for each row of `args`.
    pub(super) fn evaluate(
        self: &Arc<Self>,
        args: Vec<ArrayRef>,
        rows: usize,
        turns: &Semaphore,
    ) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(new_empty_array(&self.result_type()));
        }
        let fields = args.iter().map(|arg| Field::new("", arg.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema, args, &options)?;
        let output = self.run_blocking(cut(batch, COPIES_BYTES, used_bytes), Some(turns))?;
        if output.iter().map(RecordBatch::num_rows).sum::<usize>() != rows {
            return Err(garbled("it has the wrong number of rows"));
        }
        let parts: Vec<&dyn Array> =
            output.iter().flat_map(RecordBatch::columns).map(|it| it.as_ref()).collect();
        Ok(concat(&parts)?)
    }
}

impl ScalarUDFImpl for PythonCall {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> PlanResult<Arrow> {
        Ok(self.task.result_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let rows = call.number_rows;
        let args = call.args.into_iter().map(|arg| arg.into_array(rows)).try_collect()?;
        Ok(ColumnarValue::Array(self.task.evaluate(args, rows, &self.turns)?))
    }
}

impl PartialEq for PythonCall {
    fn eq(&self, other: &Self) -> bool {
        self.task == other.task && self.signature == other.signature
    }
}

impl Eq for PythonCall {}

impl Hash for PythonCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.task.hash(state);
    }
}
