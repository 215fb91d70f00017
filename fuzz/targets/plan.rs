//! The input is a `Plan` message, which is decoded and lowered.
#![no_main]

use bytes::Bytes;
use deltawire_fuzz::on_a_servers_stack;
use deltawire_syntax::connect::{Blobs, Operation, lower_command, lower_relation};
use deltawire_syntax::plan::HeldRows;
use deltawire_types::Result;

struct NoBlobs;

impl Blobs for NoBlobs {
    fn read(&self, _: &str) -> Result<Option<Bytes>> {
        Ok(None)
    }

    fn checkpoint(&self, _: &str) -> Option<HeldRows> {
        None
    }
}

/// The server catches the panics of Arrow's decoder. One that escapes still ends the run.
fn let_arrow_unwind() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("/arrow-")) {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: let_arrow_unwind(), |input: &[u8]| on_a_servers_stack(|| {
    let Ok(message) = deltawire_proto::decode(Bytes::copy_from_slice(input)) else { return };
    let _ = Operation::open(Some(message)).and_then(|operation| match operation {
        Operation::Relation(relation) => lower_relation(&relation, &NoBlobs),
        Operation::Command(command) => lower_command(&command, &NoBlobs),
    });
}));
