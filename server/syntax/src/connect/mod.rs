//! The protobuf front end: Spark Connect and Delta Connect messages become a [`Plan`].
//!
//! Everything here recurses, so call it on a stack of [`deltawire_proto::STACK_BYTES`].

mod catalog;
mod column;
mod command;
mod data_type;
mod delta;
mod errors;
mod expression;
mod held;
mod literal;
mod literal_to_proto;
mod local;
mod operation;
mod parse;
mod python;
mod relation;
mod stream;
mod transform;

use std::cell::Cell;

use bytes::Bytes;
use deltawire_proto::spark::connect as spark;
use deltawire_proto::{DecodeError, MAX_DEPTH, MAX_MESSAGES};
use deltawire_types::Result;

pub use data_type::{data_type_to_proto, schema_to_proto};
pub use errors::{invalid_plan, required};
pub use held::{storage_level, storage_level_to_proto};
pub use literal_to_proto::literal_to_proto;
pub use local::read_arrow;
pub use operation::{MAX_PLAN_BYTES, Operation};
pub use python::pickled;

use crate::plan::{HeldRows, Plan, WriteStream};

/// What a session keeps for its client's plans to name.
pub trait Blobs {
    /// An upload, which a cached local relation names by its hash.
    fn read(&self, hash: &str) -> Result<Option<Bytes>>;

    fn checkpoint(&self, id: &str) -> Option<HeldRows>;
}

pub fn lower_relation(relation: &spark::Relation, blobs: &dyn Blobs) -> Result<Plan> {
    Lowering::new(blobs, &Cell::new(0)).root(relation)
}

pub fn lower_command(command: &spark::Command, blobs: &dyn Blobs) -> Result<Plan> {
    Lowering::new(blobs, &Cell::new(0)).command(command)
}

pub fn lower_write_stream(
    write: &spark::WriteStreamOperationStart,
    blobs: &dyn Blobs,
) -> Result<WriteStream> {
    Lowering::new(blobs, &Cell::new(0)).write_stream(write)
}

/// Where in a request the node being lowered stands.
#[derive(Clone, Copy)]
struct Lowering<'a> {
    blobs: &'a dyn Blobs,
    references: Option<&'a References<'a>>,
    /// Whether the node's rows feed another node.
    is_input: bool,
    /// Extensions and references make a plan deeper and larger than any one message, so both are
    /// counted again here.
    depth: usize,
    nodes: &'a Cell<usize>,
}

/// The plans that subqueries may name, from the innermost `WithRelations` outwards.
struct References<'a> {
    relations: &'a [spark::Relation],
    outer: Option<&'a References<'a>>,
}

impl<'a> Lowering<'a> {
    fn new(blobs: &'a dyn Blobs, nodes: &'a Cell<usize>) -> Self {
        Self { blobs, references: None, is_input: false, depth: 0, nodes }
    }

    /// Steps into a node, which on the wire is two messages: its kind and its fields.
    fn enter(self) -> Result<Self> {
        self.nodes.set(self.nodes.get() + 2);
        if self.nodes.get() > MAX_MESSAGES {
            return Err(errors::undecodable(DecodeError::TooLarge));
        }
        if self.depth + 2 > MAX_DEPTH {
            return Err(errors::undecodable(DecodeError::TooDeep));
        }
        Ok(Self { depth: self.depth + 2, ..self })
    }
}
