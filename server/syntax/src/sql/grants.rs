//! `GRANT`, `REVOKE`, `SHOW GRANTS` and `ALTER .. OWNER TO`.

use deltawire_types::{Error, Result, same_name};

use super::catalog::DATABASE;
use super::lexer::Kind;
use super::parser::Parser;
use crate::plan::{Command, Grant, GrantCommand, Principal, Privilege, Securable};

impl Parser<'_> {
    pub(super) fn grant(&mut self) -> Result<Command> {
        let grant = self.privileges_and_principals("TO")?;
        self.refuse(&[("WITH GRANT OPTION", "WITH GRANT OPTION: only owners grant")])?;
        Ok(Command::Grants(GrantCommand::Grant(grant)))
    }

    pub(super) fn revoke(&mut self) -> Result<Command> {
        Ok(Command::Grants(GrantCommand::Revoke(self.privileges_and_principals("FROM")?)))
    }

    pub(super) fn show_grants(&mut self) -> Result<Command> {
        let of = (!self.at_end() && !self.at("ON")).then(|| self.principal()).transpose()?;
        Ok(Command::Grants(GrantCommand::Show { of, on: self.after("ON", Self::securable)? }))
    }

    /// `[SET] OWNER TO ..`, if that comes next.
    pub(super) fn new_owner(&mut self, on: Securable) -> Result<Option<Command>> {
        if !self.eat_any(&["OWNER TO", "SET OWNER TO", "SET OWNER"]) {
            return Ok(None);
        }
        if self.at("PUBLIC") {
            return Err(self.invalid("An owner is a user or a group, not PUBLIC."));
        }
        Ok(Some(Command::Grants(GrantCommand::SetOwner { on, owner: self.principal()? })))
    }

    fn privileges_and_principals(&mut self, preposition: &str) -> Result<Grant> {
        self.refuse(&[("ROLE", "roles: a user's groups come from their token")])?;
        let all = self.eat_any(&["ALL PRIVILEGES", "ALL"]);
        let mut privileges = if all { Vec::new() } else { self.list(Self::privilege)? };
        self.expect("ON")?;
        let on = self.securable()?;
        let holds_objects = !matches!(on, Securable::Table(_));
        if all {
            privileges = vec![Privilege::Select, Privilege::Modify];
            privileges.extend(holds_objects.then_some(Privilege::Create));
            // PYTHON gives so much that it is granted only by name.
            let revokes_python = preposition == "FROM" && on == Securable::Catalog(None);
            privileges.extend(revokes_python.then_some(Privilege::Python));
        } else if on != Securable::Catalog(None) && privileges.contains(&Privilege::Python) {
            return Err(self.invalid("PYTHON is granted on the CATALOG spark_catalog."));
        } else if !holds_objects && privileges.contains(&Privilege::Create) {
            return Err(self.invalid("CREATE is granted on a database, not on a table or view."));
        }
        self.expect(preposition)?;
        Ok(Grant { privileges, on, principals: self.list(Self::principal)? })
    }

    fn privilege(&mut self) -> Result<Privilege> {
        let privilege = if self.eat_any(&["SELECT", "READ FILES"]) {
            Privilege::Select
        } else if self.eat_any(&["MODIFY", "WRITE FILES"]) {
            Privilege::Modify
        } else if self.eat("CREATE") {
            Privilege::Create
        } else if self.eat("PYTHON") {
            Privilege::Python
        } else if self.peek().kind == Kind::Word && !self.at("ON") {
            return Err(Error::unsupported(format_args!(
                "the privilege {:.60}. The privileges are SELECT, MODIFY, CREATE and PYTHON",
                self.peek().text
            )));
        } else {
            return Err(self.expected("a privilege"));
        };
        self.refuse(&[("(", "privileges on columns. Grant a view of them")])?;
        Ok(privilege)
    }

    fn securable(&mut self) -> Result<Securable> {
        self.refuse(&[
            ("ANY FILE", "ANY FILE. Grant on a LOCATION"),
            ("FUNCTION", "privileges on functions"),
        ])?;
        if self.eat("CATALOG") {
            let is_named = !self.at_end() && !self.at_any(&["TO", "FROM", ";"]);
            let name = is_named.then(|| self.identifier()).transpose()?;
            return Ok(Securable::Catalog(name.filter(|name| !same_name(name, "spark_catalog"))));
        }
        if self.eat_any(&["LOCATION", "EXTERNAL LOCATION"]) {
            return self.location().map(Securable::Location);
        }
        if self.eat_before_name(&DATABASE) {
            return self.name().map(Securable::Database);
        }
        self.eat_before_name(&["TABLE", "VIEW"]);
        self.name().map(Securable::Table)
    }

    fn principal(&mut self) -> Result<Principal> {
        if self.eat("PUBLIC") {
            return Ok(Principal::Public);
        }
        let has_kind = !self.ahead(1).is_any(&["", ",", "ON"]);
        let is_group = has_kind && self.eat_any(&["GROUP", "ROLE"]);
        if has_kind && !is_group {
            self.eat("USER");
        }
        let name =
            if self.peek().kind == Kind::String { self.string() } else { self.identifier() }?;
        if name.is_empty() {
            return Err(self.invalid("The name of a user or group cannot be empty."));
        }
        Ok(if is_group { Principal::Group(name) } else { Principal::User(name) })
    }
}
