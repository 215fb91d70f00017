//! The text of `show()`, and the table that a notebook draws.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlanBuilder;
use deltawire_functions::statement::afford;
use deltawire_functions::{self as functions, Context};
use deltawire_syntax::plan::Plan;
use deltawire_types::{DataType, Result, StructField, StructType};
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;

use super::Resolver;
use super::relation::Relation;
use crate::Output;
use crate::rows::Rows;

const MIN_WIDTH: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub rows: usize,
    pub truncate: usize,
    pub vertical: bool,
    pub html: bool,
}

impl Resolver {
    pub(crate) fn show(&mut self, input: &Plan, style: Style) -> Result<Relation> {
        let Relation { plan, names } = self.relation(input)?;
        // One row more tells whether any were left out.
        let plan =
            LogicalPlanBuilder::from(plan).limit(0, Some(style.rows.saturating_add(1)))?.build()?;
        let name = if style.html { "html_string" } else { "show_string" };
        let schema: StructType =
            [StructField::new(name, DataType::String, false)].into_iter().collect();
        let (context, result) = (self.context.clone(), schema.clone());
        let digest = move |output| draw(output, context.clone(), style, result.clone()).boxed();
        self.deferred("show", &schema, Relation { plan, names }, Arc::new(digest))
    }
}

async fn draw(
    mut output: Output,
    context: Context,
    style: Style,
    schema: StructType,
) -> Result<Vec<RecordBatch>> {
    let header: Vec<String> =
        output.schema.iter().map(|field| escape_controls(&field.name)).collect();
    let mut rows: Vec<Vec<String>> = Vec::new();
    let mut longest: Vec<_> = header.iter().map(|name| name.len() + size_of::<String>()).collect();
    while let Some(batch) = output.batches.try_next().await? {
        let columns = batch.columns().iter().zip(output.schema.iter());
        let columns: Vec<_> = columns
            .map(|(column, field)| functions::show_strings(&context, column, &field.data_type))
            .try_collect()?;
        for row in 0..batch.num_rows() {
            let cells = columns.iter().map(|column| escape_controls(column.value(row)));
            let cells: Vec<_> = cells.map(|cell| shorten(cell, style.truncate)).collect();
            // Every cell is padded to the longest of its column.
            longest.iter_mut().zip(&cells).for_each(|(most, cell)| *most = cell.len().max(*most));
            afford(longest.iter().sum::<usize>().saturating_mul(rows.len() + 1))?;
            rows.push(cells);
        }
    }
    let has_more = rows.len() > style.rows;
    rows.truncate(style.rows);
    let mut text = match style {
        Style { html: true, .. } => html(&header, &rows),
        Style { vertical: true, .. } => records(&header, &rows),
        _ => grid(&header, &rows, style.truncate > 0),
    };
    if has_more && !(style.vertical && rows.is_empty()) {
        let (noun, end) =
            (if style.rows == 1 { "row" } else { "rows" }, if style.html { "\n" } else { "" });
        text += &format!("only showing top {} {noun}{end}", style.rows);
    }
    Ok(Rows::from_values(schema, vec![vec![text.into()]])?.batches)
}

fn grid(header: &[String], rows: &[Vec<String>], align_right: bool) -> String {
    let mut widths: Vec<usize> = header.iter().map(|name| width(name).max(MIN_WIDTH)).collect();
    for row in rows {
        widths.iter_mut().zip(row).for_each(|(widest, cell)| *widest = width(cell).max(*widest));
    }
    let rule = format!("+{}+\n", widths.iter().map(|width| "-".repeat(*width)).join("+"));
    let line = |cells: &[String]| {
        format!(
            "|{}|\n",
            cells.iter().zip(&widths).map(|(cell, width)| pad(cell, *width, align_right)).join("|")
        )
    };
    format!("{rule}{}{rule}{}{rule}", line(header), rows.iter().map(|row| line(row)).join(""))
}

fn records(header: &[String], rows: &[Vec<String>]) -> String {
    if rows.is_empty() {
        return "(0 rows)".to_owned();
    }
    let name_width = header.iter().map(|name| width(name)).fold(MIN_WIDTH, usize::max);
    let cell_width = rows.iter().flatten().map(|cell| width(cell)).fold(MIN_WIDTH, usize::max);
    let record = |(number, row): (usize, &Vec<String>)| {
        let title = format!("-RECORD {number}");
        let rule = "-".repeat((name_width + cell_width + 5).saturating_sub(title.len()));
        let line = |(name, cell): (&String, &String)| {
            format!(" {} | {} \n", pad(name, name_width, false), pad(cell, cell_width, false))
        };
        format!("{title}{rule}\n{}", header.iter().zip(row).map(line).join(""))
    };
    rows.iter().enumerate().map(record).join("")
}

fn html(header: &[String], rows: &[Vec<String>]) -> String {
    let line = |cells: &[String], tag: &str| {
        let escape = |cell: &String| {
            cell.replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('"', "&quot;")
        };
        format!(
            "<tr>{}</tr>\n",
            cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).join("")
        )
    };
    format!(
        "<table border='1'>\n{}{}</table>\n",
        line(header, "th"),
        rows.iter().map(|row| line(row, "td")).join("")
    )
}

fn escape_controls(text: &str) -> String {
    let escapes = [
        ('\n', "\\n"),
        ('\r', "\\r"),
        ('\t', "\\t"),
        ('\x0c', "\\f"),
        ('\x08', "\\b"),
        ('\x0b', "\\v"),
        ('\x07', "\\a"),
    ];
    escapes.iter().fold(text.to_owned(), |text, (control, escape)| text.replace(*control, escape))
}

/// Lengths count UTF-16 units, as Spark's do.
fn shorten(cell: String, limit: usize) -> String {
    if limit == 0 || cell.encode_utf16().count() <= limit {
        return cell;
    }
    let dots = if limit > 3 { "..." } else { "" };
    String::from_utf16_lossy(&cell.encode_utf16().take(limit - dots.len()).collect::<Vec<_>>())
        + dots
}

fn pad(cell: &str, to: usize, align_right: bool) -> String {
    let spaces = " ".repeat(to.saturating_sub(width(cell)));
    if align_right { spaces + cell } else { format!("{cell}{spaces}") }
}

/// East Asian full-width characters take two columns.
fn width(text: &str) -> usize {
    let wide = |c: char| matches!(c, '\u{1100}'..='\u{115F}' | '\u{2E80}'..='\u{A4CF}' | '\u{AC00}'..='\u{D7A3}' | '\u{F900}'..='\u{FAFF}' | '\u{FE10}'..='\u{FE19}' | '\u{FE30}'..='\u{FE6F}' | '\u{FF00}'..='\u{FF60}' | '\u{FFE0}'..='\u{FFE6}');
    text.chars().map(|c| c.len_utf16() + usize::from(wide(c))).sum()
}
