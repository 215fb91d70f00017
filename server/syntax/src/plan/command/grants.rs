//! Statements about privileges and owners.

use crate::plan::Name;

#[derive(Clone, Debug, PartialEq)]
pub enum GrantCommand {
    Grant(Grant),
    Revoke(Grant),
    SetOwner { on: Securable, owner: Principal },
    Show { of: Option<Principal>, on: Option<Securable> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub privileges: Vec<Privilege>,
    pub on: Securable,
    pub principals: Vec<Principal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    Select,
    Modify,
    Create,
    /// To run Python functions. It is granted on the catalog.
    Python,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Securable {
    /// Without a name, `spark_catalog`.
    Catalog(Option<String>),
    Database(Name),
    /// Or a view.
    Table(Name),
    Location(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Principal {
    User(String),
    Group(String),
    Public,
}

impl Privilege {
    pub fn name(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Modify => "MODIFY",
            Self::Create => "CREATE",
            Self::Python => "PYTHON",
        }
    }
}
