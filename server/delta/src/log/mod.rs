//! The files in `_delta_log`: finding, reading, replaying and checkpointing them.

mod action_schema;
mod checkpoint_reader;
mod checkpoint_writer;
mod checksum;
mod cleanup;
mod entry;
mod file;
mod follow;
mod listing;
mod replay;
mod tail;
mod upkeep;

pub(crate) use action_schema::{add_fields, to_struct_array};
pub(crate) use entry::{encode_commit, read_commit, read_commit_info, require_commit};
pub(crate) use follow::follow;
pub(crate) use listing::{Listing, commit_path};
use replay::Replay;
pub(crate) use replay::{load, read_tombstones};
pub(crate) use upkeep::FollowUp;
