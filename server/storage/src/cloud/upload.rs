//! A multipart upload that is aborted when it is dropped, as stores charge for its parts until then.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt};
use object_store::{MultipartUpload, PutPayload, PutResult, Result, UploadPart};

use super::failure::{Censor, carrying, storage_error};

pub(super) struct Upload {
    /// `None` once it is completed or aborted.
    open: Option<Box<dyn MultipartUpload>>,
    censor: Arc<Censor>,
}

impl Upload {
    pub fn new(open: Box<dyn MultipartUpload>, censor: Arc<Censor>) -> Self {
        Self { open: Some(open), censor }
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let Some(open) = &mut self.open else { return std::future::ready(Err(ended())).boxed() };
        let censor = Arc::clone(&self.censor);
        open.put_part(data).map_err(move |error| censor.clean(error)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let completed = self.open.as_mut().ok_or_else(ended)?.complete().await;
        let completed = completed.map_err(|error| self.censor.clean(error))?;
        self.open = None;
        Ok(completed)
    }

    /// Never fails, as that would hide the error which led here.
    async fn abort(&mut self) -> Result<()> {
        if let Some(open) = self.open.take() {
            abort(open, Arc::clone(&self.censor)).await;
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(open), Ok(runtime)) = (self.open.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(abort(open, Arc::clone(&self.censor)));
        }
    }
}

impl std::fmt::Debug for Upload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Upload")
    }
}

async fn abort(mut open: Box<dyn MultipartUpload>, censor: Arc<Censor>) {
    if let Err(error) = open.abort().await {
        tracing::warn!(error = censor.describe(&error), "an abandoned upload was not aborted");
    }
}

fn ended() -> object_store::Error {
    carrying(storage_error("The upload has ended.".into()))
}
