//! Parquet's compression codecs under Spark's names.

use deltawire_types::{Error, ErrorKind, Result};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};

const NAMES: &str = "brotli, gzip, lz4, lz4_raw, none, snappy, uncompressed, zstd";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Codec {
    pub(super) compression: Compression,
    pub(super) extension: &'static str,
}

impl Codec {
    pub const SNAPPY: Self = Self { compression: Compression::SNAPPY, extension: "snappy.parquet" };

    pub fn parse(name: &str) -> Result<Self> {
        let (compression, extension) = match name.to_ascii_lowercase().as_str() {
            "snappy" => return Ok(Self::SNAPPY),
            "none" | "uncompressed" => (Compression::UNCOMPRESSED, "parquet"),
            "gzip" => (Compression::GZIP(GzipLevel::default()), "gz.parquet"),
            "zstd" => (Compression::ZSTD(ZstdLevel::default()), "zstd.parquet"),
            "brotli" => (Compression::BROTLI(BrotliLevel::default()), "br.parquet"),
            "lz4" => (Compression::LZ4, "lz4hadoop.parquet"),
            "lz4_raw" => (Compression::LZ4_RAW, "lz4raw.parquet"),
            _ => return Err(Self::not_available(name, NAMES)),
        };
        Ok(Self { compression, extension })
    }

    /// A name that [`Self::parse`] takes for it.
    pub(super) fn name(self) -> Option<&'static str> {
        NAMES.split(", ").find(|name| Self::parse(name).is_ok_and(|codec| codec == self))
    }

    pub fn not_available(name: &str, available: &str) -> Error {
        Error::new(
            ErrorKind::IllegalArgument,
            "CODEC_NOT_AVAILABLE.WITH_AVAILABLE_CODECS_SUGGESTION",
            "56038",
            format!("There is no codec '{name}' for this format. Choose from {available}."),
        )
        .with("codecName", name)
        .with("availableCodecs", available)
    }
}
