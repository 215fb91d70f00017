//! Lateral joins, whose right side may refer to each row of the left.

use deltawire_syntax::plan::{
    self as syntax, Join, JoinCriteria, JoinKind, Plan, PythonRelation, TransformKind,
};
use deltawire_types::{Error, ErrorKind, Result};

use super::Resolver;
use super::columns::alias;
use super::expression::Scope;
use super::generate::is_generator;
use super::relation::Relation;

impl Resolver {
    /// `right` is what stands inside the join's [`Plan::Lateral`].
    pub(super) fn lateral_join(&mut self, join: &Join, right: &Plan) -> Result<Relation> {
        let condition = lateral_condition(join)?;
        let mut left = self.relation(&join.left)?;
        let keeps_left = join.kind == JoinKind::Left;
        if !(keeps_left && condition.is_some())
            && let Some(made) = self.generated_beside(&left, right, keeps_left)?
        {
            let (mut plan, names) = (made.plan, left.names.beside(&made.names));
            if let Some(condition) = condition {
                let condition = self.join_condition(condition, &names)?;
                plan = self.filter(plan, condition)?;
            }
            return Ok(Relation { plan, names });
        }
        let Relation { plan, names } = self.subquery(right, Scope::of(&left.names))?;
        let (outer, (plan, mut conditions)) = self.over_steady_rows(left.plan, |this, outer| {
            this.decorrelate(&plan, &outer).map(|inner| (outer, inner))
        })?;
        left.plan = outer;
        if let Some(condition) = condition {
            conditions.push(self.join_condition(condition, &left.names.beside(&names))?);
        }
        self.join_relations(left, Relation { plan, names }, join.kind, conditions)
    }

    /// If `right` is a generator, its columns over the rows of `left`, which needs no join.
    fn generated_beside(
        &mut self,
        left: &Relation,
        right: &Plan,
        outer: bool,
    ) -> Result<Option<Relation>> {
        Ok(match right {
            Plan::TableFunction { name, args, .. } if is_generator(name) => {
                let mut plan = left.plan.clone();
                let args = self.generator_args(name, args, Scope::of(&left.names))?;
                let columns = self.generate(&mut plan, name, args, outer)?;
                Some(Relation::new(plan, columns))
            }
            Plan::TableFunction { name, args, .. } => match self.registered_table(name) {
                Some(function) => self.python_beside(left, &function, args, outer)?,
                None => None,
            },
            Plan::Transform(transform) => match &transform.kind {
                TransformKind::Python(PythonRelation::Table { function, args }) => {
                    self.python_beside(left, function, args, outer)?
                }
                _ => None,
            },
            Plan::Alias { input, name, columns } => {
                let made = self.generated_beside(left, input, outer)?;
                made.map(|made| alias(made, input, name, columns)).transpose()?
            }
            Plan::Tagged { input, id } => {
                self.generated_beside(left, input, outer)?.map(|made| made.tagged(*id))
            }
            _ => None,
        })
    }
}

fn lateral_condition(join: &Join) -> Result<Option<&syntax::Expr>> {
    let refuse = |condition, state, message| {
        Err(Error::new(ErrorKind::Parse, condition, state, format!("A LATERAL join {message}.")))
    };
    match (&join.criteria, join.kind) {
        (JoinCriteria::Natural, _) => {
            refuse("INCOMPATIBLE_JOIN_TYPES", "42613", "cannot be NATURAL")
        }
        (JoinCriteria::Using(_), _) => {
            refuse("UNSUPPORTED_FEATURE.LATERAL_JOIN_USING", "0A000", "takes ON, not USING")
        }
        (JoinCriteria::On(condition), JoinKind::Inner | JoinKind::Left) => Ok(Some(condition)),
        (JoinCriteria::None, JoinKind::Inner | JoinKind::Left) => Ok(None),
        _ => refuse("INVALID_LATERAL_JOIN_TYPE", "42613", "must be INNER, CROSS or LEFT"),
    }
}
