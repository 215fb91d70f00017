//! A streamed file, with a time limit on each step.

use async_trait::async_trait;
use futures::FutureExt;
use object_store::{MultipartUpload, PutPayload, PutResult, Result, UploadPart};

use super::calls::Patience;

#[derive(Debug)]
pub(super) struct Upload {
    pub open: Box<dyn MultipartUpload>,
    pub patience: Patience,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (part, patience) = (self.open.put_part(data), self.patience.clone());
        async move { patience.wait(part).await }.boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.patience.wait(self.open.complete()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.patience.wait(self.open.abort()).await
    }
}
