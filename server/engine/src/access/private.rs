//! The places that no grant reaches.

use std::path::Path;

use deltawire_storage::{Links, Location};
use deltawire_types::Result;
use parking_lot::RwLock;

use crate::Options;

/// These show the server's environment and its open files. Spill files have no other names.
const SYSTEM_FOLDERS: [&str; 3] = ["/proc", "/dev", "/sys"];
const IN_WAREHOUSE: [&str; 2] = ["_catalog", "_started_writes"];
/// The ends of those settings and variables of object stores that name a file of credentials.
const CREDENTIAL_FILES: [&str; 4] =
    ["service_account", "service_account_path", "application_credentials", "token_file"];

pub(super) struct PrivatePlaces {
    given: Vec<Place>,
    /// Also where their links lead now, which changes when a mounted secret is renewed.
    current: RwLock<Vec<Place>>,
}

#[derive(Clone, PartialEq)]
struct Place {
    location: Location,
    /// Whether every neighbour whose name starts with this one's belongs to it.
    is_prefix: bool,
}

impl PrivatePlaces {
    pub fn new(warehouse: &Location, options: &Options) -> Result<Self> {
        let local = |path: &Path| Location::parse(&path.to_string_lossy());
        let (mut whole, mut prefixes) = (Vec::new(), Vec::new());
        for folder in SYSTEM_FOLDERS {
            whole.push(Location::parse(folder)?);
        }
        for folder in IN_WAREHOUSE {
            whole.push(warehouse.join(folder)?);
        }
        for file in &options.private_files {
            whole.push(local(file)?);
            prefixes.push(Location::parse(&format!("{}.", local(file)?))?);
        }
        whole.extend(credential_files(options));
        let whole = whole.into_iter().map(|location| Place { location, is_prefix: false });
        let prefixes = prefixes.into_iter().map(|location| Place { location, is_prefix: true });
        let places = Self { given: whole.chain(prefixes).collect(), current: RwLock::default() };
        places.follow_links();
        Ok(places)
    }

    pub fn follow_links(&self) {
        let (mut links, mut current) = (Links::default(), self.given.clone());
        for Place { location, is_prefix } in &self.given {
            let in_real_folder = location.parent().zip(location.path().filename());
            let in_real_folder =
                in_real_folder.and_then(|(folder, name)| links.real(&folder).ok()?.join(name).ok());
            for location in in_real_folder.into_iter().chain(links.real(location)) {
                let place = Place { location, is_prefix: *is_prefix };
                if !current.contains(&place) {
                    current.push(place);
                }
            }
        }
        *self.current.write() = current;
    }

    pub fn holds(&self, other: &Location) -> bool {
        self.current.read().iter().any(|Place { location, is_prefix }| match is_prefix {
            true => {
                location.origin() == other.origin()
                    && other.path().as_ref().starts_with(location.path().as_ref())
            }
            false => location.contains(other),
        })
    }

    pub fn lie_in(&self, folder: &Location) -> bool {
        self.current.read().iter().any(|place| folder.contains(&place.location))
    }
}

fn credential_files(options: &Options) -> Vec<Location> {
    let variables = std::env::vars_os()
        .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)));
    let given = options.catalogs.values().chain([&options.storage]).flat_map(Clone::clone);
    let settings = given.chain(variables);
    let names_file = |key: &str| CREDENTIAL_FILES.iter().any(|it| key.to_lowercase().ends_with(it));
    settings
        .filter(|(key, _)| names_file(key))
        .flat_map(|(_, path)| Location::parse(&path))
        .collect()
}
