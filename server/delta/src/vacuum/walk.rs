//! Lists the files in a table's folder that are the table's to delete.

use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::PARALLEL_REQUESTS;
use crate::uniform::iceberg;
use crate::{Snapshot, physical_name};

#[derive(Default)]
pub(super) struct Found {
    pub(super) files: Vec<ObjectMeta>,
    pub(super) empty_folders: Vec<Path>,
    pub(super) folders: usize,
}

/// Passes over hidden names, such as the log's, over Iceberg's metadata, and over other tables
/// inside this one's folder.
pub(super) async fn search(snapshot: &Snapshot) -> Result<Found> {
    let store = snapshot.store();
    let partition_names: Vec<&str> = (snapshot.definition().partition_fields())
        .flat_map(|field| [field.name.as_str(), physical_name(field, snapshot.column_mapping())])
        .collect();
    let iceberg = snapshot.definition().has_iceberg().then(|| store.path(iceberg::FOLDER));
    let iceberg = iceberg.transpose()?;
    let is_visible = |path: &Path| {
        let name = path.filename().unwrap_or_default();
        if Some(path) == iceberg.as_ref() {
            return false;
        }
        !name.starts_with(['_', '.'])
            || name == "_change_data"
            || name.split_once('=').is_some_and(|(column, _)| partition_names.contains(&column))
    };

    let mut found = Found::default();
    let mut level = vec![store.root().clone()];
    while !level.is_empty() {
        let list = |folder: Path| async move {
            store.list_children(&folder).await.map(|children| (folder, children))
        };
        let listings = stream::iter(std::mem::take(&mut level)).map(list);
        let mut listings = listings.buffer_unordered(PARALLEL_REQUESTS);
        while let Some((folder, children)) = listings.try_next().await? {
            let has_log =
                children.common_prefixes.iter().any(|it| it.filename() == Some("_delta_log"));
            if has_log && folder != *store.root() {
                continue;
            }
            found.folders += 1;
            if store.has_folders()
                && children.objects.is_empty()
                && children.common_prefixes.is_empty()
            {
                found.empty_folders.push(folder);
            }
            found.files.extend(children.objects.into_iter().filter(|it| is_visible(&it.location)));
            level.extend(children.common_prefixes.into_iter().filter(is_visible));
        }
    }
    Ok(found)
}
