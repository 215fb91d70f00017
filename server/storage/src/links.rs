//! Where a location leads once its symbolic links are followed.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use deltawire_types::{Error, ErrorKind, Result};

use crate::Location;

/// As on Linux.
const MOST_LINKS: usize = 40;
const LONGEST_NAME: usize = 255;
/// From a pattern such as `{a,b}` to the end of its path.
const MOST_PARTS_OF_LIST: usize = 64;

/// Remembers the folders that it has seen, so keep one only for a moment.
#[derive(Debug, Default)]
pub struct Links {
    folders: HashMap<PathBuf, PathBuf>,
}

impl Links {
    /// Neither the place nor the target of a link need exist.
    pub fn real(&mut self, location: &Location) -> Result<Location> {
        if !location.is_local() {
            return Ok(location.clone());
        }
        // No file has such a name, and so the system cannot be asked about it.
        let is_long_list = |part: &&str| part.len() > LONGEST_NAME && part.contains(',');
        let parts: Vec<_> = location.path().as_ref().split('/').collect();
        let list =
            parts.iter().position(is_long_list).filter(|at| parts.len() - at <= MOST_PARTS_OF_LIST);
        let (walked, pattern) = parts.split_at(list.unwrap_or(parts.len()));
        let path = PathBuf::from(format!("/{}", walked.join("/")));
        let real = self.follow_from_root(&path);
        let Some(real) = real.as_deref().and_then(Path::to_str) else {
            let message = format!("The symbolic links of {location} lead to no valid path.");
            return Err(Error::new(ErrorKind::IllegalArgument, "INVALID_PATH", "42K03", message));
        };
        Location::parse(&[&[real], pattern].concat().join("/"))
    }

    fn follow_from_root(&mut self, path: &Path) -> Option<PathBuf> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Some(path.to_owned());
        };
        let mut links_left = MOST_LINKS;
        if !self.folders.contains_key(folder) {
            let real = follow(PathBuf::from("/"), folder, &mut links_left)?;
            self.folders.insert(folder.to_owned(), real);
        }
        follow(self.folders.get(folder)?.clone(), Path::new(name), &mut links_left)
    }
}

/// Walks `rest` from the real folder `at`.
fn follow(mut at: PathBuf, rest: &Path, links_left: &mut usize) -> Option<PathBuf> {
    for part in rest.components() {
        if part == Component::ParentDir {
            at.pop();
            continue;
        }
        at.push(part);
        match std::fs::read_link(&at) {
            Ok(target) => {
                *links_left = links_left.checked_sub(1)?;
                at.pop();
                at = follow(at, &target, links_left)?;
            }
            // The system follows links along a path that is too long to ask about.
            Err(error) if error.kind() == std::io::ErrorKind::InvalidFilename => return None,
            Err(_) => {}
        }
    }
    Some(at)
}
