//! Numbers the groups of an integer key through an array that has a slot for each value.
//!
//! The array is cut into pages, which exist only once a key falls in them.

use arrow::buffer::NullBuffer;

const PAGE_BITS: u32 = 8;
const PAGE_SLOTS: usize = 1 << PAGE_BITS;
/// Keys are too far apart if they need more slots than this many, and this many for each group.
const SPARE_SLOTS: usize = 1 << 22;
const SLOTS_PER_GROUP: usize = 16;
const MOST_PAGES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Slots {
    /// The key of each group. That of `null_group` means nothing.
    pub keys: Vec<i64>,
    pub null_group: Option<usize>,
    first_page: i64,
    /// For each page from the first on, where it ends in `slots`, or 0.
    pages: Vec<u32>,
    /// A group's number plus one, or 0.
    slots: Vec<u32>,
}

impl Slots {
    pub fn bytes(&self) -> usize {
        self.keys.capacity() * size_of::<i64>()
            + (self.pages.capacity() + self.slots.capacity()) * size_of::<u32>()
    }

    /// Makes ready for keys from `least` to `greatest`, unless they lie too far apart.
    pub fn admits(&mut self, least: i64, greatest: i64) -> bool {
        let (mut first, mut last) = (least >> PAGE_BITS, greatest >> PAGE_BITS);
        if self.pages.is_empty() {
            self.first_page = first;
        }
        let length = self.pages.len() as i64;
        (first, last) = (first.min(self.first_page), last.max(self.first_page + length - 1));
        if last.abs_diff(first) >= MOST_PAGES
            || self.slots.len() > SPARE_SLOTS + SLOTS_PER_GROUP * self.keys.len()
        {
            return false;
        }
        if first < self.first_page {
            // Room for more, or falling keys would move all pages for each batch.
            let added = (self.first_page - first).max(length / 8);
            self.pages.splice(0..0, std::iter::repeat_n(0, added as usize));
            self.first_page -= added;
        }
        self.pages.resize((last - self.first_page + 1) as usize, 0);
        true
    }

    /// The group of each key, which must have been admitted.
    pub fn number(&mut self, keys: &[i64], nulls: Option<&NullBuffer>, groups: &mut Vec<usize>) {
        groups.clear();
        match nulls {
            None => groups.extend(keys.iter().map(|key| self.group_of(*key))),
            Some(nulls) => groups.extend(keys.iter().zip(nulls).map(|(key, is_valid)| {
                if is_valid { self.group_of(*key) } else { self.group_of_null() }
            })),
        }
    }

    #[inline(always)]
    fn group_of(&mut self, key: i64) -> usize {
        let page = &mut self.pages[((key >> PAGE_BITS) - self.first_page) as usize];
        if *page == 0 {
            self.slots.resize(self.slots.len() + PAGE_SLOTS, 0);
            *page = self.slots.len() as u32;
        }
        let slot = &mut self.slots[*page as usize - PAGE_SLOTS + key as usize % PAGE_SLOTS];
        if *slot == 0 {
            self.keys.push(key);
            *slot = self.keys.len() as u32;
        }
        *slot as usize - 1
    }

    fn group_of_null(&mut self) -> usize {
        *self.null_group.get_or_insert_with(|| {
            self.keys.push(0);
            self.keys.len() - 1
        })
    }
}
