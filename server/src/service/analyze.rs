//! `AnalyzePlan`: questions about a plan. None of them runs it.

use std::sync::Arc;

use deltawire_engine::outline;
use deltawire_proto::spark::connect::analyze_plan_request::{Analyze, explain};
use deltawire_proto::spark::connect::analyze_plan_response::Result as Answer;
use deltawire_proto::spark::connect::{self as spark, analyze_plan_response as response};
use deltawire_syntax::connect::{
    Operation, data_type_to_proto, invalid_plan, lower_relation, required, schema_to_proto,
    storage_level, storage_level_to_proto,
};
use deltawire_syntax::plan::{ExplainMode, Plan};
use deltawire_syntax::sql;
use deltawire_types::{Error, Result, StructType};

use crate::activity::Record;
use crate::operation::statement::sql_of_relation;
use crate::session::Session;

/// The release of Spark whose protocol and behaviour this server follows.
const SPARK_VERSION: &str = "4.2.0";

pub async fn answer(
    session: Arc<Session>,
    record: Arc<Record>,
    request: spark::AnalyzePlanRequest,
) -> Result<spark::AnalyzePlanResponse> {
    let result = analyze(&session, &record, required(request.analyze, "a known question")?).await?;
    Ok(spark::AnalyzePlanResponse {
        session_id: session.id.clone(),
        server_side_session_id: session.server_id.clone(),
        result: Some(result),
    })
}

async fn analyze(session: &Session, record: &Record, question: Analyze) -> Result<Answer> {
    let engine = &session.engine;
    let lower_and_describe = |relation: &spark::Relation| {
        record.describe(|| sql_of_relation(relation).unwrap_or_default());
        lower_relation(relation, session).inspect(|plan| record.describe(|| outline(plan)))
    };
    let lower = |plan| match Operation::open(plan)? {
        Operation::Relation(relation) => lower_and_describe(&relation),
        Operation::Command(_) => Err(invalid_plan("Only a relation can be analysed.")),
    };
    let lower_bare =
        |relation: Option<spark::Relation>| lower_and_describe(&required(relation, "a plan")?);
    Ok(match question {
        Analyze::Schema(of) => {
            let schema = engine.schema(&lower(of.plan)?).await?;
            Answer::Schema(response::Schema { schema: Some(schema_to_proto(&schema)) })
        }
        Analyze::Explain(of) => {
            let mode = explain_mode(of.explain_mode())?;
            let explain_string = engine.explain(&lower(of.plan)?, mode).await?;
            Answer::Explain(response::Explain { explain_string })
        }
        Analyze::TreeString(of) => {
            let schema = engine.schema(&lower(of.plan)?).await?;
            let depth = of.level.and_then(|level| level.try_into().ok()).filter(|level| *level > 0);
            let tree_string = deltawire_engine::tree_string(&schema, depth);
            Answer::TreeString(response::TreeString { tree_string })
        }
        Analyze::InputFiles(of) => {
            let files = engine.input_files(&lower(of.plan)?).await?;
            Answer::InputFiles(response::InputFiles { files })
        }
        Analyze::IsLocal(of) => {
            Answer::IsLocal(response::IsLocal { is_local: is_local(&lower(of.plan)?) })
        }
        Analyze::IsStreaming(of) => {
            let is_streaming = engine.is_streaming(&lower(of.plan)?)?;
            Answer::IsStreaming(response::IsStreaming { is_streaming })
        }
        Analyze::SparkVersion(_) => {
            Answer::SparkVersion(response::SparkVersion { version: SPARK_VERSION.into() })
        }
        Analyze::DdlParse(text) => {
            let parsed = data_type_to_proto(&sql::parse_schema(&text.ddl_string)?);
            Answer::DdlParse(response::DdlParse { parsed: Some(parsed) })
        }
        Analyze::Persist(of) => {
            engine.persist(&lower_bare(of.relation)?, storage_level(of.storage_level.as_ref()))?;
            Answer::Persist(response::Persist {})
        }
        Analyze::Unpersist(of) => {
            engine.unpersist(&lower_bare(of.relation)?)?;
            Answer::Unpersist(response::Unpersist {})
        }
        Analyze::GetStorageLevel(of) => {
            let level = storage_level_to_proto(engine.storage_level(&lower_bare(of.relation)?)?);
            Answer::GetStorageLevel(response::GetStorageLevel { storage_level: Some(level) })
        }
        Analyze::SameSemantics(of) => {
            let result = engine.same_semantics(&lower(of.target_plan)?, &lower(of.other_plan)?)?;
            Answer::SameSemantics(response::SameSemantics { result })
        }
        Analyze::SemanticHash(of) => {
            let result = engine.semantic_hash(&lower(of.plan)?)?;
            Answer::SemanticHash(response::SemanticHash { result })
        }
        Analyze::JsonToDdl(text) => {
            let json = serde_json::from_str(&text.json_string)
                .map_err(|cause| invalid_plan(format!("The schema is not JSON: {cause}.")))?;
            let ddl_string = deltawire_engine::schema_ddl(&StructType::from_json(&json)?);
            Answer::JsonToDdl(response::JsonToDdl { ddl_string })
        }
    })
}

fn explain_mode(mode: explain::ExplainMode) -> Result<ExplainMode> {
    match mode {
        explain::ExplainMode::Simple => Ok(ExplainMode::Simple),
        explain::ExplainMode::Extended => Ok(ExplainMode::Extended),
        explain::ExplainMode::Cost => Ok(ExplainMode::Cost),
        explain::ExplainMode::Formatted => Ok(ExplainMode::Formatted),
        explain::ExplainMode::Codegen => Err(Error::unsupported("the explain mode 'codegen'")),
        explain::ExplainMode::Unspecified => Err(invalid_plan("The explain mode is unknown.")),
    }
}

fn is_local(plan: &Plan) -> bool {
    match plan {
        Plan::Tagged { input, .. } => is_local(input),
        other => matches!(other, Plan::Local { .. } | Plan::Values(_)),
    }
}
