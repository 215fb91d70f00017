//! Finds the SQL text of a request, where the request is little more than that.

use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::relation::RelType;
use deltawire_proto::spark::connect::{Command, Plan, Relation, plan};

pub fn sql_of_plan(plan: &Plan) -> Option<&str> {
    match plan.op_type.as_ref()? {
        plan::OpType::Root(relation) => sql_of_relation(relation),
        plan::OpType::Command(command) => sql_of_command(command),
        plan::OpType::CompressedOperation(_) => None,
    }
}

pub fn sql_of_command(command: &Command) -> Option<&str> {
    match command.command_type.as_ref()? {
        CommandType::SqlCommand(sql) => sql.input.as_ref().map_or(Some(&sql.sql), sql_of_relation),
        _ => None,
    }
}

pub fn sql_of_relation(mut relation: &Relation) -> Option<&str> {
    loop {
        relation = match relation.rel_type.as_ref()? {
            RelType::Sql(sql) => return Some(&sql.query),
            RelType::WithRelations(with) => with.root.as_ref()?,
            RelType::ShowString(show) => show.input.as_ref()?,
            RelType::HtmlString(show) => show.input.as_ref()?,
            RelType::Limit(limit) => limit.input.as_ref()?,
            _ => return None,
        };
    }
}
