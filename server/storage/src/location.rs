//! Where a file or folder is.
//!
//! A path has two spellings. Users and object stores give it as it is on disk, where `%41` is three
//! characters. The Delta log gives it as a URI, where the same name is `%2541`.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use deltawire_types::{Error, ErrorKind, Result};
use object_store::path::Path;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::origin::{Bucket, Origin, Service};

const LONGEST_KEY: usize = 1024;

/// What `java.net.URI` refuses in a path, and `:`, which could pass for the end of a scheme.
const ESCAPED_IN_URI: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b':')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// An absolute place, without `.`, `..` or a trailing slash. It prints as Spark prints it:
/// `file:/data/two words`, or `s3a://bucket/two words`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    origin: Origin,
    path: Path,
}

impl Location {
    /// Reads a path as a user writes it. Nothing is unescaped, and a relative path starts at the
    /// server's working directory.
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(invalid(text, "it is empty"));
        }
        let (origin, path) = split_origin(text)?;
        if origin.is_some() || path.starts_with('/') {
            return Self::new(origin.unwrap_or(Origin::Disk), path);
        }
        let base = std::env::current_dir().map_err(|cause| invalid(text, cause))?;
        Self::new(Origin::Disk, &format!("{}/{path}", base.to_string_lossy()))
    }

    /// Whether a user's path stands on its own, needing no folder to start from.
    pub fn is_absolute(text: &str) -> bool {
        text.starts_with('/') || split_scheme(text).is_some()
    }

    /// A place below this one. `relative` is not unescaped, and may hold several parts.
    pub fn join(&self, relative: &str) -> Result<Self> {
        Self::new(self.origin.clone(), &format!("/{}/{relative}", self.path))
    }

    /// Reads a percent-encoded path from a Delta log: absolute, or relative to this location.
    /// Only a path with a scheme can lead to another store.
    pub fn resolve(&self, uri: &str) -> Result<Self> {
        let (origin, path) = split_origin(uri)?;
        let path = decode_uri_path(path)?;
        match origin {
            Some(origin) => Self::new(origin, &path),
            None if path.starts_with('/') => Self::new(self.origin.clone(), &path),
            None => self.join(&path),
        }
    }

    /// The percent-encoded absolute form, which [`Self::resolve`] reads.
    pub fn to_uri(&self) -> String {
        format!("{}/{}", self.prefix(), encode_uri_path(self.path.as_ref()))
    }

    /// Names the object store, such as `file://` or `s3://bucket`, alike for all its spellings.
    pub fn origin(&self) -> &str {
        self.bucket().map_or("file://", |bucket| &bucket.canonical)
    }

    pub fn is_local(&self) -> bool {
        self.origin == Origin::Disk
    }

    /// The path inside the object store.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Another path of the same object store.
    #[must_use]
    pub fn with_path(&self, path: Path) -> Self {
        Self { origin: self.origin.clone(), path }
    }

    pub fn parent(&self) -> Option<Self> {
        self.path.parent().map(|path| self.with_path(path))
    }

    /// Whether `other` is this place or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        self.origin == other.origin && other.path.prefix_matches(&self.path)
    }

    pub(crate) fn bucket(&self) -> Option<&Arc<Bucket>> {
        match &self.origin {
            Origin::Disk => None,
            Origin::Cloud(bucket) => Some(bucket),
        }
    }

    fn new(origin: Origin, absolute: &str) -> Result<Self> {
        Ok(Self { path: normalize(&origin, absolute)?, origin })
    }

    fn prefix(&self) -> &str {
        self.bucket().map_or("file:", |bucket| &bucket.spelling)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.prefix(), self.path)
    }
}

/// Spells a path on disk as the Delta log does.
pub fn encode_uri_path(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED_IN_URI).to_string()
}

pub fn decode_uri_path(uri: &str) -> Result<Cow<'_, str>> {
    percent_decode_str(uri).decode_utf8().map_err(|cause| invalid(uri, cause))
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once(':').filter(|(scheme, rest)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && rest.starts_with('/')
    })
}

/// The store that `text` names, if it names one, and its path.
fn split_origin(text: &str) -> Result<(Option<Origin>, &str)> {
    let Some((scheme, rest)) = split_scheme(text) else { return Ok((None, text)) };
    let scheme = scheme.to_ascii_lowercase();
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    if scheme == "file" {
        if matches!(authority, "" | "localhost") && !path.is_empty() {
            return Ok((Some(Origin::Disk), path));
        }
        return Err(invalid(text, "a file URL names no host"));
    }
    let service = Service::of_scheme(&scheme)
        .ok_or_else(|| Error::unsupported(format_args!("the storage scheme '{scheme}'")))?;
    let bucket = Bucket::parse(service, &scheme, authority).ok_or_else(|| {
        let named = |wanted| {
            format!(
                "it must start with the name of {wanted}, in lower case. Only the operator sets \
                 hosts, ports and credentials"
            )
        };
        let reason = match service {
            Service::Azure => named("a container, or CONTAINER@ACCOUNT.dfs.core.windows.net"),
            Service::S3 | Service::Google => named("a bucket"),
            Service::Hdfs => "it must start with a name node's HOST:PORT, or a name service".into(),
        };
        // What stands there may be a secret.
        invalid(&format!("{scheme}://..."), reason)
    })?;
    Ok((Some(Origin::Cloud(Arc::new(bucket))), path))
}

fn normalize(origin: &Origin, absolute: &str) -> Result<Path> {
    let mut parts = Vec::new();
    for part in absolute.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    let key = parts.join("/");
    if let Origin::Cloud(bucket) = origin {
        if key.len() > LONGEST_KEY && bucket.service != Service::Hdfs {
            let reason = format!("an object store takes at most {LONGEST_KEY} bytes");
            return Err(invalid(&format!("{}/{key:.100}...", bucket.spelling), reason));
        }
        if bucket.service == Service::Azure && key.contains('\\') {
            return Err(invalid(absolute, "Azure would take its backslash for a slash"));
        }
    }
    Path::parse(key).map_err(|_| invalid(absolute, "it holds a control character"))
}

fn invalid(path: &str, reason: impl fmt::Display) -> Error {
    let message = format!("{path:?} is not a valid path: {reason}.");
    Error::new(ErrorKind::IllegalArgument, "INVALID_PATH", "42K03", message).with("path", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_place_is_the_same_location() {
        for text in ["/a/b c", "file:/a/b c/", "file:///a//b c", "file://localhost/a/./x/../b c"] {
            assert_eq!(Location::parse(text).unwrap().to_string(), "file:/a/b c");
        }
        let here = Location::parse(std::env::current_dir().unwrap().to_str().unwrap()).unwrap();
        assert_eq!(Location::parse("./t").unwrap(), here.join("t").unwrap());
    }

    #[test]
    fn log_paths_are_unescaped_exactly_once() {
        let table = Location::parse("/t%41").unwrap();
        for name in ["p=q%2541/f", "p=two words/f", "p=a+b/f", "p=é#?/f", "s3:/f"] {
            let file = table.resolve(&encode_uri_path(name)).unwrap();
            assert_eq!(file.to_string(), format!("file:/t%41/{name}"));
            assert_eq!(Location::parse("/other").unwrap().resolve(&file.to_uri()).unwrap(), file);
        }
    }

    #[test]
    fn bad_paths_are_refused() {
        assert!(Location::parse("ftp://name/t").unwrap_err().message().contains("'ftp'"));
        for text in ["", "file://host/t", "/a\nb", "s3:/t", "s3://b:9000/t", "gs://a@b/t"] {
            assert_eq!(Location::parse(text).unwrap_err().condition(), "INVALID_PATH");
        }
    }

    #[test]
    fn a_cluster_is_its_host_and_port() {
        let at = |cluster: &str| Location::parse(&format!("hdfs://{cluster}/t"));
        assert_eq!(at("Main:8020").unwrap(), at("main").unwrap());
        assert_ne!(at("main:9000").unwrap(), at("main").unwrap());
        for cluster in ["", ":1", "main:", "main:70000", "kim@main:1"] {
            assert_eq!(at(cluster).unwrap_err().condition(), "INVALID_PATH");
        }
    }
}
