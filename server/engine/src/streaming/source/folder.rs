//! A folder of plain files as a source. Each name is read once, the oldest files first.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::DataType as Arrow;
use async_trait::async_trait;
use deltawire_delta::scan::Hidden;
use deltawire_functions::records::{Lacking, refuse};
use deltawire_storage::Location;
use deltawire_types::{Error, ErrorKind, Options, Result, StructType, same_name};
use itertools::Itertools;

use super::{Limits, Offset, Run, Slice, Source, other_sources};
use crate::access::Need;
use crate::files::listing::{self, Listed};
use crate::files::{self};
use crate::resolve::{Resolver, wait};
use crate::streaming::state::{Encoded, Layout, State};

const LACKING: &Lacking = &[
    ("cleanSource", Some("off")),
    ("fileNameOnly", Some("false")),
    ("maxFileAge", None),
    ("modifiedAfter", None),
    ("modifiedBefore", None),
];

struct FolderSource {
    format: String,
    path: String,
    is_remote: bool,
    schema: StructType,
    options: Options,
    limits: Limits,
    /// The names that committed batches have read.
    seen: State,
    /// Files that no batch has taken, the next one last. They spare a listing for each batch.
    waiting: Vec<Listed>,
    is_finite: bool,
    /// What `next` took, for the `read` that follows it.
    taken: Vec<Listed>,
}

pub(crate) fn open(
    resolver: &mut Resolver,
    format: &str,
    paths: &[String],
    declared: Option<&StructType>,
    options: &Options,
) -> Result<(Box<dyn Source>, Slice)> {
    if ["kafka", "socket", "rate-micro-batch", "statestore"].iter().any(|it| same_name(it, format))
    {
        return Err(Error::unsupported(format_args!("the source '{format}'")));
    }
    refuse(options, LACKING)?;
    let mut options = options.clone();
    let Ok(path) = paths.iter().cloned().chain(options.remove("path")).exactly_one() else {
        return Err(illegal("A stream of files needs one path."));
    };
    if options.get("maxFilesPerTrigger").and(options.get("maxBytesPerTrigger")).is_some() {
        return Err(illegal("Give either maxFilesPerTrigger or maxBytesPerTrigger, not both."));
    }
    let infers = resolver.session().settings().flag("spark.sql.streaming.schemaInference")?;
    if declared.is_none() && infers != Some(true) && !same_name(format, "text") {
        return Err(illegal(
            "A stream of files needs a schema, as later files could change one that is inferred. \
             Give one, or set spark.sql.streaming.schemaInference.",
        ));
    }
    let (env, paths) = (resolver.file_env(), [path.clone()]);
    let (schema, _) = wait(files::read(&env, format, &paths, declared.cloned(), &options))?;
    let layout = Layout {
        operator: "files",
        functions: Vec::new(),
        keys: vec![Arrow::Utf8],
        values: Vec::new(),
    };
    let source = FolderSource {
        format: format.to_owned(),
        is_remote: !Location::parse(&path)?.is_local(),
        path,
        schema,
        limits: Limits::of(&options)?,
        options,
        seen: State::new(layout, &resolver.executor().resources.pool)?,
        waiting: Vec::new(),
        is_finite: false,
        taken: Vec::new(),
    };
    let empty = wait(source.slice(resolver, Vec::new()))?;
    Ok((Box::new(source), empty))
}

impl FolderSource {
    /// The files that no committed batch has read.
    async fn list(&self, resolver: &Resolver) -> Result<Vec<Listed>> {
        let paths = std::slice::from_ref(&self.path);
        let (_, listed) = listing::list(resolver.access(), paths, &self.options).await?;
        let keys = self.keys(listed.iter().map(|it| it.file.name.as_str()))?;
        let is_new = |(_, key): &(Listed, &[u8])| self.seen.get(key).is_none();
        let mut new =
            listed.into_iter().zip(keys.iter()).filter(is_new).map(|it| it.0).collect_vec();
        new.sort_by(|a, b| (b.file.modified, &b.file.name).cmp(&(a.file.modified, &a.file.name)));
        if self.options.flag("latestFirst")? == Some(true) {
            new.reverse();
        }
        Ok(new)
    }

    fn keys<'a>(&self, names: impl ExactSizeIterator<Item = &'a str>) -> Result<Encoded> {
        let count = names.len();
        self.seen.keys.encode(&[Arc::new(StringArray::from_iter_values(names))], count)
    }

    async fn slice(&self, resolver: &Resolver, listed: Vec<Listed>) -> Result<Slice> {
        let store = resolver.access().store(&Location::parse(&self.path)?, Need::Read)?;
        let (env, declared) = (resolver.file_env(), Some(self.schema.clone()));
        let (stored, table) =
            files::read_listed(&env, &self.format, Some(store), listed, declared, &self.options)
                .await?;
        let mut hidden = files::metadata(&self.format).field();
        hidden.name = Hidden::metadata_name(&self.schema);
        Ok(Slice::Files { table, stored, shown: self.schema.clone(), hidden: Some(hidden) })
    }
}

#[async_trait]
impl Source for FolderSource {
    fn description(&self) -> String {
        format!("FileStreamSource[{}]", self.path)
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    async fn first_offset(&self, _: &mut Resolver) -> Result<Offset> {
        Ok(Offset::Folder { batches: 0, files: Vec::new() })
    }

    async fn prepare(&mut self, resolver: &mut Resolver, _: &Offset, run: Run) -> Result<()> {
        if run.is_finite {
            (self.waiting, self.is_finite) = (self.list(resolver).await?, true);
        }
        Ok(())
    }

    async fn next(
        &mut self,
        resolver: &mut Resolver,
        start: &Offset,
        is_limited: bool,
    ) -> Result<Offset> {
        let Offset::Folder { batches, .. } = start else { return Err(other_sources()) };
        let Limits { files, bytes } = if is_limited { self.limits } else { Limits::NONE };
        let may_be_stale =
            self.waiting.len() as u64 <= files || self.options.flag("latestFirst")? == Some(true);
        if may_be_stale && !self.is_finite {
            self.waiting = self.list(resolver).await?;
        }
        self.taken.clear();
        let mut size = 0_u64;
        while (self.taken.len() as u64) < files
            && let Some(next) = self.waiting.pop_if(|it| {
                size = size.saturating_add(it.file.size);
                size <= bytes || self.taken.is_empty()
            })
        {
            self.taken.push(next);
        }
        if self.taken.is_empty() {
            return Ok(start.clone());
        }
        let files = self.taken.iter().map(|it| it.file.name.clone()).collect();
        Ok(Offset::Folder { batches: batches.saturating_add(1), files })
    }

    async fn read(
        &mut self,
        resolver: &mut Resolver,
        start: &Offset,
        end: &Offset,
    ) -> Result<Slice> {
        let Offset::Folder { files, .. } = end else { return Err(other_sources()) };
        let mut taken = std::mem::take(&mut self.taken);
        if taken.is_empty() && start != end {
            let listed = self.list(resolver).await?.into_iter();
            let mut listed: HashMap<_, _> = listed.map(|it| (it.file.name.clone(), it)).collect();
            taken = files
                .iter()
                .map(|name| listed.remove(name).ok_or_else(|| gone(name)))
                .try_collect()?;
            self.waiting.retain(|it| listed.contains_key(&it.file.name));
        }
        self.slice(resolver, taken).await
    }

    fn commit(&mut self, end: &Offset) -> Result<()> {
        let Offset::Folder { files, .. } = end else { return Err(other_sources()) };
        for key in self.keys(files.iter().map(String::as_str))?.iter() {
            if self.seen.get(key).is_none() {
                self.seen.put(key, &[], None);
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut State> {
        Some(&mut self.seen)
    }
}

fn gone(name: &str) -> Error {
    let message = format!("The stream must read {name} again, which is no longer there.");
    Error::new(ErrorKind::Execution, "FAILED_READ_FILE.FILE_NOT_EXIST", "KD001", message)
}

fn illegal(message: &str) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_OPTION_VALUE", "22023", message)
}
