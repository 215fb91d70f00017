//! Makes the stubs of the scheduler's service, and a digest of the source that gives plans their
//! meaning. Two builds with one version number may differ in that.

use std::path::Path;
use std::{fs, io};

use tonic_prost_build::manual::{Builder, Method, MethodBuilder, Service};

const CRATES: [&str; 6] = ["cluster", "delta", "engine", "functions", "storage", "types"];

fn main() -> io::Result<()> {
    let attend = method("attend", "Attend", "Report", "Order").client_streaming();
    let service = Service::builder()
        .package("deltawire.cluster")
        .name("Scheduler")
        .method(attend.server_streaming().build())
        .method(method("run", "Run", "Job", "JobEvent").server_streaming().build())
        .method(method("count", "Count", "Nothing", "Census").build());
    Builder::new().compile(&[service.build()]);

    let mut digest = Digest(0xcbf2_9ce4_8422_2325);
    for name in CRATES {
        println!("cargo::rerun-if-changed=../{name}/src");
        digest.add_sources(&Path::new("..").join(name).join("src"))?;
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={:016x}", digest.0);
    Ok(())
}

fn method(name: &str, route: &str, input: &str, output: &str) -> MethodBuilder {
    Method::builder()
        .name(name)
        .route_name(route)
        .input_type(format!("crate::protocol::{input}"))
        .output_type(format!("crate::protocol::{output}"))
        .codec_path("tonic_prost::ProstCodec")
}

/// FNV-1a, which is the same on every machine and with every compiler.
struct Digest(u64);

impl Digest {
    fn add_sources(&mut self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
            let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
            entries.sort();
            return entries.iter().try_for_each(|entry| self.add_sources(entry));
        }
        if path.extension().is_some_and(|extension| extension == "rs") {
            for byte in fs::read(path)?.into_iter().filter(|byte| *byte != b'\r') {
                self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
            }
        }
        Ok(())
    }
}
