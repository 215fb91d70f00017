//! `EXPLAIN`.

use deltawire_syntax::plan::{ExplainMode, Plan};
use deltawire_types::{DataType, Result, StructField};

use crate::cluster::Purpose;
use crate::execution::drawing;
use crate::resolve::Resolver;
use crate::rows::Rows;

pub(super) async fn run(resolver: &mut Resolver, plan: &Plan, mode: ExplainMode) -> Result<Rows> {
    let text = text(resolver, plan, mode).await?;
    Rows::from_values(
        [StructField::new("plan", DataType::String, true)].into_iter().collect(),
        vec![vec![text.into()]],
    )
}

pub(crate) async fn text(
    resolver: &mut Resolver,
    plan: &Plan,
    mode: ExplainMode,
) -> Result<String> {
    if let Some(command) = plan.as_command() {
        return Ok(format!("== Physical Plan ==\nExecute {}\n", super::name(command)));
    }
    let resolved = resolver.relation(plan)?.into_plan()?;
    resolver.refuse_loans()?;
    resolver.streams.open_all();
    let executor = resolver.executor();
    let (physical, placement) = executor.plan_for(resolved.clone(), Purpose::Read).await?;
    let mut text = String::new();
    if mode == ExplainMode::Extended {
        text += &format!("== Parsed Logical Plan ==\n{}\n", drawing::parsed(plan));
        text += &format!("== Analyzed Logical Plan ==\n{}\n\n", resolved.display_indent());
    }
    if matches!(mode, ExplainMode::Extended | ExplainMode::Cost) {
        let optimized = executor.optimize(resolved)?;
        text += &format!("== Optimized Logical Plan ==\n{}\n", optimized.display_indent());
        if mode == ExplainMode::Cost {
            text += &format!("{}\n", drawing::statistics(&physical)?);
        }
        text += "\n";
    }
    text += &format!("== Physical Plan ==\n{}", drawing::physical(&physical, mode));
    Ok(text + &placement.map(|it| format!("\n== Placement ==\n{it}\n")).unwrap_or_default())
}
