//! Gives each call to the cluster a time limit, which its client lacks, and a short error.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use hdfs_native::HdfsError;
use object_store::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Patience {
    cluster: Arc<str>,
    limit: Duration,
}

impl Patience {
    pub fn new(cluster: &str, limit: Duration) -> Self {
        Self { cluster: cluster.into(), limit }
    }

    pub async fn ask<T>(&self, call: impl Future<Output = hdfs_native::Result<T>>) -> Result<T> {
        self.wait(call.map_err(failure)).await
    }

    pub async fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let Ok(outcome) = tokio::time::timeout(self.limit, call).await else {
            let Self { cluster, limit } = self;
            return Err(failure(format!("{cluster} gave no answer for {limit:?}")));
        };
        outcome.map_err(|error| self.classified(error))
    }

    /// The stream ends with its first error.
    pub fn each<T: Send + 'static>(
        &self,
        items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let next = |(patience, mut items): (Self, BoxStream<'static, Result<T>>)| async move {
            let item = patience.wait(items.try_next()).await?;
            Ok(item.map(|item| (item, (patience, items))))
        };
        stream::try_unfold((self.clone(), items), next).boxed()
    }

    fn classified(&self, error: Error) -> Error {
        let Error::Generic { source, .. } = &error else { return error };
        let Some(cause) = source.downcast_ref::<HdfsError>() else { return error };
        // The other lines are the name node's stack.
        let text = cause.to_string();
        let (path, line) = (self.cluster.to_string(), text.lines().next().unwrap_or_default());
        let is_denial = is_exception(cause, "AccessControlException");
        match cause {
            HdfsError::FileNotFound(_) => Error::NotFound { path, source: line.into() },
            HdfsError::AlreadyExists(_) => Error::AlreadyExists { path, source: line.into() },
            // So it answers about a path that leads through a file.
            _ if is_denial && line.contains("is not a directory") => {
                Error::NotFound { path, source: line.into() }
            }
            _ if is_denial => Error::PermissionDenied { path, source: line.into() },
            _ => failure(format!("{path}: {line}")),
        }
    }
}

pub(super) fn is_exception(error: &HdfsError, name: &str) -> bool {
    matches!(error, HdfsError::RPCError(class, _) if class.ends_with(name))
}

pub(super) fn failure(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "HDFS", source: cause.into() }
}
