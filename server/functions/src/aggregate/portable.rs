//! Aggregate and window functions as data, from which another process of this build makes them again.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::functions_aggregate::{
    approx_distinct, array_agg, average, bool_and_or, count, first_last, min_max, sum,
};
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{AggregateUDF, WindowFunctionDefinition, WindowUDF};
use datafusion_spark::function::aggregate::collect_set;
use deltawire_types::{DataType, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bitmap::{Bitmap, Bitwise};
use super::cardinality::Sketch;
use super::checked_sum::{CheckedSum, checked_sum};
use super::distinct::Distinct;
use super::edged::Edged;
use super::extreme::ExtremeBy;
use super::fold::{Fold, Folded};
use super::framed::{Framed, framed};
use super::histogram::Histogram;
use super::listagg::Join;
use super::metered::Metered;
use super::mode::Frequent;
use super::moments::{Merged, Product, Statistic};
use super::percentile::Percentile;
use super::quantile_summary::Quantiles;
use super::regression::Joint;
use super::top::Top;

#[derive(Serialize, Deserialize)]
pub enum PortableAggregate {
    /// One that has no parameters.
    Named(String),
    CheckedSum(DataType),
    ExtremeBy {
        greatest: bool,
    },
    Framed(Box<Self>),
    Metered {
        inner: Box<Self>,
        is_constant: bool,
    },
    Folded {
        kind: usize,
        is_distinct: bool,
        fold: Value,
        result: DataType,
    },
}

#[derive(Serialize, Deserialize)]
pub enum PortableWindow {
    Named(String),
    Aggregate(PortableAggregate),
    Edged { inner: Box<Self>, descending: bool, nulls_first: bool, has_start: bool },
}

/// How to take apart and make the aggregates of one type of [`Fold`].
#[derive(Clone, Copy)]
struct Kind {
    describe: fn(&AggregateUDF) -> Option<(Value, DataType)>,
    build: fn(Value, DataType) -> Option<Arc<AggregateUDF>>,
}

/// Each without and with `DISTINCT`.
const FOLDS: &[[Kind; 2]] = &[
    kinds::<Bitmap>(),
    kinds::<Bitwise>(),
    kinds::<Frequent>(),
    kinds::<Histogram>(),
    kinds::<Join>(),
    kinds::<Joint>(),
    kinds::<Merged<Joint>>(),
    kinds::<Merged<Product>>(),
    kinds::<Merged<Statistic>>(),
    kinds::<Percentile>(),
    kinds::<Product>(),
    kinds::<Quantiles>(),
    kinds::<Sketch>(),
    kinds::<Statistic>(),
    kinds::<Top>(),
];

const fn kinds<F: Fold + Serialize + DeserializeOwned>() -> [Kind; 2] {
    [kind::<F>(), kind::<Distinct<F>>()]
}

const fn kind<F: Fold + Serialize + DeserializeOwned>() -> Kind {
    Kind {
        describe: |function| {
            let Folded { fold, result, .. } = function.inner().downcast_ref::<Folded<F>>()?;
            Some((serde_json::to_value(fold.as_ref()).ok()?, result.clone()))
        },
        build: |fold, result| Some(Folded::udf(serde_json::from_value::<F>(fold).ok()?, result)),
    }
}

fn named_aggregates() -> [Arc<AggregateUDF>; 13] {
    [
        approx_distinct::approx_distinct_udaf(),
        array_agg::array_agg_udaf(),
        average::avg_udaf(),
        bool_and_or::bool_and_udaf(),
        bool_and_or::bool_or_udaf(),
        collect_set(),
        count::count_udaf(),
        crate::variant::merged_shapes(),
        first_last::first_value_udaf(),
        first_last::last_value_udaf(),
        min_max::max_udaf(),
        min_max::min_udaf(),
        sum::sum_udaf(),
    ]
}

impl PortableAggregate {
    /// An unknown function gives a description from which none, or another, is made. So compare.
    pub fn of(function: &AggregateUDF) -> Self {
        let inner = function.inner();
        if let Some(sum) = inner.downcast_ref::<CheckedSum>() {
            return Self::CheckedSum(sum.result.clone());
        }
        if let Some(extreme) = inner.downcast_ref::<ExtremeBy>() {
            return Self::ExtremeBy { greatest: extreme.greatest };
        }
        if let Some(framed) = inner.downcast_ref::<Framed>() {
            return Self::Framed(Self::of(&framed.inner).into());
        }
        if let Some(Metered { inner, is_constant }) = inner.downcast_ref() {
            return Self::Metered { inner: Self::of(inner).into(), is_constant: *is_constant };
        }
        for (kind, forms) in FOLDS.iter().enumerate() {
            for (form, is_distinct) in forms.iter().zip([false, true]) {
                if let Some((fold, result)) = (form.describe)(function) {
                    return Self::Folded { kind, is_distinct, fold, result };
                }
            }
        }
        Self::Named(function.name().to_owned())
    }

    pub fn to_udf(self) -> Result<Arc<AggregateUDF>> {
        Ok(match self {
            Self::Named(name) => {
                let found = named_aggregates().into_iter().find(|known| known.name() == name);
                found.ok_or_else(|| unknown(&name))?
            }
            Self::CheckedSum(result) => checked_sum(result),
            Self::ExtremeBy { greatest } => Arc::new(ExtremeBy::new(greatest).into()),
            Self::Framed(inner) => framed(inner.to_udf()?),
            Self::Metered { inner, is_constant } => {
                Arc::new(Metered { inner: inner.to_udf()?, is_constant }.into())
            }
            Self::Folded { kind, is_distinct, fold, result } => {
                let form = FOLDS.get(kind).map(|forms| forms[usize::from(is_distinct)]);
                form.and_then(|it| (it.build)(fold, result))
                    .ok_or_else(|| unknown("of this kind"))?
            }
        })
    }
}

impl PortableWindow {
    /// As for [`PortableAggregate::of`], compare what is made from it.
    pub fn of(function: &WindowUDF) -> Self {
        let Some(Edged { inner, order, has_start, .. }) = function.inner().downcast_ref() else {
            return Self::Named(function.name().to_owned());
        };
        let inner = match inner {
            WindowFunctionDefinition::WindowUDF(inner) => Self::of(inner),
            WindowFunctionDefinition::AggregateUDF(it) => {
                Self::Aggregate(PortableAggregate::of(it))
            }
        };
        let SortOptions { descending, nulls_first } = *order;
        Self::Edged { inner: inner.into(), descending, nulls_first, has_start: *has_start }
    }

    pub fn to_udf(self) -> Result<Arc<WindowUDF>> {
        match self {
            Self::Named(name) => {
                let found = all_default_window_functions().into_iter().find(|it| it.name() == name);
                found.ok_or_else(|| unknown(&name))
            }
            Self::Aggregate(_) => Err(unknown("of this kind")),
            Self::Edged { inner, descending, nulls_first, has_start } => {
                let inner = match *inner {
                    Self::Aggregate(inner) => inner.to_udf()?.into(),
                    inner => inner.to_udf()?.into(),
                };
                let order = SortOptions { descending, nulls_first };
                Ok(Arc::new(Edged::new(inner, order, has_start).into()))
            }
        }
    }
}

fn unknown(name: &str) -> Error {
    Error::internal(format!("There is no function {name}."))
}

/// For `#[serde(with)]`.
pub(super) mod orders {
    use arrow::compute::SortOptions;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(orders: &[SortOptions], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(orders.iter().map(|order| (order.descending, order.nulls_first)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<SortOptions>, D::Error> {
        let pairs = Vec::<(bool, bool)>::deserialize(from)?.into_iter();
        Ok(pairs.map(|(descending, nulls_first)| SortOptions { descending, nulls_first }).collect())
    }
}
