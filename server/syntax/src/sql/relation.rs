//! The `FROM` clause: tables, subqueries, joins and time travel.

use deltawire_types::{Options, Result};

use super::lexer::Kind;
use super::parser::Parser;
use crate::plan::{Expr, Join, JoinCriteria, JoinKind, LateralView, Name, Plan, TimeTravel};

/// Spark's name for a subquery that was given none.
const UNNAMED_SUBQUERY: &str = "__auto_generated_subquery_name";

const JOINS: [(&str, JoinKind); 13] = [
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("CROSS JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
    ("SEMI JOIN", JoinKind::Semi),
    ("LEFT SEMI JOIN", JoinKind::Semi),
    ("ANTI JOIN", JoinKind::Anti),
    ("LEFT ANTI JOIN", JoinKind::Anti),
];

/// Words that end a table reference, unless `AS` makes them its alias.
const NO_ALIAS: [&str; 12] = [
    "ANTI", "CROSS", "FULL", "INNER", "JOIN", "LEFT", "NATURAL", "ON", "RIGHT", "SEMI", "USING",
    "SET",
];

impl Parser<'_> {
    /// As in Spark, a comma binds as tightly as `JOIN`.
    pub(super) fn relations(&mut self) -> Result<Plan> {
        self.nested(Self::relation).and_then(|left| self.joins(left))
    }

    /// The joins that follow `left`, if any do.
    pub(super) fn joins(&mut self, mut left: Plan) -> Result<Plan> {
        loop {
            left = self.reshaped(left)?;
            let (opening, natural) = (self.peek(), self.eat("NATURAL"));
            if natural && self.at("CROSS") {
                let message = "A join cannot be both NATURAL and CROSS.";
                return Err(self.error("INCOMPATIBLE_JOIN_TYPES", "42613", message));
            }
            let comma = !natural && self.eat(",");
            let kind = match JOINS.iter().find(|(phrase, _)| !comma && self.eat(phrase)) {
                Some((_, kind)) => *kind,
                None if comma => JoinKind::Inner,
                None if natural => return Err(self.expected("a join")),
                None => return Ok(left),
            };
            let right = self.nested(Self::relation)?;
            if !natural && !comma && self.at_nearest() {
                left = self.nearest_join(opening, kind, [left, right])?;
                continue;
            }
            let criteria = match (natural, comma) {
                (true, _) => JoinCriteria::Natural,
                (_, true) => JoinCriteria::None,
                _ => self.join_criteria()?,
            };
            left = Plan::Join(Box::new(Join { left, right, kind, criteria }));
            self.grow()?;
        }
    }

    fn join_criteria(&mut self) -> Result<JoinCriteria> {
        Ok(if self.eat("ON") {
            JoinCriteria::On(self.expr()?)
        } else if self.eat("USING") {
            JoinCriteria::Using(self.parenthesized_list(Self::identifier)?)
        } else {
            JoinCriteria::None
        })
    }

    pub(super) fn relation(&mut self) -> Result<Plan> {
        if self.eat("LATERAL") {
            if !self.at("(") && !self.ahead(1).is("(") {
                let condition = "INVALID_SQL_SYNTAX.LATERAL_WITHOUT_SUBQUERY_OR_TABLE_VALUED_FUNC";
                let message = "LATERAL takes a subquery or a table function.";
                return Err(self.error(condition, "42000", message));
            }
            return Ok(Plan::Lateral(Box::new(self.nested(Self::relation)?)));
        }
        if self.at("VALUES") && self.query_keyword_at(0) && !self.ends_item(1) {
            return self.values();
        }
        if self.at_subquery() {
            let input = self.parenthesized(Self::query)?;
            let input = Box::new(self.sampled(input)?);
            let (name, columns) =
                self.table_alias()?.unwrap_or_else(|| (UNNAMED_SUBQUERY.to_owned(), Vec::new()));
            return Ok(Plan::Alias { input, name, columns });
        }
        let plan = if self.at("(") {
            self.parenthesized(Self::relations)?
        } else {
            let (start, name) = (self.position, self.name()?);
            if self.at("(") { self.table_function(&name, start)? } else { self.table(name, start)? }
        };
        self.sampled(plan).and_then(|plan| self.aliased(plan))
    }

    /// What follows `LATERAL VIEW`.
    pub(super) fn lateral_view(&mut self, input: Plan) -> Result<Plan> {
        let (outer, function) = (self.eat("OUTER"), self.identifier()?);
        let (args, name) = (self.table_arguments()?, self.identifier()?);
        let has_columns = self.eat("AS") || (self.peek().is_identifier() && !self.at_clause());
        let columns = if has_columns { self.list(Self::identifier)? } else { Vec::new() };
        self.grow()?;
        Ok(Plan::LateralView(Box::new(LateralView { input, function, args, outer, name, columns })))
    }

    fn table_function(&mut self, name: &[String], start: usize) -> Result<Plan> {
        // No function has dots in its name, so the resolver will say that there is none.
        let name = super::call::built_in(name).cloned().unwrap_or_else(|_| name.join("."));
        let args = self.table_arguments()?;
        Ok(Plan::TableFunction {
            name: name.to_lowercase(),
            args,
            origin: self.origin_since(start),
        })
    }

    pub(super) fn named_table(&mut self) -> Result<Plan> {
        let (start, name) = (self.position, self.name()?);
        self.table(name, start)
    }

    /// What follows a table's name, whose first token is at `start`.
    fn table(&mut self, name: Name, start: usize) -> Result<Plan> {
        let origin = self.origin_since(start);
        self.refuse(&[("CHANGES FROM", "the CHANGES clause")])?;
        let time_travel = self.time_travel()?;
        Ok(Plan::Table { name, options: self.table_options()?, time_travel, origin })
    }

    /// `WITH (key = value, ..)`.
    pub(super) fn table_options(&mut self) -> Result<Options> {
        if self.ahead(1).is("(") && self.eat("WITH") {
            return Ok(self.properties()?.into_iter().collect());
        }
        Ok(Options::default())
    }

    pub(super) fn time_travel(&mut self) -> Result<Option<TimeTravel>> {
        if self.eat("@") {
            return self.time_travel_suffix().map(Some);
        }
        if self.ahead(2).is("AS") && self.ahead(3).is("OF") {
            self.eat("FOR");
        }
        if self.eat_any(&["TIMESTAMP AS OF", "SYSTEM_TIME AS OF"]) {
            return Ok(Some(TimeTravel::Timestamp(self.value()?)));
        }
        if !self.eat_any(&["VERSION AS OF", "SYSTEM_VERSION AS OF"]) {
            return Ok(None);
        }
        let version = match self.peek().kind {
            Kind::Number => self.integer()?,
            _ => {
                self.string()?.parse().map_err(|_| self.invalid("A version is a whole number."))?
            }
        };
        Ok(Some(TimeTravel::Version(version)))
    }

    /// What follows `@`: `v` and a version, or a time as `yyyyMMddHHmmssSSS`.
    fn time_travel_suffix(&mut self) -> Result<TimeTravel> {
        let text = self.peek().text;
        let version = text.strip_prefix(['v', 'V']).and_then(|digits| digits.parse().ok());
        let time_travel = if let Some(version) = version {
            TimeTravel::Version(version)
        } else if text.len() == 17 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            let mut digits = text.chars();
            let fill = |c| if c == '0' { digits.next() } else { Some(c) };
            let time: String = "0000-00-00 00:00:00.000".chars().filter_map(fill).collect();
            TimeTravel::Timestamp(Expr::literal(time))
        } else {
            return Err(self.expected("a version such as v1, or a time as yyyyMMddHHmmssSSS"));
        };
        self.advance();
        Ok(time_travel)
    }

    pub(super) fn aliased(&mut self, plan: Plan) -> Result<Plan> {
        Ok(match self.table_alias()? {
            Some((name, columns)) => Plan::Alias { input: Box::new(plan), name, columns },
            None => plan,
        })
    }

    fn table_alias(&mut self) -> Result<Option<(String, Vec<String>)>> {
        if self.at_reshaping() || self.at_nearest() {
            return Ok(None);
        }
        let token = self.peek();
        if self.eat("AS")
            || (token.is_identifier() && !token.is_any(&NO_ALIAS) && !self.at_clause())
        {
            return Ok(Some((self.identifier()?, self.column_names()?)));
        }
        Ok(None)
    }
}
