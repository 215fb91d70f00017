//! Finds the files that a reader's paths stand for.

use deltawire_delta::scan::ScanFile;
use deltawire_functions::records::invalid_option;
use deltawire_functions::{Context, TimeZone, Typed, try_cast};
use deltawire_storage::{Location, Store};
use deltawire_types::{DataType, Error, Options, Result, ScalarValue};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::glob;
use crate::access::{Access, Need};
use crate::errors::path_not_found;

#[derive(Clone)]
pub struct Listed {
    pub file: ScanFile,
    /// Folders below this one may name partition values.
    pub base: Path,
    /// Whether a path names the file or its own folder.
    pub is_direct: bool,
}

/// Every visible file at or below the paths, and a store that reaches them.
pub async fn list(
    access: &Access,
    paths: &[String],
    options: &Options,
) -> Result<(Option<Store>, Vec<Listed>)> {
    let name_filter = options.get("pathGlobFilter").map(glob::compile).transpose()?;
    let base_path = options.get("basePath").map(Location::parse).transpose()?;
    let mut first: Option<Store> = None;
    let mut listed = Vec::new();
    for path in paths {
        let store = access.store(&Location::parse(path)?, Need::Read)?;
        if first.get_or_insert_with(|| store.clone()).location().origin()
            != store.location().origin()
        {
            return Err(Error::unsupported("reading from several object stores at once"));
        }
        for root in expand(&store).await? {
            let (folder, files) = match store.head(&root).await? {
                Some(file) => (root.parent().unwrap_or_default(), vec![file]),
                None => (root.clone(), store.list(&root).await?),
            };
            let base = match &base_path {
                Some(base) if base.contains(&store.locate(&folder)) => base.path(),
                Some(base) => {
                    let expected = format!("a folder that holds {}", store.locate(&root));
                    return Err(invalid_option("basePath", &base.to_string(), &expected));
                }
                None => &folder,
            };
            for file in files {
                let below: Vec<_> =
                    file.location.prefix_match(&folder).into_iter().flatten().collect();
                let name = file.location.filename().unwrap_or_default();
                let wanted = name_filter.as_ref().is_none_or(|filter| filter.is_match(name));
                if wanted
                    && !below.iter().any(|part| is_hidden(part.as_ref()))
                    // A cloud store lists the marker of a folder as an empty file.
                    && (file.size > 0 || store.head(&file.location).await?.is_some())
                {
                    let is_direct = below.len() == 1;
                    listed.push(Listed { file: scan_file(&file), base: base.clone(), is_direct });
                }
            }
        }
    }
    Ok((first, listed))
}

/// Applies the options `modifiedAfter` and `modifiedBefore`.
pub fn keep_modified(context: &Context, listed: &mut Vec<Listed>, options: &Options) -> Result<()> {
    let moment = |key: &str| -> Result<Option<i64>> {
        let Some(text) = options.get(key) else { return Ok(None) };
        let mut context = context.clone();
        if let Some(zone) = options.get("timeZone") {
            context.time_zone = TimeZone::parse(zone)?;
        }
        match try_cast(&context, Typed::literal(text), &DataType::Timestamp)?.constant()? {
            Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => Ok(Some(micros)),
            _ => {
                let message =
                    format!("The option '{key}' must be like 2020-06-01T13:00:00, not '{text}'.");
                Err(Error::analysis("INVALID_OPTION_VALUE", "22023", message))
            }
        }
    };
    let (after, before) = (moment("modifiedAfter")?, moment("modifiedBefore")?);
    listed.retain(|listed| {
        let modified = listed.file.modified_micros();
        after.is_none_or(|after| modified > after) && before.is_none_or(|before| modified < before)
    });
    Ok(())
}

/// The files and folders that the store's location matches. A name that exists is no pattern.
async fn expand(store: &Store) -> Result<Vec<Path>> {
    if exists(store, store.root()).await? {
        return Ok(vec![store.root().clone()]);
    }
    let mut roots = Vec::new();
    for pattern in glob::spread_paths(store.root().as_ref())? {
        for path in candidates(store, &pattern).await? {
            if exists(store, &path).await? {
                roots.push(path);
            }
        }
    }
    roots.sort();
    roots.dedup();
    if roots.is_empty() { Err(path_not_found(store.location())) } else { Ok(roots) }
}

/// What a pattern may match, if each of its parts is about one name.
async fn candidates(store: &Store, pattern: &str) -> Result<Vec<Path>> {
    let mut found = vec![Path::default()];
    for part in pattern.split('/') {
        let pattern = glob::is_pattern(part).then(|| glob::compile(part)).transpose()?;
        let mut next = Vec::new();
        for folder in found {
            let Some(pattern) = &pattern else {
                next.push(store.locate(&folder).join(part)?.path().clone());
                continue;
            };
            if store.is_folder(&folder).await? {
                let children = store.list_children(&folder).await?;
                let files = children.objects.into_iter().map(|file| file.location);
                let children = files.chain(children.common_prefixes);
                next.extend(children.filter(|c| c.filename().is_some_and(|n| pattern.is_match(n))));
            }
        }
        found = next;
    }
    Ok(found)
}

pub async fn exists(store: &Store, path: &Path) -> Result<bool> {
    Ok(store.is_folder(path).await? || store.head(path).await?.is_some())
}

fn is_hidden(name: &str) -> bool {
    (name.starts_with('_') && !name.contains('='))
        || name.starts_with('.')
        || name.ends_with("._COPYING_")
}

fn scan_file(file: &ObjectMeta) -> ScanFile {
    ScanFile {
        name: file.location.to_string(),
        path: file.location.clone(),
        size: file.size,
        modified: file.last_modified.timestamp_nanos_opt().unwrap_or_default(),
        ..ScanFile::default()
    }
}
