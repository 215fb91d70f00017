//! DataFusion's operators, expressions and schemas in its own protobuf form, one node at a time.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::ColumnarValue;
use datafusion::logical_expr::physical_planning_context::ScalarSubqueryResults;
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion_proto::physical_plan::from_proto::parse_physical_expr_with_converter;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_expr_node::ExprType;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{self, PhysicalExprNode, PhysicalExtensionNode, PhysicalPlanNode};
use deltawire_types::{Result, ScalarValue};
use prost::Message;
use serde_bytes::ByteBuf;

use super::functions::{Functions, NO_FUNCTIONS};
use super::{Plan, garbled};

/// Puts an input's position in place of the input, and back.
struct Converter<'a> {
    functions: &'a Functions,
    inputs: &'a [Plan],
    encoded_inputs: Cell<u8>,
}

impl Functions {
    pub fn encode_operator(&self, node: &Plan) -> Result<ByteBuf> {
        let converter = self.converter(&[]);
        let node = PhysicalPlanNode::try_from_physical_plan_with_converter(
            Arc::clone(node),
            self,
            &converter,
        )?;
        Ok(node.encode_to_vec().into())
    }

    pub fn decode_operator(&self, bytes: &[u8], inputs: &[Plan]) -> Result<Plan> {
        let node = PhysicalPlanNode::decode(bytes).map_err(garbled)?;
        Ok(node.try_into_physical_plan_with_converter(
            &NO_FUNCTIONS,
            self,
            &self.converter(inputs),
        )?)
    }

    pub fn encode_expr(&self, expr: &PhysicalExprRef) -> Result<ByteBuf> {
        Ok(self.converter(&[]).physical_expr_to_proto(expr, self)?.encode_to_vec().into())
    }

    pub fn decode_expr(&self, bytes: &[u8], schema: &Schema) -> Result<PhysicalExprRef> {
        let expr = PhysicalExprNode::decode(bytes).map_err(garbled)?;
        let context = PhysicalPlanDecodeContext::new(&NO_FUNCTIONS, self);
        Ok(self.converter(&[]).proto_to_physical_expr(&expr, schema, &context)?)
    }

    fn converter<'a>(&'a self, inputs: &'a [Plan]) -> Converter<'a> {
        Converter { functions: self, inputs, encoded_inputs: Cell::new(0) }
    }
}

pub(super) fn encode_schema(schema: &Schema) -> Result<ByteBuf> {
    Ok(protobuf::Schema::try_from(schema).map_err(garbled)?.encode_to_vec().into())
}

pub(super) fn decode_schema(bytes: &[u8]) -> Result<SchemaRef> {
    let schema = protobuf::Schema::decode(bytes).map_err(garbled)?;
    Ok(Arc::new(Schema::try_from(&schema).map_err(garbled)?))
}

pub(super) fn encode_value(value: &ScalarValue) -> Result<ByteBuf> {
    Ok(protobuf::ScalarValue::try_from(value).map_err(garbled)?.encode_to_vec().into())
}

pub(super) fn decode_value(bytes: ByteBuf) -> Result<ScalarValue> {
    let value = protobuf::ScalarValue::decode(bytes.as_slice()).map_err(garbled)?;
    ScalarValue::try_from(&value).map_err(garbled)
}

fn survives(value: &ScalarValue) -> bool {
    let decoded = encode_value(value).and_then(decode_value);
    decoded.is_ok_and(|it| it == *value && it.data_type() == value.data_type())
}

impl PhysicalProtoConverterExtension for Converter<'_> {
    fn execution_plan_to_proto(
        &self,
        _: &Plan,
        _: &dyn PhysicalExtensionCodec,
    ) -> PlanResult<PhysicalPlanNode> {
        let position = self.encoded_inputs.replace(self.encoded_inputs.get().saturating_add(1));
        let node = PhysicalExtensionNode { node: vec![position], inputs: Vec::new() };
        Ok(PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(node)) })
    }

    fn proto_to_execution_plan(
        &self,
        node: &PhysicalPlanNode,
        _: &PhysicalPlanDecodeContext<'_>,
    ) -> PlanResult<Plan> {
        let position = match &node.physical_plan_type {
            Some(PhysicalPlanType::Extension(input)) => input.node.first(),
            _ => None,
        };
        let input = position.and_then(|position| self.inputs.get(usize::from(*position)));
        Ok(input.cloned().ok_or_else(|| garbled("a node lacks an input"))?)
    }

    fn physical_expr_to_proto(
        &self,
        expr: &PhysicalExprRef,
        codec: &dyn PhysicalExtensionCodec,
    ) -> PlanResult<PhysicalExprNode> {
        // A job is packed after its subqueries have run, but is checked before.
        let answer = expr.downcast_ref::<ScalarSubqueryExpr>().and_then(|subquery| match subquery
            .evaluate(&RecordBatch::new_empty(Schema::empty().into()))
        {
            Ok(ColumnarValue::Scalar(value)) => Some(lit(value)),
            _ => None,
        });
        let verifies = self.functions.verifies || answer.is_some();
        let expr = answer.as_ref().unwrap_or(expr);
        if verifies && expr.downcast_ref::<Literal>().is_some_and(|it| !survives(it.value())) {
            return Err(self.functions.refuse("one of its constants cannot be sent").into());
        }
        serialize_physical_expr_with_converter(expr, codec, self)
    }

    fn proto_to_physical_expr(
        &self,
        expr: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> PlanResult<PhysicalExprRef> {
        if let Some(ExprType::ScalarSubquery(subquery)) = &expr.expr_type {
            // No value will come, so a worker that got such a plan would fail.
            let pending = ScalarSubqueryResults::new(subquery.index as usize + 1);
            let context = context.with_scalar_subquery_results(pending);
            return parse_physical_expr_with_converter(expr, schema, &context, self);
        }
        parse_physical_expr_with_converter(expr, schema, context, self)
    }
}
