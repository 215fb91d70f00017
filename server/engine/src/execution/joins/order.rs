//! Finds the cheapest order of some joins: by trying all, once greedy steps have left few enough.

use std::rc::Rc;

use super::side::Size;

/// Trying all orders of this many parts takes about 20,000 steps.
const MAX_PARTS: usize = 9;

/// A bit for each input.
pub(super) type Set = u32;

pub(super) trait Joins {
    /// The result of joining these inputs, in any order.
    fn size(&self, set: Set) -> Size;

    /// `None` if `right` cannot be joined to `left`.
    fn has_key(&self, left: Set, right: Set) -> Option<bool>;
}

#[derive(Clone)]
pub(super) enum Tree {
    Input(usize),
    Join(Rc<Tree>, Rc<Tree>),
}

#[derive(Clone)]
struct Part {
    tree: Rc<Tree>,
    set: Set,
    size: Size,
    cost: Cost,
}

/// Joins without a key count first, as a wrong estimate costs most there.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Cost {
    keyless: u32,
    work: f64,
}

pub(super) fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

impl Tree {
    pub fn set(&self) -> Set {
        match self {
            Self::Input(at) => 1 << at,
            Self::Join(left, right) => left.set() | right.set(),
        }
    }
}

pub(super) fn cheapest(joins: &impl Joins, inputs: usize) -> Option<Rc<Tree>> {
    let part = |at: usize| {
        let set = 1 << at;
        Part { tree: Rc::new(Tree::Input(at)), set, size: joins.size(set), cost: Cost::default() }
    };
    let mut parts: Vec<Part> = (0..inputs).map(part).collect();
    while parts.len() > MAX_PARTS {
        let pairs =
            itertools::iproduct!(&parts, &parts).filter(|(left, right)| left.set != right.set);
        let next = best(joins, pairs, |set| joins.size(set), |_| Cost::default())?;
        parts.retain(|part| part.set & next.set == 0);
        parts.push(next);
    }
    // The cheapest join of each choice of parts, at the number that has their bits.
    let mut found: Vec<Option<Part>> = vec![None];
    for choice in 1..1_usize << parts.len() {
        if choice.is_power_of_two() {
            found.push(parts.get(choice.trailing_zeros() as usize).cloned());
            continue;
        }
        let smaller = |right: &usize| Some((right - 1) & choice).filter(|next| *next != 0);
        let splits = std::iter::successors(smaller(&choice), smaller);
        let pairs =
            splits.filter_map(|right| found[choice ^ right].as_ref().zip(found[right].as_ref()));
        let size = joins.size(members(choice as Set).fold(0, |set, at| set | parts[at].set));
        found.push(best(joins, pairs, |_| size, |part| part.cost));
    }
    Some(found.pop()??.tree)
}

/// The cheapest join of one of `pairs`, of whose sides `spent` is counted.
fn best<'a>(
    joins: &impl Joins,
    pairs: impl Iterator<Item = (&'a Part, &'a Part)>,
    size_of: impl Fn(Set) -> Size,
    spent: impl Fn(&Part) -> Cost,
) -> Option<Part> {
    let joined = pairs.filter_map(|(left, right)| {
        let has_key = joins.has_key(left.set, right.set)?;
        let size = size_of(left.set | right.set);
        let matching = match has_key {
            true => left.size.work_to_join(right.size).min(right.size.work_to_join(left.size)),
            false => left.size.rows * right.size.rows,
        };
        let (first, second) = (spent(left), spent(right));
        let keyless = first.keyless + second.keyless + u32::from(!has_key);
        let work = first.work + second.work + matching + size.work_to_copy();
        Some((Cost { keyless, work }, size, left, right))
    });
    let (cost, size, left, right) =
        joined.reduce(|best, it| if it.0 < best.0 { it } else { best })?;
    let tree = Rc::new(Tree::Join(Rc::clone(&left.tree), Rc::clone(&right.tree)));
    Some(Part { tree, set: left.set | right.set, size, cost })
}
