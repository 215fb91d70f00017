//! Single values: in partition tuples, and as bounds.

use std::cmp::Ordering;

use apache_avro::types::Value;
use deltawire_types::{DataType, ScalarValue};
use serde_json::{Value as Json, json};

#[derive(Clone, Debug)]
pub(super) enum Datum {
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    /// Its digits, and how many bytes Avro gives it.
    Decimal(i128, usize),
    Text(String),
    Bytes(Vec<u8>),
}

impl Datum {
    /// `None` for a NULL.
    pub(super) fn of(value: ScalarValue) -> Option<Self> {
        use ScalarValue as V;
        Some(match value {
            V::Boolean(value) => Self::Boolean(value?),
            V::Int8(value) => Self::Int(value?.into()),
            V::Int16(value) => Self::Int(value?.into()),
            V::Int32(value) | V::Date32(value) => Self::Int(value?),
            V::Int64(value) | V::TimestampMicrosecond(value, _) => Self::Long(value?),
            V::Float32(value) => Self::Float(value?),
            V::Float64(value) => Self::Double(value?),
            V::Decimal128(value, precision, _) => Self::Decimal(value?, decimal_bytes(precision)),
            V::Utf8View(value) => Self::Text(value?),
            V::Binary(value) => Self::Bytes(value?),
            _ => return None,
        })
    }

    pub(super) fn from_avro(value: &Value) -> Option<Self> {
        let decimal = |bytes: &[u8]| {
            let sign = if *bytes.first()? > 127 { -1 } else { 0 };
            let digits = bytes.iter().fold(sign, |high, byte| high << 8 | i128::from(*byte));
            Some(Self::Decimal(digits, bytes.len()))
        };
        Some(match value {
            Value::Boolean(value) => Self::Boolean(*value),
            Value::Int(value) | Value::Date(value) => Self::Int(*value),
            Value::Long(value) | Value::TimestampMicros(value) => Self::Long(*value),
            Value::Float(value) => Self::Float(*value),
            Value::Double(value) => Self::Double(*value),
            Value::Decimal(value) => decimal(&Vec::try_from(value).ok()?)?,
            Value::Fixed(_, bytes) => decimal(bytes)?,
            Value::String(value) => Self::Text(value.clone()),
            Value::Bytes(value) => Self::Bytes(value.clone()),
            _ => return None,
        })
    }

    pub(super) fn into_avro(self) -> Value {
        match self {
            Self::Boolean(value) => Value::Boolean(value),
            Self::Int(value) => Value::Int(value),
            Self::Long(value) => Value::Long(value),
            Self::Float(value) => Value::Float(value),
            Self::Double(value) => Value::Double(value),
            Self::Decimal(digits, size) => Value::Fixed(size, last_bytes(digits, size)),
            Self::Text(value) => Value::String(value),
            Self::Bytes(value) => Value::Bytes(value),
        }
    }

    pub(super) fn into_bound(self) -> Value {
        Value::Bytes(match self {
            Self::Boolean(value) => vec![value.into()],
            Self::Int(value) => value.to_le_bytes().into(),
            Self::Long(value) => value.to_le_bytes().into(),
            Self::Float(value) => value.to_le_bytes().into(),
            Self::Double(value) => value.to_le_bytes().into(),
            Self::Decimal(digits, _) => {
                let sign_bits = digits.leading_zeros().max(digits.leading_ones()) as usize;
                last_bytes(digits, (128 - sign_bits) / 8 + 1)
            }
            Self::Text(value) => value.into(),
            Self::Bytes(value) => value,
        })
    }

    pub(super) fn is_nan(&self) -> bool {
        matches!(self, Self::Float(it) if it.is_nan())
            || matches!(self, Self::Double(it) if it.is_nan())
    }

    /// For two values of one column.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(left), Self::Boolean(right)) => left.cmp(right),
            (Self::Int(left), Self::Int(right)) => left.cmp(right),
            (Self::Long(left), Self::Long(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => left.total_cmp(right),
            (Self::Double(left), Self::Double(right)) => left.total_cmp(right),
            (Self::Decimal(left, _), Self::Decimal(right, _)) => left.cmp(right),
            (Self::Text(left), Self::Text(right)) => left.cmp(right),
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            _ => Ordering::Equal,
        }
    }
}

/// The Avro type of single values. `id` makes the name of a decimal unique.
pub(crate) fn avro_type(data_type: &DataType, id: i32) -> Json {
    match data_type {
        DataType::Boolean => "boolean".into(),
        DataType::Byte | DataType::Short | DataType::Integer => "int".into(),
        DataType::Long => "long".into(),
        DataType::Float => "float".into(),
        DataType::Double => "double".into(),
        DataType::Binary => "bytes".into(),
        DataType::Date => json!({"type": "int", "logicalType": "date"}),
        DataType::Timestamp | DataType::TimestampNtz => json!({
            "type": "long",
            "logicalType": "timestamp-micros",
            "adjust-to-utc": *data_type == DataType::Timestamp,
        }),
        DataType::Decimal { precision, scale } => json!({
            "type": "fixed",
            "name": format!("decimal_{id}"),
            "size": decimal_bytes(*precision),
            "logicalType": "decimal",
            "precision": precision,
            "scale": scale,
        }),
        _ => "string".into(),
    }
}

fn decimal_bytes(precision: u8) -> usize {
    let limit = 10_u128.saturating_pow(precision.into());
    (1..16).find(|bytes| 1 << (8 * bytes - 1) >= limit).unwrap_or(16)
}

fn last_bytes(digits: i128, count: usize) -> Vec<u8> {
    digits.to_be_bytes().into_iter().skip(16_usize.saturating_sub(count)).collect()
}
