//! `listagg`: a group's strings or bytes, joined.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder};
use arrow::compute::{SortOptions, cast as arrow_cast};
use datafusion::logical_expr::SortExpr;
use datafusion::logical_expr::expr::AggregateFunction;
use deltawire_types::{DataType, Result, ScalarValue};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::fold::{Fold, Folded, argument};
use super::ordering::invalid_ordering;
use super::packed::{Keyed, Packed, parts};
use crate::call::{Call, Param};
use crate::input::wrong_array;
use crate::registry::Function;
use crate::scalar::sort_key::ordered_key;
use crate::{Typed, errors};

pub(super) const FUNCTIONS: &[Function] = &[Function::aggregate("listagg", 1..=2, resolve)
    .aliases(&["string_agg"])
    .named_with_defaults(&["NULL"])];

fn resolve(call: Call, scope: Scope) -> Result<Typed> {
    let keys = &scope.modifiers.within_group;
    if !keys.is_empty() {
        scope.require_whole_partition(&call)?;
    }
    let is_value = |key: &Typed| call.args.first().is_some_and(|value| value.expr == key.expr);
    if scope.modifiers.distinct && !keys.iter().all(|(key, _)| is_value(key)) {
        let condition = "INVALID_WITHIN_GROUP_EXPRESSION.MISMATCH_WITH_DISTINCT_INPUT";
        return Err(invalid_ordering(
            &call,
            condition,
            "with DISTINCT, it must order by its value",
        ));
    }
    keys.iter().try_for_each(|(key, _)| call.require_ordering(&key.data_type))?;
    let is_binary = |index| *call.data_type(index) == DataType::Binary;
    let joins_bytes = is_binary(0);
    if *call.data_type(1) != DataType::Null && joins_bytes != is_binary(1) {
        return Err(call.mismatch(errors::DIFFERENT_TYPES, "it mixes BINARY with STRING"));
    }
    let mut call = call.expect_each(if joins_bytes { Param::Binary } else { Param::Str })?;
    let delimiter = match call.constant(1, "delimiter")? {
        Some(ScalarValue::Utf8View(Some(text))) => text.into_bytes(),
        Some(ScalarValue::Binary(Some(bytes))) => bytes,
        _ => Vec::new(),
    };
    let result = call.data_type(0).clone();
    call.args.truncate(1);
    let (keys, order): (Vec<Typed>, Vec<SortOptions>) =
        keys.iter().map(|(key, order)| ordered_key(key.clone(), *order)).unzip();
    call.args.extend(keys);
    Ok(scope.fold(Join { delimiter, order }, call.args, result))
}

/// Has a `listagg` without an order of its own join its values by `keys`.
pub(super) fn order_by(call: &mut AggregateFunction, keys: &[SortExpr]) {
    let Some(Folded { fold, result, .. }) = call.func.inner().downcast_ref::<Folded<Join>>() else {
        return;
    };
    if fold.order.is_empty() {
        let order = keys.iter().map(|key| SortOptions::new(!key.asc, key.nulls_first)).collect();
        call.func = Folded::udf(Join { delimiter: fold.delimiter.clone(), order }, result.clone());
        call.params.args.extend(keys.iter().map(|key| key.expr.clone()));
    }
}

/// Its arguments are the value, and a key for each part of `order`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Join {
    delimiter: Vec<u8>,
    #[serde(with = "super::portable::orders")]
    order: Vec<SortOptions>,
}

impl Fold for Join {
    type State = Keyed;
    const NEEDED: usize = 1;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Keyed, usize) -> Result<()>> {
        let values = argument(args, 0)?;
        let (texts, bytes) = (values.as_string_view_opt(), values.as_binary_opt::<i32>());
        let keys = Packed::new(args.get(1..).unwrap_or_default(), &self.order)?;
        Ok(move |list: &mut Keyed, row: usize| {
            let value = match (texts, bytes) {
                (Some(texts), _) => texts.value(row).as_bytes(),
                (_, Some(bytes)) => bytes.value(row),
                _ => return Err(wrong_array(values)),
            };
            list.push(keys.at(row), value);
            Ok(())
        })
    }

    fn save(&self, list: &mut Keyed, out: &mut Vec<u8>) {
        list.save(out);
    }

    fn merge(&self, list: &mut Keyed, saved: &[u8]) -> Result<()> {
        parts(saved).tuples().for_each(|(key, value)| list.push(key, value));
        Ok(())
    }

    fn finish(&self, lists: &mut [Keyed], result: &DataType) -> Result<ArrayRef> {
        let values = lists.iter().flat_map(Keyed::values);
        let size: usize = values.map(|value| value.len() + self.delimiter.len()).sum();
        if i32::try_from(size).is_err() {
            return Err(errors::too_large("over 2 GiB of text"));
        }
        let mut joined = BinaryBuilder::with_capacity(lists.len(), size);
        for list in lists {
            list.sort(usize::MAX);
            let values = list.values().collect_vec();
            joined.append_option(
                (!values.is_empty()).then(|| values.join(self.delimiter.as_slice())),
            );
        }
        let joined: ArrayRef = Arc::new(joined.finish());
        Ok(arrow_cast(&joined, &result.to_arrow())?)
    }

    fn allocated(list: &Keyed) -> usize {
        list.allocated()
    }
}
