//! A Python aggregate over a window that is its whole partition, which needs one call and not one
//! for each row.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use deltawire_functions::Over;
use deltawire_types::Error;
use tokio::sync::Semaphore;

use super::task::Task;

#[derive(Clone, Debug)]
pub(super) struct PythonWindow {
    task: Arc<Task>,
    name: String,
    signature: Signature,
    turns: Arc<Semaphore>,
}

/// `task` takes an array of `row` for each group.
pub(crate) fn over_whole_partitions(task: Arc<Task>, row: Expr, over: Over) -> Expr {
    let function = PythonWindow {
        name: task.name_in_plans(),
        signature: Signature::any(1, Volatility::Stable),
        turns: Arc::new(Semaphore::new(task.cores)),
        task,
    };
    let mut window = WindowFunction::new(Arc::new(WindowUDF::from(function)), vec![row]);
    window.params.partition_by = over.partition_by;
    window.params.order_by = over.order_by;
    window.params.window_frame = over.frame;
    window.into()
}

impl WindowUDFImpl for PythonWindow {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(args.name(), self.task.result_type(), true).into())
    }
}

impl PartitionEvaluator for PythonWindow {
    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let ([row], Ok(length)) = (values, i32::try_from(rows)) else {
            return Err(Error::unsupported("so large a window for a Python function").into());
        };
        let element = Arc::new(Field::new_list_field(row.data_type().clone(), true));
        let offsets = OffsetBuffer::new(vec![0, length].into());
        let group = Arc::new(ListArray::try_new(element, offsets, Arc::clone(row), None)?);
        let result = self.task.evaluate(vec![group], 1, &self.turns)?;
        Ok(take(&result, &UInt32Array::from_value(0, rows), None)?)
    }
}

impl PartialEq for PythonWindow {
    fn eq(&self, other: &Self) -> bool {
        self.task == other.task
    }
}

impl Eq for PythonWindow {}

impl Hash for PythonWindow {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.task.hash(state);
    }
}
