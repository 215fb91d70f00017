//! `GENERATE symlink_format_manifest`.

use deltawire_syntax::plan::TableRef;
use deltawire_types::{Error, ErrorKind, Result};

use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;

const MODE: &str = "symlink_format_manifest";

pub(super) async fn run(resolver: &mut Resolver, table: &TableRef, mode: &str) -> Result<Rows> {
    if !mode.eq_ignore_ascii_case(MODE) {
        let message = format!("GENERATE has the one mode {MODE}, not {mode}.");
        let kind = ErrorKind::IllegalArgument;
        return Err(Error::new(kind, "DELTA_MODE_NOT_SUPPORTED", "0AKDC", message)
            .with("mode", mode)
            .with("supportedModes", MODE));
    }
    resolver.session().delta_target(table, Need::Modify).await?.table.write_manifests().await?;
    Ok(Rows::default())
}
