//! What a resolved relation computes, apart from how it was spelt.
//!
//! Rows and each column are terms over the sources. A projection changes no term of rows and an
//! alias none at all, so names, and how projections were merged, make no difference. Equal
//! signatures mean equal rows; a node that is not understood here equals only itself.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, TableReference};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, TableScan};
use deltawire_types::{DataType, Result};

use crate::execution::Step;
use crate::python::PythonNode;
use crate::resolve::Relation;

#[derive(Clone)]
pub(crate) struct Signature {
    rows: Term,
    columns: Vec<Term>,
    types: Vec<DataType>,
}

/// What some of a request's scans stand for, by their qualifiers.
pub(crate) type Sources = HashMap<TableReference, Signature>;

#[derive(Clone)]
struct Term(Arc<Node>);

struct Node {
    hash: u64,
    label: Label,
    parts: Vec<Term>,
}

#[derive(PartialEq)]
enum Label {
    Text(String),
    /// With every column blanked out: the parts say what they were.
    Expr(Expr),
    /// The size and the columns of each batch.
    Rows(Vec<(usize, Vec<ArrayRef>)>),
    Unknown,
}

struct Shape {
    rows: Term,
    fields: HashMap<Column, Term>,
}

impl Signature {
    pub fn of(relation: &Relation, sources: &Sources) -> Result<Self> {
        let shape = Shape::of(&relation.plan, sources)?;
        let columns = relation.columns().iter();
        Ok(Self {
            columns: columns.clone().map(|column| shape.field(&column.source)).collect(),
            types: columns.map(|column| column.data_type().clone()).collect(),
            rows: shape.rows,
        })
    }

    /// A source of which `description` says all that decides its rows and columns.
    pub fn source(description: String) -> Self {
        Self { rows: Term::text(description, Vec::new()), columns: Vec::new(), types: Vec::new() }
    }

    pub fn has_types_of(&self, relation: &Relation) -> bool {
        self.types.iter().eq(relation.columns().iter().map(|column| column.data_type()))
    }

    pub fn digest(&self) -> u64 {
        self.whole().0.hash
    }

    fn whole(&self) -> Term {
        Term::text("relation", self.columns.iter().chain([&self.rows]).cloned().collect())
    }
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        self.types == other.types && self.whole().equals(&other.whole(), &mut HashSet::new())
    }
}

impl Term {
    fn new(label: Label, parts: Vec<Self>) -> Self {
        let mut hasher = DefaultHasher::new();
        match &label {
            Label::Text(text) => text.hash(&mut hasher),
            Label::Expr(expr) => expr.hash(&mut hasher),
            Label::Rows(batches) => batches.iter().for_each(|(rows, _)| rows.hash(&mut hasher)),
            Label::Unknown => {}
        }
        parts.iter().for_each(|part| part.0.hash.hash(&mut hasher));
        Self(Arc::new(Node { hash: hasher.finish(), label, parts }))
    }

    fn text(text: impl Into<String>, parts: Vec<Self>) -> Self {
        Self::new(Label::Text(text.into()), parts)
    }

    fn unknown() -> Self {
        Self::new(Label::Unknown, Vec::new())
    }

    fn column(&self, position: usize) -> Self {
        Self::text(format!("column {position}"), vec![self.clone()])
    }

    /// Terms share their parts, so without `compared` this could take exponential time.
    fn equals(&self, other: &Self, compared: &mut HashSet<[*const Node; 2]>) -> bool {
        let (left, right) = (&self.0, &other.0);
        Arc::ptr_eq(left, right)
            || !compared.insert([Arc::as_ptr(left), Arc::as_ptr(right)])
            || left.hash == right.hash
                && left.label != Label::Unknown
                && left.label == right.label
                && left.parts.len() == right.parts.len()
                && left.parts.iter().zip(&right.parts).all(|(l, r)| l.equals(r, compared))
    }
}

impl Shape {
    fn of(plan: &LogicalPlan, sources: &Sources) -> Result<Self> {
        if let LogicalPlan::TableScan(scan) = plan {
            return Ok(Self::of_scan(plan, scan, sources));
        }
        let inputs = plan.inputs().into_iter().map(|input| Self::of(input, sources));
        Self::above(plan, inputs.collect::<Result<_>>()?)
    }

    fn above(plan: &LogicalPlan, inputs: Vec<Self>) -> Result<Self> {
        let mut parts: Vec<Term> = inputs.iter().map(|input| input.rows.clone()).collect();
        let reads_whole_rows = matches!(
            plan,
            LogicalPlan::Union(_) | LogicalPlan::Distinct(_) | LogicalPlan::Unnest(_)
        );
        for (input, shape) in plan.inputs().into_iter().zip(&inputs).filter(|_| reads_whole_rows) {
            parts.extend(input.schema().columns().iter().map(|field| shape.field(field)));
        }
        let input = Self::side_by_side(inputs);
        if let LogicalPlan::Projection(projection) = plan {
            let terms = projection.expr.iter().map(|expr| input.expr(expr));
            return Ok(Self::with_fields(plan, input.rows.clone(), terms.collect::<Result<_>>()?));
        }
        for expr in plan.expressions() {
            parts.push(input.expr(&expr)?);
        }
        let rows = Term::new(describe(plan).map_or(Label::Unknown, Label::Text), parts);
        let keeps_fields = !reads_whole_rows && !matches!(plan, LogicalPlan::Aggregate(_));
        let (mut terms, mut made) = (Vec::new(), 0);
        for field in plan.schema().columns() {
            terms.push(match input.fields.get(&field).filter(|_| keeps_fields) {
                Some(term) => term.clone(),
                None => {
                    made += 1;
                    rows.column(made)
                }
            });
        }
        Ok(Self::with_fields(plan, rows, terms))
    }

    fn of_scan(plan: &LogicalPlan, scan: &TableScan, sources: &Sources) -> Self {
        let is_whole = scan.projection.is_none() && scan.filters.is_empty() && scan.fetch.is_none();
        let (rows, mut terms) = match sources.get(&scan.table_name) {
            _ if !is_whole => (Term::unknown(), Vec::new()),
            Some(source) => (source.rows.clone(), source.columns.clone()),
            None => (Term::new(local_rows(scan).unwrap_or(Label::Unknown), Vec::new()), Vec::new()),
        };
        terms.extend((terms.len()..plan.schema().fields().len()).map(|at| rows.column(at)));
        Self::with_fields(plan, rows, terms)
    }

    fn with_fields(plan: &LogicalPlan, rows: Term, terms: Vec<Term>) -> Self {
        Self { rows, fields: plan.schema().columns().into_iter().zip(terms).collect() }
    }

    /// The fields of all inputs. In a self-join, the side tells two equal columns apart.
    fn side_by_side(inputs: Vec<Self>) -> Self {
        let inputs = match <[Self; 1]>::try_from(inputs) {
            Ok([only]) => return only,
            Err(inputs) => inputs,
        };
        let rows = Term::text("sides", inputs.iter().map(|input| input.rows.clone()).collect());
        let mut fields = HashMap::new();
        for (side, input) in inputs.into_iter().enumerate() {
            let marked = |(field, term)| (field, Term::text(format!("side {side}"), vec![term]));
            fields.extend(input.fields.into_iter().map(marked));
        }
        Self { rows, fields }
    }

    fn field(&self, field: &Column) -> Term {
        self.fields.get(field).cloned().unwrap_or_else(Term::unknown)
    }

    fn expr(&self, expr: &Expr) -> Result<Term> {
        let mut parts = Vec::new();
        let blanked = expr.clone().transform_up(|part| {
            Ok(match part {
                Expr::Alias(alias) => Transformed::yes(*alias.expr),
                Expr::Column(field) => {
                    parts.push(self.field(&field));
                    Transformed::yes(Expr::Column(Column::new_unqualified("")))
                }
                Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::ScalarSubquery(_)
                | Expr::OuterReferenceColumn(..) => {
                    parts.push(Term::unknown());
                    Transformed::no(part)
                }
                other => Transformed::no(other),
            })
        });
        Ok(match blanked?.data {
            Expr::Column(_) => parts.pop().unwrap_or_else(Term::unknown),
            blanked => {
                // A random value depends on which rows reach it.
                parts.extend(blanked.is_volatile().then(|| self.rows.clone()));
                Term::new(Label::Expr(blanked), parts)
            }
        })
    }
}

/// All that decides what a node does, but for its inputs and expressions.
fn describe(plan: &LogicalPlan) -> Option<String> {
    Some(match plan {
        LogicalPlan::Filter(_) => "filter".into(),
        LogicalPlan::Window(_) => "window".into(),
        LogicalPlan::Union(_) => "union".into(),
        LogicalPlan::Distinct(Distinct::All(_)) => "distinct".into(),
        LogicalPlan::Aggregate(node) => format!("aggregate {}", node.group_expr.len()),
        LogicalPlan::EmptyRelation(node) => format!("empty {}", node.produce_one_row),
        LogicalPlan::Limit(node) => format!("limit {}", node.skip.is_some()),
        LogicalPlan::Sort(node) => {
            let orders: Vec<_> = node.expr.iter().map(|key| (key.asc, key.nulls_first)).collect();
            format!("sort {orders:?} {:?}", node.fetch)
        }
        LogicalPlan::Join(node) => {
            let how = (node.join_type, node.null_equality, node.null_aware, node.on.len());
            format!("join {how:?}")
        }
        LogicalPlan::Unnest(node) if node.options.recursions.is_empty() => {
            let lists: Vec<_> =
                node.list_type_columns.iter().map(|(at, list)| (at, list.depth)).collect();
            format!("unnest {lists:?} {:?} {:?}", node.struct_type_columns, node.options)
        }
        LogicalPlan::Extension(_) => {
            if let Some(node) = PythonNode::of(plan) {
                return Some(node.fingerprint());
            }
            let step = Step::of(plan)?;
            let orders: Vec<_> = step.keys.iter().map(|key| (key.asc, key.nulls_first)).collect();
            format!("step {:?} {orders:?}", step.action)
        }
        _ => return None,
    })
}

fn local_rows(scan: &TableScan) -> Option<Label> {
    let provider = source_as_provider(&scan.source).ok()?;
    let mut batches = Vec::new();
    for partition in &provider.downcast_ref::<MemTable>()?.batches {
        let contents = |batch: &RecordBatch| (batch.num_rows(), batch.columns().to_vec());
        batches.extend(partition.try_read().ok()?.iter().map(contents));
    }
    Some(Label::Rows(batches))
}
