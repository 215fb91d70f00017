//! Partitions as users see them: which one holds a row, and at which place.
//!
//! DataFusion treats partitioning and order as its own affair, and removes what no operator needs.
//! A [`Step`] is a node that it cannot see through, and whose input it plans like a whole query.

mod around;
mod exec;
mod node;
mod pins;
mod planner;
mod resample;
mod shuffle;
mod store;

pub(super) use around::{scope_volatile_nodes, take_turns};
pub(super) use exec::StepExec;
pub(crate) use exec::has_chosen_partitions;
pub(crate) use node::{Action, Scheme, Shuffle, Step};
pub(super) use pins::pin_dependent_rows;
pub(super) use planner::Planner;

use crate::memory::{BATCH_ROWS, Batches, batch_of};
