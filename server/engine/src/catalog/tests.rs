use std::fs;
use std::path::Path;

use deltawire_storage::Storage;
use deltawire_types::{DataType, StructField};
use futures::future::try_join_all;

use super::log::CHECKPOINT_INTERVAL;
use super::*;

async fn open_at(folder: &Path) -> Result<Arc<dyn Catalog>> {
    let warehouse = Location::parse(folder.to_str().unwrap())?;
    Ok(Arc::new(Router::open(&Storage::new(), &warehouse, &Default::default()).await?))
}

async fn create(catalog: &Arc<dyn Catalog>, table: &str) -> Result<bool> {
    let name = DatabaseName::new(DEFAULT_DATABASE).table(table);
    let location = catalog.new_table_location(&name, None).await?;
    catalog.create_table(TableEntry::delta(name, location, true)).await
}

async fn tables(catalog: &Arc<dyn Catalog>) -> Vec<TableEntry> {
    catalog.tables(&DatabaseName::new(DEFAULT_DATABASE)).await.unwrap()
}

fn entry(folder: &Path, version: u64) -> std::path::PathBuf {
    folder.join(format!("_catalog/log/{version:020}.json"))
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_servers_create_each_name_once() {
    let folder = tempfile::tempdir().unwrap();
    let servers = try_join_all((0..4).map(|_| open_at(folder.path()))).await.unwrap();
    let names: Vec<_> = (0..10).map(|number| format!("t{number}")).collect();
    let calls = servers.iter().flat_map(|server| names.iter().map(|name| create(server, name)));
    let created = try_join_all(calls).await.unwrap();
    assert_eq!(created.iter().filter(|created| **created).count(), names.len());
    for server in &servers {
        assert_eq!(tables(server).await.len(), names.len());
    }
}

#[tokio::test]
async fn opens_from_the_checkpoint_or_without_it() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, catalog) = (folder.path(), open_at(folder.path()).await.unwrap());
    for number in 0..CHECKPOINT_INTERVAL + 2 {
        create(&catalog, &format!("t{number}")).await.unwrap();
    }
    let first = fs::read(entry(folder, 1)).unwrap();
    fs::write(entry(folder, 1), "never read").unwrap();
    assert_eq!(tables(&open_at(folder).await.unwrap()).await, tables(&catalog).await);

    fs::write(entry(folder, 1), first).unwrap();
    fs::write(folder.join("_catalog/checkpoint.json"), "{").unwrap();
    assert_eq!(tables(&open_at(folder).await.unwrap()).await, tables(&catalog).await);
}

#[tokio::test]
async fn damage_and_newer_formats_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, catalog) = (folder.path(), open_at(folder.path()).await.unwrap());
    create(&catalog, "a").await.unwrap();
    create(&catalog, "b").await.unwrap();

    fs::write(entry(folder, 3), r#"{"format":6,"change":{"grant":{}}}"#).unwrap();
    assert!(create(&catalog, "c").await.unwrap_err().message().contains("catalog format 6"));
    fs::write(entry(folder, 3), "{").unwrap();
    assert_eq!(open_at(folder).await.unwrap_err().condition(), "CATALOG_DAMAGED");
    fs::remove_file(entry(folder, 3)).unwrap();
    fs::remove_file(entry(folder, 1)).unwrap();
    assert!(open_at(folder).await.unwrap_err().message().contains("01.json: it is missing"));
}

#[tokio::test]
async fn names_reach_neither_outside_nor_into_the_catalog() {
    let folder = tempfile::tempdir().unwrap();
    let catalog = open_at(folder.path()).await.unwrap();
    for name in ["..", "a/b", "", "a.db", "é", "_CATALOG", &"a".repeat(300)] {
        assert!(create(&catalog, name).await.is_err(), "{name}");
    }
    let outside = DatabaseName::new("../x");
    assert!(catalog.create_database(&outside, NewDatabase::default()).await.is_err());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

/// These entries stay as they are: every later release must read them.
#[tokio::test]
async fn reads_format_1_wherever_the_warehouse_is() {
    let folder = tempfile::tempdir().unwrap();
    let changes = [
        r#"{"createDatabase":{"name":"d","entry":{"location":"d.db","comment":null,"properties":{}}}}"#,
        r#"{"putTable":{"database":"d","name":"t","entry":{"provider":"delta","location":"d.db/t",
            "managed":true,"definition":null}}}"#,
        r#"{"putTable":{"database":"d","name":"u","entry":{"provider":"csv","location":"file:/a%20b",
            "managed":false,"definition":{"schema":{"type":"struct","fields":[{"name":"p",
            "type":"date","nullable":true,"metadata":{}}]},"partitionColumns":["p"],
            "options":{"sep":";"},"comment":"c","properties":{}}}}}"#,
    ];
    fs::create_dir_all(folder.path().join("_catalog/log")).unwrap();
    for (version, change) in (1..).zip(changes) {
        let text = format!(r#"{{"format":1,"id":"{version}","change":{change}}}"#);
        fs::write(entry(folder.path(), version), text).unwrap();
    }
    let catalog = open_at(folder.path()).await.unwrap();
    let database = DatabaseName::new("D");
    let managed = Location::parse(folder.path().join("d.db/t").to_str().unwrap()).unwrap();
    let external = TableEntry {
        name: database.table("u"),
        provider: "csv".to_owned(),
        location: Location::parse("/a b").unwrap(),
        managed: false,
        definition: Some(FileTable {
            schema: [StructField::new("p", DataType::Date, true)].into_iter().collect(),
            partition_columns: vec!["p".to_owned()],
            options: [("sep", ";")].into_iter().collect(),
            comment: Some("c".to_owned()),
            ..FileTable::default()
        }),
    };
    let expected = [TableEntry::delta(database.table("t"), managed, true), external];
    assert_eq!(catalog.tables(&database).await.unwrap(), expected);

    for table in &expected {
        catalog.replace_table(table.clone()).await.unwrap();
    }
    assert_eq!(catalog.drop_database(&database, true).await.unwrap().unwrap(), expected);
    assert!(fs::read_to_string(entry(folder.path(), 4)).unwrap().contains(r#""d.db/t""#));
}
