//! Random values. Each partition draws its own sequence from the seed of a call.

pub(super) mod twister;

use arrow::array::ArrayRef;
use deltawire_types::{DataType, Error, ErrorKind, Result};
use twister::Twister;

use super::hash::murmur3;
use super::partition::with_generator;
use super::string::Budget;
use crate::Typed;
use crate::call::{Call, Param};
use crate::coercion::is_decimal;
use crate::decimal::Digits;
use crate::input::{Input, put};
use crate::registry::Function;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("rand", 0..=1, |call| seeded(call, DataType::Double))
        .aliases(&["random"])
        .kernel(|input| draw(input, |source| input.map(|_| Ok(Some(source.uniform())))))
        .volatile(),
    Function::custom("randn", 0..=1, |call| seeded(call, DataType::Double))
        .kernel(|input| draw(input, |source| input.map(|_| Ok(Some(source.gaussian())))))
        .volatile(),
    Function::custom("uuid", 0..=1, |call| seeded(call, DataType::String)).kernel(uuid).volatile(),
    Function::custom("randstr", 1..=2, resolve_randstr).kernel(randstr).volatile(),
    Function::custom("uniform", 2..=3, uniform),
];

fn seeded(mut call: Call, result: DataType) -> Result<Typed> {
    if call.args.is_empty() {
        call.args.push(Typed::literal(rand::random::<i64>()));
    }
    if !matches!(call.data_type(0), DataType::Integer | DataType::Long | DataType::Null) {
        return Err(call.wrong_type(0, "INT or BIGINT"));
    }
    let mut call = call.cast(0, &DataType::Long)?;
    let seed = call.constant(0, "seed").map_err(|_| {
        Error::analysis("SEED_EXPRESSION_IS_UNFOLDABLE", "42K08", "A seed must be a constant.")
    })?;
    let seed = seed.and_then(|seed| i64::try_from(seed).ok()).unwrap_or(0);
    call.args = vec![Typed::literal(seed.wrapping_add(call.ctx.seed_offset))];
    call.finish(result)
}

fn draw(input: &Input, fill: impl FnOnce(&mut Xorshift) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let seed = input.values::<i64>(0)?.at(0);
    with_generator(input, seed, Xorshift::new, fill)
}

fn uuid(input: &Input) -> Result<ArrayRef> {
    let seed = input.values::<i64>(0)?.at(0);
    let fill = |source: &mut Twister| {
        input.map_text(|_, out| {
            let bits = (0..4).fold(0, |bits: u128, _| bits << 32 | u128::from(source.draw()));
            put!(out, "{}", uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid());
            Ok(())
        })
    };
    with_generator(input, seed, Twister::new, fill)
}

/// The seed at `index`, which is 0 if it is NULL and random if it is left out.
fn seed_at(call: &Call, index: usize) -> Result<Typed> {
    if !matches!(call.data_type(index), DataType::Integer | DataType::Long | DataType::Null) {
        return Err(call.wrong_type(index, "INT or BIGINT"));
    }
    let seed = match call.constant(index, "seed")? {
        Some(seed) => i64::try_from(seed.cast_to(&DataType::Long.to_arrow())?).unwrap_or(0),
        None => rand::random(),
    };
    Ok(Typed::literal(seed.wrapping_add(call.ctx.seed_offset)))
}

fn resolve_randstr(call: Call) -> Result<Typed> {
    let mut call = call.expect(0, Param::Int)?;
    let length = call.constant(0, "length")?.and_then(|length| i32::try_from(length).ok());
    let length = length.unwrap_or(0);
    if length < 0 {
        let message = format!("The length of `randstr` cannot be negative, but is {length}.");
        let condition = "INVALID_PARAMETER_VALUE.LENGTH";
        return Err(Error::new(ErrorKind::Runtime, condition, "22023", message)
            .with("parameter", "`length`")
            .with("functionName", "`randstr`")
            .with("length", length));
    }
    call.args = vec![seed_at(&call, 1)?, Typed::literal(length)];
    call.finish(DataType::String)
}

fn randstr(input: &Input) -> Result<ArrayRef> {
    const ALPHABET: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let length = input.values::<i32>(1)?.at(0).unsigned_abs() as usize;
    Budget::default().spend(length.saturating_mul(input.rows))?;
    draw(input, |source| {
        input.map_text(|_, out| {
            let places = (0..length).map(|_| (source.next() as i32).unsigned_abs() as usize);
            out.extend(places.map(|place| char::from(ALPHABET[place % ALPHABET.len()])));
            Ok(())
        })
    })
}

/// `min + (max - min) * rand(seed)`, worked out in doubles.
fn uniform(call: Call) -> Result<Typed> {
    for (index, parameter) in ["min", "max"].into_iter().enumerate() {
        if !call.data_type(index).is_numeric() && *call.data_type(index) != DataType::Null {
            return Err(call.wrong_type(index, "NUMERIC"));
        }
        call.constant(index, parameter)?;
    }
    let (ctx, seed) = (call.ctx, seed_at(&call, 2)?);
    let result = uniform_type(call.data_type(0), call.data_type(1));
    let nullable =
        call.args.iter().take(2).any(|arg| arg.nullable) || (!ctx.ansi && is_decimal(&result));
    let mut call = call.cast(0, &DataType::Double)?.cast(1, &DataType::Double)?;
    call.args.truncate(2);
    let [min, max] = call.into_args()?;
    let width = crate::call(ctx, "-", vec![max, min.clone()])?;
    let offset = crate::call(ctx, "*", vec![width, crate::call(ctx, "rand", vec![seed])?])?;
    Ok(crate::cast(ctx, crate::call(ctx, "+", vec![min, offset])?, &result)?
        .with_nullable(nullable))
}

fn uniform_type(min: &DataType, max: &DataType) -> DataType {
    let rank = |data_type: &DataType| match data_type {
        DataType::Byte => 0,
        DataType::Short => 1,
        DataType::Integer => 2,
        DataType::Long => 3,
        DataType::Decimal { .. } => 4,
        DataType::Float => 5,
        _ => 6,
    };
    let holds = Digits::of(min).zip(Digits::of(max)).is_some_and(|(min, max)| min.holds(max));
    match if (rank(min), holds) > (rank(max), false) { min } else { max } {
        DataType::Null => DataType::Double,
        widest => widest.clone(),
    }
}

/// The generator of Spark's `rand` and `randn`, so that a seed gives the same numbers.
struct Xorshift {
    state: u64,
    spare_gaussian: Option<f64>,
}

impl Xorshift {
    fn new(seed: i64) -> Self {
        let seed = seed.to_be_bytes();
        let low = murmur3(&seed, 0x3c07_4a61);
        Self { state: u64::from(murmur3(&seed, low)) << 32 | u64::from(low), spare_gaussian: None }
    }

    fn next(&mut self) -> u64 {
        self.state ^= self.state << 21;
        self.state ^= self.state >> 35;
        self.state ^= self.state << 4;
        self.state
    }

    fn uniform(&mut self) -> f64 {
        let (high, low) = (self.next() & ((1 << 26) - 1), self.next() & ((1 << 27) - 1));
        (high << 27 | low) as f64 / (1_u64 << 53) as f64
    }

    /// Marsaglia's polar method, which yields two values at a time.
    fn gaussian(&mut self) -> f64 {
        if let Some(spare) = self.spare_gaussian.take() {
            return spare;
        }
        loop {
            let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let square = x * x + y * y;
            if square < 1.0 && square != 0.0 {
                let factor = (-2.0 * square.ln() / square).sqrt();
                self.spare_gaussian = Some(y * factor);
                return x * factor;
            }
        }
    }
}
