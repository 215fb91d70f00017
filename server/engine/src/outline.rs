//! A DataFrame's plan in a few lines: its operators and what they read and write, without values.

use deltawire_syntax::plan::{Command, Plan, TableRef, WriteStream};
use deltawire_types::quote_path;

use crate::execution::drawing;

const MAX_BYTES: usize = 8 << 10;

pub fn outline(plan: &Plan) -> String {
    drawing::within(plan, MAX_BYTES, &|plan| match plan.as_command() {
        Some(command) => {
            let (target, inputs) = parts(command);
            let words = [Some(crate::statements::name(command)), target];
            (words.into_iter().flatten().collect::<Vec<_>>().join(" "), inputs)
        }
        None => match drawing::untagged(plan) {
            Plan::Source { format, paths, .. } => {
                let words = ["Read"].into_iter().chain(format.iter().chain(paths).map(|it| &**it));
                (words.collect::<Vec<_>>().join(" "), Vec::new())
            }
            Plan::DeltaTable(table) => (format!("DeltaTable {}", name(table)), Vec::new()),
            Plan::Text(text) => (text.clone(), Vec::new()),
            other => drawing::parsed_node(other),
        },
    })
}

pub fn outline_stream(write: &WriteStream) -> String {
    let sink = write.function.as_ref().map(|_| "a function".to_owned());
    let sink = sink.or(write.target.as_ref().map(name)).or(write.format.clone());
    format!("WriteStream to {}\n{}", sink.unwrap_or_default(), outline(&write.input))
}

/// The commands that clients send as messages. The others arrive as SQL.
fn parts(command: &Command) -> (Option<String>, Vec<&Plan>) {
    match command {
        Command::Save(save) => (save.target.as_ref().map(name), vec![&save.input]),
        Command::Insert(insert) => (Some(quote_path(&insert.table)), vec![&insert.input]),
        Command::CreateTable(create) => (Some(name(&create.table)), create.query.iter().collect()),
        Command::Merge(merge) => (None, vec![&merge.target, &merge.source]),
        Command::Delete { target, .. } | Command::Update { target, .. } => (None, vec![target]),
        Command::Clone(clone) => {
            (Some(format!("{} to {}", name(&clone.source), name(&clone.target))), Vec::new())
        }
        Command::AlterTable { table, .. }
        | Command::DescribeHistory { table, .. }
        | Command::DescribeDetail { table }
        | Command::Restore { table, .. }
        | Command::Optimize { table, .. }
        | Command::Vacuum { table, .. }
        | Command::Generate { table, .. } => (Some(name(table)), Vec::new()),
        Command::ConvertToDelta { table: name, .. }
        | Command::DropTable { name, .. }
        | Command::DropView { name, .. }
        | Command::CreateDatabase { name, .. }
        | Command::DropDatabase { name, .. } => (Some(quote_path(name)), Vec::new()),
        _ => (None, Vec::new()),
    }
}

fn name(table: &TableRef) -> String {
    match table {
        TableRef::Name(name) => quote_path(name),
        TableRef::Path(path) => path.clone(),
    }
}
