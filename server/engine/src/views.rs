//! Temporary views.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use deltawire_syntax::plan::Plan;
use deltawire_types::StructType;
use parking_lot::RwLock;

use crate::catalog::DatabaseName;
use crate::resolve::Parameters;

/// A view is resolved anew for each query, so it sees its tables' latest versions.
#[derive(Debug)]
pub(crate) struct View {
    pub plan: Plan,
    pub columns: Vec<String>,
    /// As it was when the view was made.
    pub schema: StructType,
    pub database: DatabaseName,
    /// The settings that bear on results, as they were when the view was made.
    pub settings: BTreeMap<String, String>,
    pub parameters: Parameters,
    /// A DataFrame's view keeps the views that it was built on, so that it can replace one of them.
    /// A permanent view has none here, and so sees none.
    pub built_on: Option<HashMap<ViewName, Arc<View>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ViewName {
    pub global: bool,
    /// In lower case.
    pub name: String,
}

/// Views by name, without regard to case.
#[derive(Debug, Default)]
pub(crate) struct Views(RwLock<BTreeMap<String, Arc<View>>>);

impl ViewName {
    /// The temporary view that `v` or `global_temp.v` would be.
    pub fn of(name: &[String]) -> Option<Self> {
        match name {
            [name] => Some(Self { global: false, name: name.to_lowercase() }),
            [database, name]
                if database.eq_ignore_ascii_case(crate::catalog::GLOBAL_TEMP_DATABASE) =>
            {
                Some(Self { global: true, name: name.to_lowercase() })
            }
            _ => None,
        }
    }
}

impl Views {
    pub fn get(&self, name: &str) -> Option<Arc<View>> {
        self.0.read().get(&name.to_lowercase()).cloned()
    }

    /// The view that had the name. It keeps the name unless `replace` is set.
    pub fn insert(&self, name: &str, view: View, replace: bool) -> Option<Arc<View>> {
        let mut views = self.0.write();
        match views.get(&name.to_lowercase()) {
            Some(old) if !replace => Some(Arc::clone(old)),
            _ => views.insert(name.to_lowercase(), Arc::new(view)),
        }
    }

    pub fn remove(&self, name: &str) -> Option<Arc<View>> {
        self.0.write().remove(&name.to_lowercase())
    }

    /// False, with no change, unless `from` is taken and `to` is free.
    pub fn rename(&self, from: &str, to: &str) -> bool {
        let (mut views, to) = (self.0.write(), to.to_lowercase());
        if views.contains_key(&to) {
            return false;
        }
        views.remove(&from.to_lowercase()).map(|view| views.insert(to, view)).is_some()
    }

    pub fn names(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }
}

impl Clone for Views {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.0.read().clone()))
    }
}

impl crate::Session {
    /// The session's own views, or the global ones.
    pub(crate) fn views(&self, global: bool) -> &Views {
        if global { &self.global_views } else { &self.views }
    }

    pub(crate) fn view(&self, name: &ViewName) -> Option<Arc<View>> {
        self.views(name.global).get(&name.name)
    }

    /// What `name` means in the query of the view `within`, or outside all views.
    pub(crate) fn view_within(
        &self,
        within: Option<&Arc<View>>,
        name: &ViewName,
    ) -> Option<Arc<View>> {
        match within.and_then(|view| view.built_on.as_ref()) {
            Some(built_on) => built_on.get(name).cloned(),
            None => self.view(name),
        }
    }

    /// Whether there was one.
    pub(crate) fn drop_temporary_view(&self, name: &ViewName) -> bool {
        let dropped = self.views(name.global).remove(&name.name);
        dropped.inspect(|view| self.caches.remove_view(view)).is_some()
    }

    /// The temporary view that a statement's name stands for, if there is one.
    pub(crate) fn temporary_view(&self, name: &[String]) -> Option<(ViewName, Arc<View>)> {
        ViewName::of(name).and_then(|name| self.view(&name).map(|view| (name, view)))
    }
}
