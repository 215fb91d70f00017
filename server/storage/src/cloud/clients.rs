//! Builds the client of a bucket from the operator's settings. Nothing here sends a request.

use std::sync::Arc;

use deltawire_types::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::{ObjectStore, StaticCredentialProvider};

use super::failure::Censor;
use super::settings::{INSTANCE_CREDENTIALS, Key, Section, Settings, misconfigured};
use crate::hdfs::Hdfs;
use crate::origin::{Bucket, Service};

const AZURE_EMULATOR_ACCOUNT: &str = "devstoreaccount1";

type Built = object_store::Result<Arc<dyn ObjectStore>>;

impl Settings {
    /// With the cluster, if it is the client of one.
    pub(super) fn client(
        &self,
        bucket: &Bucket,
        censor: &Censor,
    ) -> Result<(Arc<dyn ObjectStore>, Option<Hdfs>)> {
        let built = match bucket.service {
            Service::Hdfs => {
                let cluster = Hdfs::open(&self.hdfs, bucket)?;
                return Ok((Arc::new(cluster.clone()), Some(cluster)));
            }
            Service::S3 => s3(&self.s3, bucket),
            Service::Azure => azure(&self.azure, bucket),
            Service::Google => google(&self.google, bucket),
        };
        built?.map(|client| (client, None)).map_err(|cause| {
            let (place, cause) = (&bucket.spelling, censor.describe(&cause));
            misconfigured(format!("The server's settings for {place} cannot be used: {cause}"))
        })
    }

    pub(super) fn censor(&self) -> Censor {
        Censor::new(self.s3.secrets().chain(self.azure.secrets()).chain(self.google.secrets()))
    }

    /// Refuses a URL that names another Azure account than the operator's.
    pub(super) fn check_account(&self, bucket: &Bucket) -> Result<()> {
        let emulated = self.azure.is_on(Azure::UseEmulator).then_some(AZURE_EMULATOR_ACCOUNT);
        match &bucket.account {
            Some(named) if Some(&**named) != self.azure.get(Azure::AccountName).or(emulated) => {
                Err(misconfigured(format!(
                    "The server is not set up for the Azure account '{named}'. \
                     The operator names its account in azure_storage_account_name."
                )))
            }
            _ => Ok(()),
        }
    }
}

fn s3(section: &Section<S3>, bucket: &Bucket) -> Result<Built> {
    check(section, bucket, "aws_access_key_id and aws_secret_access_key")?;
    // In this style the endpoint is one bucket's own, and would answer for any other name.
    if let Some((_, host)) = section.get(S3::Endpoint).and_then(|url| url.split_once("://"))
        && section.is_on(S3::VirtualHostedStyleRequest)
        && !host.starts_with(&format!("{}.", bucket.name))
    {
        let place = &bucket.spelling;
        return Err(misconfigured(format!("The server's aws_endpoint is not that of {place}.")));
    }
    let builder =
        AmazonS3Builder::new().with_bucket_name(&bucket.name).with_retry(section.retry.clone());
    let builder = section.values.iter().fold(builder, |it, (key, to)| it.with_config(*key, to));
    Ok(builder.build().map(|client| Arc::new(client) as _))
}

fn azure(section: &Section<Azure>, bucket: &Bucket) -> Result<Built> {
    check(section, bucket, "azure_storage_account_name and azure_storage_account_key")?;
    let builder = MicrosoftAzureBuilder::new()
        .with_container_name(&bucket.name)
        .with_retry(section.retry.clone());
    let builder = section.values.iter().fold(builder, |it, (key, to)| it.with_config(*key, to));
    Ok(builder.build().map(|client| Arc::new(client) as _))
}

fn google(section: &Section<Google>, bucket: &Bucket) -> Result<Built> {
    check(section, bucket, "google_application_credentials")?;
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(&bucket.name)
        .with_retry(section.retry.clone());
    if section.is_on(Google::SkipSignature) {
        // Its writes would look for credentials all the same, at the metadata address.
        let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        builder = builder.with_credentials(Arc::new(none));
    }
    let builder = section.values.iter().fold(builder, |it, (key, to)| it.with_config(*key, to));
    Ok(builder.build().map(|client| Arc::new(client) as _))
}

fn check<K: Key>(section: &Section<K>, bucket: &Bucket, usual: &str) -> Result<()> {
    let (prefix, place) = (K::PREFIX, &bucket.spelling);
    // Left without credentials, a client would ask the machine's metadata address for some.
    if !section.is_usable() {
        return Err(misconfigured(format!(
            "The server has no credentials for {place}. The operator can set {usual}, or \
             {prefix}{INSTANCE_CREDENTIALS} to take those of the machine."
        )));
    }
    // The clients panic on an endpoint that is no URL.
    let is_url = |url: &str| {
        let secure = url.starts_with("https://");
        (secure || url.starts_with("http://") && section.is_on(K::ALLOW_HTTP))
            && url.parse::<http::Uri>().is_ok()
    };
    if !section.get(K::ENDPOINT).is_none_or(is_url) {
        return Err(misconfigured(format!(
            "The server's {} must be a URL that starts with https://, or with http:// if \
             {prefix}allow_http is true.",
            K::ENDPOINT.as_ref()
        )));
    }
    Ok(())
}
