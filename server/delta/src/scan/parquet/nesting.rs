//! Checks the shape of a footer's schema before the Parquet library decodes it. The library
//! recurses once for each level, and allocates for as many children as a group claims.
//!
//! The footer is a struct in Thrift's compact protocol. Anything else that is wrong with it is
//! left for the library to report.

use bytes::Buf;
use parquet::errors::ParquetError;

const MAX_LEVELS: usize = 2000;
/// The library skips unknown fields no deeper than this.
const MAX_SKIPPED_DEPTH: usize = 80;
const SCHEMA_FIELD: i64 = 2;
const CHILDREN_FIELD: i64 = 5;

struct Thrift<'a>(&'a [u8]);

pub(super) fn check(footer: &[u8]) -> Result<(), ParquetError> {
    let mut counts = Vec::new();
    Thrift(footer).count_children(&mut counts);
    // For each open group, the children that are still to come.
    let mut open: Vec<u64> = Vec::new();
    for children in counts {
        if let Some(left) = open.last_mut() {
            *left -= 1;
        }
        if children > footer.len() as u64 {
            return Err(ParquetError::General("a group has more fields than its schema".into()));
        }
        open.push(children);
        if open.len() > MAX_LEVELS {
            let problem = format!("its schema is more than {MAX_LEVELS} levels deep");
            return Err(ParquetError::General(problem));
        }
        while open.pop_if(|left| *left == 0).is_some() {}
    }
    Ok(())
}

impl Thrift<'_> {
    /// For each element of the schema, as far as it can be read.
    fn count_children(&mut self, counts: &mut Vec<u64>) -> Option<()> {
        let mut id = 0;
        while let kind @ 1.. = self.field(&mut id)? {
            if id == SCHEMA_FIELD {
                for _ in 0..self.list()?.0 {
                    counts.push(self.children_of_element()?);
                }
                break;
            }
            self.skip(kind, 0)?;
        }
        Some(())
    }

    fn children_of_element(&mut self) -> Option<u64> {
        let (mut id, mut children) = (0, 0);
        while let kind @ 1.. = self.field(&mut id)? {
            match id {
                CHILDREN_FIELD => children = self.signed()?.unsigned_abs(),
                _ => self.skip(kind, 0)?,
            }
        }
        Some(children)
    }

    /// The type of a struct's next field, which is 0 at its end.
    fn field(&mut self, id: &mut i64) -> Option<u8> {
        let header = self.0.try_get_u8().ok()?;
        match (header >> 4, header & 15) {
            (_, 0) => {}
            (0, _) => *id = self.signed()?,
            (step, _) => *id = id.wrapping_add(step.into()),
        }
        Some(header & 15)
    }

    /// The number and the type of the elements.
    fn list(&mut self) -> Option<(u64, u8)> {
        let header = self.0.try_get_u8().ok()?;
        Some((if header >> 4 == 15 { self.unsigned()? } else { (header >> 4).into() }, header & 15))
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MAX_SKIPPED_DEPTH)?;
        let bytes = match kind {
            1 | 2 => 0,
            3 => 1,
            4..=6 => self.unsigned().map(|_| 0)?,
            7 => 8,
            8 => self.unsigned()?,
            9 | 10 => match self.list()? {
                (count, 1..=3) => count,
                (count, kind) => (0..count).try_for_each(|_| self.skip(kind, depth)).map(|()| 0)?,
            },
            12 => {
                while let kind @ 1.. = self.field(&mut 0)? {
                    self.skip(kind, depth)?;
                }
                0
            }
            _ => return None,
        };
        self.0.split_off(..usize::try_from(bytes).ok()?).map(drop)
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn unsigned(&mut self) -> Option<u64> {
        let (mut value, mut shift) = (0, 0_u32);
        loop {
            let byte = self.0.try_get_u8().ok()?;
            value |= u64::from(byte & 127).wrapping_shl(shift);
            if byte < 128 {
                return Some(value);
            }
            shift = shift.wrapping_add(7);
        }
    }
}
