//! `shuffle`, with the generator that Spark uses for it, so that a seed gives the same order.

use arrow::array::ArrayRef;
use deltawire_types::{DataType, Error, Result};

use crate::Typed;
use crate::call::Call;
use crate::input::Input;
use crate::nested::Entries;
use crate::registry::Function;
use crate::scalar::partition::with_generator;
use crate::scalar::random::twister::Twister;

pub(super) const SHUFFLE: Function = Function::custom("shuffle", 1..=2, resolve)
    .kernel(shuffle)
    .volatile()
    .named_by(|name, args| format!("{name}({})", args.first().map_or("", String::as_str)));

fn resolve(call: Call) -> Result<Typed> {
    let mut call = call.expect_array(0)?;
    let seed = match (call.data_type(1), call.args.get(1)) {
        (DataType::Null, _) => Some(rand::random::<i64>()),
        (DataType::Integer | DataType::Long, Some(seed)) => {
            let seed = crate::cast(call.ctx, seed.clone(), &DataType::Long)?.constant()?;
            seed.and_then(|seed| i64::try_from(seed).ok())
        }
        _ => None,
    };
    let seed = seed.ok_or_else(|| {
        let message = "A seed must be a constant INT or BIGINT.";
        Error::analysis("SEED_EXPRESSION_IS_UNFOLDABLE", "42K08", message)
    })?;
    call.args.truncate(1);
    call.args.push(Typed::literal(seed.wrapping_add(call.ctx.seed_offset)));
    call.finish_alike()
}

fn shuffle(input: &Input) -> Result<ArrayRef> {
    let (entries, seed) = (Entries::of(input.raw(0)?)?, input.values::<i64>(1)?.at(0));
    let draw = |source: &mut Twister| {
        Entries::pick(input.rows, input.nulls(), &entries.children, |row, picks| {
            let mut order: Vec<usize> = entries.at(row).collect();
            for index in 0..order.len() {
                order.swap(index, source.below(index as u32 + 1) as usize);
            }
            picks.extend(order);
            Ok(())
        })
    };
    with_generator(input, seed, Twister::new, draw)?.into_array(input.result)
}
