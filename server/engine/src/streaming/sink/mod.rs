//! Where a stream's rows go.

mod delta;
mod memory;

use std::sync::Arc;

use arrow::array::AsArray;
use deltawire_syntax::plan::{
    HeldRows, OutputMode, Pickled, Plan, StorageLevel, StreamFunction, TableRef, WriteStream,
};
use deltawire_types::{Error, Options, Result, StructType};
use futures::TryStreamExt;
use uuid::Uuid;

use self::delta::DeltaSink;
pub(crate) use self::memory::MemoryTable;
use crate::resolve::{Relation, Resolver, ShowStyle};
use crate::write::illegal_option;
use crate::{Session, python};

/// A sink that was asked for, and has had no effect yet.
pub(super) enum Kind {
    Delta,
    Memory(String),
    Ready(Sink),
}

pub(super) enum Sink {
    Delta(DeltaSink),
    Memory(Arc<MemoryTable>, OutputMode),
    Console(ShowStyle),
    Nothing,
    EachBatch,
    EachRow(Pickled),
}

impl Kind {
    pub async fn of(resolver: &mut Resolver, request: &WriteStream) -> Result<Self> {
        let format = match (&request.function, &request.format, &request.target) {
            (Some(_), ..) => "function".to_owned(),
            (None, None, Some(name @ TableRef::Name(_))) if delta::exists(resolver, name).await => {
                "delta".to_owned()
            }
            (None, format, _) => resolver.format_or_default(format.as_deref()).to_lowercase(),
        };
        let has_layout = !request.partition_by.is_empty() || request.cluster_by.is_some();
        let kind = match (&request.function, format.as_str()) {
            (None, "delta") => return delta::check(resolver, request).map(|()| Self::Delta),
            (Some(function), _) => {
                resolver.session().require_python()?;
                Self::Ready(match function {
                    StreamFunction::EachBatch(_) => Sink::EachBatch,
                    StreamFunction::EachRow(writer) => Sink::EachRow(writer.clone()),
                })
            }
            (None, "memory") => Self::Memory(request.name.clone().ok_or_else(|| {
                let message = "The memory sink needs a queryName, which becomes that of its view.";
                Error::analysis("INVALID_OPTION_VALUE", "22023", message)
            })?),
            (None, "console") => Self::Ready(Sink::Console(console_style(&request.options)?)),
            (None, "noop") => Self::Ready(Sink::Nothing),
            _ => {
                let error = Error::unsupported(format_args!("a stream into the format '{format}'"));
                return Err(error.adding("Use delta, memory, console or foreachBatch."));
            }
        };
        if has_layout || matches!(request.target, Some(TableRef::Name(_))) {
            let message =
                "Only a stream into a Delta table takes toTable, partitionBy or clusterBy.";
            return Err(Error::analysis("UNSUPPORTED_FEATURE", "0A000", message));
        }
        Ok(kind)
    }

    pub fn needs_checkpoint(&self) -> bool {
        matches!(self, Self::Delta)
    }

    pub fn resumes(&self, mode: OutputMode) -> bool {
        !matches!(self, Self::Memory(_)) || mode == OutputMode::Complete
    }

    /// A memory sink's view appears in `starter`.
    pub async fn open(
        self,
        starter: &Session,
        own: &Arc<Session>,
        request: &WriteStream,
        schema: StructType,
        query: Uuid,
    ) -> Result<Sink> {
        Ok(match self {
            Self::Delta => Sink::Delta(DeltaSink::open(own, request, &schema, query).await?),
            Self::Memory(name) => {
                Sink::Memory(MemoryTable::create(starter, &name, schema), request.mode)
            }
            Self::Ready(sink) => sink,
        })
    }
}

impl Sink {
    pub fn description(&self) -> String {
        match self {
            Self::Delta(sink) => return format!("DeltaSink[{}]", sink.location),
            Self::Memory(..) => "MemorySink",
            Self::Console(_) => "ConsoleSink",
            Self::Nothing => "NoopSink",
            Self::EachBatch => "ForeachBatchSink",
            Self::EachRow(_) => "ForeachSink",
        }
        .to_owned()
    }

    /// Gives the rows back, held, if they are for `foreachBatch`.
    pub async fn write(
        &mut self,
        resolver: &mut Resolver,
        batch: i64,
        rows: Relation,
    ) -> Result<Option<HeldRows>> {
        match self {
            Self::Delta(sink) => sink.write(resolver, batch, rows).await?,
            Self::Memory(table, mode) => table.write(resolver, rows, *mode).await?,
            Self::Console(style) => print(resolver, batch, rows, *style).await?,
            Self::Nothing => discard(resolver, rows).await?,
            Self::EachBatch => return hold(resolver, rows).await.map(Some),
            Self::EachRow(writer) => {
                let output = resolver.executor().run(rows).await?;
                python::write_rows(resolver.session(), writer, batch, output).await?;
            }
        }
        Ok(None)
    }
}

async fn discard(resolver: &Resolver, rows: Relation) -> Result<()> {
    let mut output = resolver.executor().run(rows).await?;
    while output.batches.try_next().await?.is_some() {}
    Ok(())
}

/// The watermark must see every row exactly once, however much of them the reader takes.
async fn hold(resolver: &mut Resolver, rows: Relation) -> Result<HeldRows> {
    let kept = resolver.keep(rows, StorageLevel::MEMORY_AND_DISK)?;
    kept.rows.partition_count().await?;
    kept.rows.fill().await?;
    Ok(HeldRows(Arc::new(kept)))
}

async fn print(
    resolver: &mut Resolver,
    batch: i64,
    rows: Relation,
    style: ShowStyle,
) -> Result<()> {
    let held = Plan::Held(hold(resolver, rows).await?);
    let shown = resolver.show(&held, style)?;
    let mut output = resolver.executor().run(shown).await?;
    while let Some(rows) = output.batches.try_next().await? {
        let texts = rows.columns().first().and_then(|column| column.as_string_view_opt());
        for text in texts.into_iter().flatten().flatten() {
            tracing::info!("Batch: {batch}\n{text}");
        }
    }
    Ok(())
}

fn console_style(options: &Options) -> Result<ShowStyle> {
    let text = options.get("numRows").unwrap_or("20");
    let rows = text.trim().parse().map_err(|_| illegal_option("numRows", text, "a number"))?;
    let truncate = if options.flag("truncate")? == Some(false) { 0 } else { 20 };
    Ok(ShowStyle { rows, truncate, vertical: false, html: false })
}
