//! The server's AWS credentials, for a service other than S3.

use std::collections::BTreeMap;

use deltawire_types::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3, AwsCredentialProvider};

use super::settings::{INSTANCE_CREDENTIALS, Settings, misconfigured};

pub struct AwsAccount {
    pub credentials: AwsCredentialProvider,
    pub region: String,
}

impl AwsAccount {
    /// `own` settings override those of `storage`, and they the environment. Sends no request.
    pub fn read(
        storage: &BTreeMap<String, String>,
        own: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut settings = Settings::read(storage)?;
        settings.amend(own)?;
        let mut section = settings.s3;
        // It counts as credentials for S3. Here it would send for those of the machine.
        section.values.remove(&S3::SkipSignature);
        if !section.is_usable() {
            return Err(misconfigured(format!(
                "There are no credentials. Set aws_access_key_id and aws_secret_access_key, or \
                 aws_{INSTANCE_CREDENTIALS} to take those of the machine."
            )));
        }
        let region = section.get(S3::Region).map(str::to_owned);
        let region = region.ok_or_else(|| misconfigured("There is no aws_region.".to_owned()))?;
        // Only the builder of a bucket's client can choose among the ways to get credentials.
        let builder = AmazonS3Builder::new().with_bucket_name("unused").with_retry(section.retry);
        let builder = section.values.iter().fold(builder, |it, (key, to)| it.with_config(*key, to));
        let client = builder.build().map_err(|cause| misconfigured(format!("{cause}.")))?;
        Ok(Self { credentials: client.credentials().clone(), region })
    }
}
