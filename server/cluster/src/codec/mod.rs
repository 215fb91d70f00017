//! Plans on their way to workers.
//!
//! `check` says whether a node would run on a worker just as it does in the server. `cut` divides a
//! plan where rows change partitions, and packs the nodes between the cuts into a `fragment`.
//! Ballista schedules the fragments and moves rows between them, but cannot see into them, so it
//! rewrites nothing. The format has no version, as all processes of a cluster are of one build.

mod check;
mod cut;
mod errors;
mod fragment;
mod functions;
mod input;
mod node;
mod operator;

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
pub use check::{check, check_whole};
pub use cut::{Package, package};
use datafusion::error::Result as PlanResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use deltawire_engine::cluster::Worker;
use deltawire_types::{Error, Result};
use fragment::FragmentExec;
pub use fragment::interrupt_on_drop;
use serde::Serialize;
use serde::de::DeserializeOwned;

type Plan = Arc<dyn ExecutionPlan>;

/// Ballista's own nodes are protobuf messages, none of which starts with this.
const FRAGMENT_MARK: u8 = 0;

#[derive(Debug, Default)]
pub struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    worker: Option<Arc<Worker>>,
}

impl Codec {
    /// Only plans that this decodes can be run.
    pub fn for_worker(worker: Arc<Worker>) -> Self {
        Self { worker: Some(worker), ..Self::default() }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<Plan> {
        let [FRAGMENT_MARK, envelope @ ..] = bytes else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        Ok(Arc::new(FragmentExec::new(unpack(envelope)?, inputs.to_vec(), self.worker.clone())?))
    }

    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<()> {
        let Some(fragment) = node.downcast_ref::<FragmentExec>() else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        bytes.push(FRAGMENT_MARK);
        bytes.extend(pack(fragment.envelope())?);
        Ok(())
    }
}

/// Fields go by name, as some of Delta's types leave out those that are empty.
fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(garbled)
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(garbled)
}

fn garbled(cause: impl std::fmt::Display) -> Error {
    Error::internal(format!("A plan did not survive the way to a worker: {cause}"))
}
