//! What a folder of Parquet files holds, in the terms of a Delta log.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use deltawire_delta::actions::Add;
use deltawire_delta::partition_value::{self, NULL_FOLDER_VALUE, unescape};
use deltawire_delta::scan::{ScanFile, read_footer};
use deltawire_delta::schema::merge;
use deltawire_functions::{Context, cast_array};
use deltawire_storage::{Store, encode_uri_path};
use deltawire_types::{
    DataType, Error, ErrorKind, Options, Result, ScalarValue, StructField, StructType, same_name,
};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::access::Access;
use crate::files::listing;

const CONCURRENT_FOOTERS: usize = 16;

/// At least one.
pub(super) async fn files(access: &Access, store: &Store) -> Result<Vec<ScanFile>> {
    let location = store.location();
    let mut listed = Vec::new();
    if store.is_folder(store.root()).await? {
        (_, listed) = listing::list(access, &[location.to_string()], &Options::default()).await?;
    }
    if listed.is_empty() {
        let message = format!("{location} is not a folder that holds files.");
        return Err(Error::new(ErrorKind::IllegalState, "DELTA_EMPTY_DIRECTORY", "42K03", message)
            .with("directory", location));
    }
    Ok(listed.into_iter().map(|listed| listed.file).collect())
}

/// The columns of all the files.
pub(super) async fn schema(store: &Store, files: &[ScanFile]) -> Result<StructType> {
    let reads = files.iter().map(|file| read_footer(store, file)).collect_vec();
    let mut footers = stream::iter(reads).buffered(CONCURRENT_FOOTERS);
    let mut merged = StructType::default();
    while let Some(footer) = footers.try_next().await? {
        merged = merge(&merged, &footer.schema()?)?;
    }
    Ok(merged)
}

/// An action without statistics for each file.
pub(super) fn describe(
    context: &Context,
    store: &Store,
    files: &[ScanFile],
    partitions: &StructType,
) -> Result<Vec<Add>> {
    let depth = store.root().parts().count();
    let describe = |file: &ScanFile| {
        let parts = file.path.as_ref().split('/').skip(depth).collect_vec();
        let name = parts.join("/");
        let folders = parts.iter().dropping_back(1).filter_map(|part| part.split_once('='));
        let folders = folders.map(|(column, text)| (unescape(column), text)).collect_vec();
        check_partitioning(&name, &folders, partitions)?;
        let values = partitions.iter().zip(&folders).map(|(field, (_, text))| {
            Ok((field.name.clone(), partition_text(context, field, text)?))
        });
        Ok(Add {
            path: encode_uri_path(&name),
            partition_values: values.collect::<Result<_>>()?,
            size: file.size as i64,
            modification_time: file.modified / 1_000_000,
            data_change: true,
            ..Add::default()
        })
    };
    files.iter().map(describe).collect()
}

fn check_partitioning(
    file: &str,
    folders: &[(String, &str)],
    partitions: &StructType,
) -> Result<()> {
    let condition = if folders.len() != partitions.len() {
        "DELTA_UNEXPECTED_NUM_PARTITION_COLUMNS_FROM_FILE_NAME"
    } else if !partitions.iter().zip(folders).all(|(it, (name, _))| same_name(&it.name, name)) {
        "DELTA_UNEXPECTED_PARTITION_COLUMN_FROM_FILE_NAME"
    } else {
        return Ok(());
    };
    let message = format!(
        "The file {file} is partitioned by ({}), but PARTITIONED BY gives ({}).",
        folders.iter().map(|(name, _)| name).join(", "),
        partitions.iter().map(|field| &field.name).join(", ")
    );
    Err(Error::analysis(condition, "KD009", message).with("path", file))
}

/// The value in a folder's name, as the log spells it.
fn partition_text(context: &Context, field: &StructField, escaped: &str) -> Result<Option<String>> {
    if escaped.is_empty() || escaped == NULL_FOLDER_VALUE {
        return Ok(None);
    }
    let (text, data_type) = (unescape(escaped), field.data_type.without_lengths());
    let texts: ArrayRef = Arc::new(StringViewArray::from(vec![text.as_str()]));
    let value = cast_array(context, &texts, &DataType::String, &data_type, true)?;
    if value.is_null(0) {
        let message = format!("The folder {}={escaped} does not name a {data_type}.", field.name);
        let kind = ErrorKind::IllegalState;
        return Err(Error::new(kind, "DELTA_FAILED_CAST_PARTITION_VALUE", "22018", message)
            .with("value", text)
            .with("dataType", data_type));
    }
    partition_value::format(&ScalarValue::try_from_array(&value, 0)?)
}
