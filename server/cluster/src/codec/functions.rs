//! Functions, with the settings that were bound into them.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::error::Result as PlanResult;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, Extension, LogicalPlan, ScalarUDF, Volatility, WindowUDF,
};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::logical_plan::from_proto::parse_expr;
use datafusion_proto::logical_plan::to_proto::serialize_expr;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use deltawire_engine::cluster::PortableFunction;
use deltawire_functions::{Binding, PortableAggregate, PortableLambdas, PortableWindow, origin_of};
use deltawire_types::{Error, Origin, Result};
use parking_lot::Mutex;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Plan, errors, garbled, pack, unpack};

/// It has no functions, so each is made from its description.
pub(super) static NO_FUNCTIONS: LazyLock<TaskContext> = LazyLock::new(TaskContext::default);

#[derive(Debug, Default)]
pub(super) struct Functions {
    /// Whether what is encoded is also decoded, and compared.
    pub verifies: bool,
    /// Workers know them by their positions.
    pub origins: Mutex<Vec<Origin>>,
    /// The first reason for a failure, in a user's words.
    pub refusal: Mutex<Option<String>>,
}

#[derive(Serialize, Deserialize)]
enum Scalar {
    Kernel { binding: Binding, origin: Option<usize> },
    Lambdas(PortableLambdas<ByteBuf>),
    Engine(PortableFunction),
    DataFusion(String),
}

impl Functions {
    pub fn refuse(&self, reason: impl Into<String>) -> Error {
        garbled(self.refusal.lock().get_or_insert(reason.into()))
    }

    fn describe(&self, function: &ScalarUDF) -> Result<Scalar> {
        if let Some(own) = PortableFunction::of(function) {
            return Ok(Scalar::Engine(own));
        }
        if function.signature().volatility == Volatility::Volatile {
            let name = function.name();
            return Err(
                self.refuse(format!("the function {name} could differ in a second attempt"))
            );
        }
        if let Some(binding) = Binding::of(function) {
            let origin = origin_of(function).filter(|it| it.place().is_some()).map(|origin| {
                let mut origins = self.origins.lock();
                origins.push(origin.clone());
                origins.len() - 1
            });
            return Ok(Scalar::Kernel { binding: binding.clone(), origin });
        }
        let encode =
            |body: &Expr| Ok(serialize_expr(body, self).map_err(garbled)?.encode_to_vec().into());
        let lambdas = PortableLambdas::of(function, encode)?;
        Ok(lambdas.map_or_else(|| Scalar::DataFusion(function.name().into()), Scalar::Lambdas))
    }

    fn scalar(&self, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        Ok(Arc::new(match unpack(bytes)? {
            Scalar::Kernel { binding, origin } => {
                binding.to_udf(origin.map(errors::numbered_origin).unwrap_or_default())?
            }
            Scalar::Lambdas(lambdas) => lambdas.to_udf(|body| {
                let body = Message::decode(body.as_slice()).map_err(garbled)?;
                parse_expr(&body, &NO_FUNCTIONS, self).map_err(garbled)
            })?,
            Scalar::Engine(own) => own.into_udf()?,
            Scalar::DataFusion(name) => {
                let mut known = datafusion::functions::core::functions().into_iter();
                return known.find(|it| it.name() == name).ok_or_else(|| garbled(name));
            }
        }))
    }

    fn verify<F: PartialEq>(
        &self,
        (name, function): (&str, &F),
        decode: impl FnOnce() -> PlanResult<Arc<F>>,
    ) -> PlanResult<()> {
        if self.verifies && !decode().is_ok_and(|decoded| *decoded == *function) {
            return Err(self.refuse(format!("workers do not have the function {name}")).into());
        }
        Ok(())
    }
}

impl PhysicalExtensionCodec for Functions {
    fn try_decode(
        &self,
        _: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<Plan> {
        not_a_function()
    }

    fn try_encode(
        &self,
        _: Plan,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<()> {
        not_a_function()
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        *bytes = pack(&self.describe(function)?)?;
        self.verify((function.name(), function), || Ok(self.scalar(bytes)?))
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> PlanResult<Arc<ScalarUDF>> {
        Ok(self.scalar(bytes)?)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        *bytes = pack(&PortableAggregate::of(function))?;
        let decode = || PhysicalExtensionCodec::try_decode_udaf(self, function.name(), bytes);
        self.verify((function.name(), function), decode)
    }

    fn try_decode_udaf(&self, _: &str, bytes: &[u8]) -> PlanResult<Arc<AggregateUDF>> {
        Ok(unpack::<PortableAggregate>(bytes)?.to_udf()?)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        *bytes = pack(&PortableWindow::of(function))?;
        let decode = || PhysicalExtensionCodec::try_decode_udwf(self, function.name(), bytes);
        self.verify((function.name(), function), decode)
    }

    fn try_decode_udwf(&self, _: &str, bytes: &[u8]) -> PlanResult<Arc<WindowUDF>> {
        Ok(unpack::<PortableWindow>(bytes)?.to_udf()?)
    }
}

/// For the bodies of lambdas, which are logical expressions.
impl LogicalExtensionCodec for Functions {
    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> PlanResult<Extension> {
        not_a_function()
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> PlanResult<()> {
        not_a_function()
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> PlanResult<Arc<dyn TableProvider>> {
        not_a_function()
    }

    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> PlanResult<()> {
        not_a_function()
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        PhysicalExtensionCodec::try_encode_udf(self, function, bytes)
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> PlanResult<Arc<ScalarUDF>> {
        Ok(self.scalar(bytes)?)
    }
}

fn not_a_function<T>() -> PlanResult<T> {
    Err(garbled("it has a node of an unknown kind").into())
}
