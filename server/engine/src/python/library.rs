//! What a session has given its Python: functions by name, and files.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use deltawire_syntax::plan::{PythonFunction, PythonShape};
use deltawire_types::Result;
use itertools::Itertools;
use parking_lot::RwLock;

use super::artifacts::Artifacts;
use super::errors::over_limit;
use crate::Session;

const MAX_FUNCTIONS: usize = 10_000;
const MAX_FUNCTION_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(crate) struct Library {
    /// By their names in lower case, and whether they are table functions.
    functions: RwLock<BTreeMap<(String, bool), Arc<PythonFunction>>>,
    pub(super) artifacts: RwLock<Artifacts>,
}

impl Library {
    pub fn register(&self, function: &Arc<PythonFunction>) -> Result<()> {
        let key = (function.name.to_lowercase(), function.shape == PythonShape::Table);
        let mut functions = self.functions.write();
        let others = functions.iter().filter(|(own, _)| **own != key).map(|(_, other)| other);
        let sizes = others.chain([function]).map(|it| it.pickled.command.len()).collect_vec();
        if sizes.len() > MAX_FUNCTIONS || sizes.iter().sum::<usize>() > MAX_FUNCTION_BYTES {
            return Err(over_limit(format!(
                "A session registers at most {MAX_FUNCTIONS} functions, of {} MiB together.",
                MAX_FUNCTION_BYTES >> 20
            )));
        }
        functions.insert(key, Arc::clone(function));
        Ok(())
    }

    /// Whether there was one.
    pub fn unregister(&self, name: &str) -> bool {
        let mut functions = self.functions.write();
        [false, true]
            .map(|is_table| functions.remove(&(name.to_lowercase(), is_table)))
            .iter()
            .any(Option::is_some)
    }

    pub fn function(&self, name: &str) -> Option<Arc<PythonFunction>> {
        self.functions.read().get(&(name.to_lowercase(), false)).cloned()
    }

    pub fn table_function(&self, name: &str) -> Option<Arc<PythonFunction>> {
        self.functions.read().get(&(name.to_lowercase(), true)).cloned()
    }

    pub fn names(&self) -> Vec<String> {
        self.functions.read().keys().map(|(name, _)| name.clone()).dedup().collect()
    }
}

impl Clone for Library {
    fn clone(&self) -> Self {
        Self {
            functions: RwLock::new(self.functions.read().clone()),
            artifacts: RwLock::new(self.artifacts.read().clone()),
        }
    }
}

impl Session {
    /// Fails unless the user may run Python now.
    pub fn require_python(&self) -> Result<()> {
        self.access().require_python()
    }

    /// Fails if a file of this name and size would be refused, before it is uploaded.
    pub fn admit_artifact(&self, name: &str, bytes: usize) -> Result<()> {
        self.python.artifacts.read().admit(name, bytes)?;
        self.require_python()
    }

    /// Keeps an admitted file for the session's Python functions. It blocks.
    pub fn add_artifact(&self, name: &str, chunks: &[Bytes]) -> Result<()> {
        self.python.artifacts.write().add(name, chunks)
    }
}
