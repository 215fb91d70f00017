//! The input is a row count in one byte and then a bitmap, which is read as a deletion vector in
//! the log and in a file. It also stands in for a whole file, and for the name of one.
#![no_main]

use std::fs;

use deltawire_delta::actions::DeletionVectorDescriptor as Descriptor;
use deltawire_delta::deletion_vector::{file_path, read, write};
use deltawire_fuzz::in_an_empty_folder;

libfuzzer_sys::fuzz_target!(|input: &[u8]| in_an_empty_folder(async |folder, table| {
    let Some((rows, bitmap)) = input.split_first() else { return };
    let size = bitmap.len() as i32;
    let describe = |storage_type: &str, text: String| Descriptor {
        storage_type: storage_type.into(),
        path_or_inline_dv: text,
        offset: None,
        size_in_bytes: size,
        cardinality: (*rows).into(),
    };
    for storage_type in ["u", "p"] {
        let _ = file_path(&table, &describe(storage_type, String::from_utf8_lossy(bitmap).into()));
    }
    let _ = read(&table, &describe("i", String::from_utf8_lossy(bitmap).into())).await;

    let mut padded = bitmap.to_vec();
    padded.resize(bitmap.len().next_multiple_of(4), 0);
    let inline = read(&table, &describe("i", z85::encode(padded))).await.ok();

    let in_file = describe("p", "vector".into());
    let (length, checksum) = (size.to_be_bytes(), crc32fast::hash(bitmap).to_be_bytes());
    fs::write(folder.join("vector"), [&[1], &length[..], bitmap, &checksum].concat()).unwrap();
    assert_eq!(read(&table, &in_file).await.ok(), inline);

    fs::write(folder.join("vector"), bitmap).unwrap();
    let (offset, size_in_bytes) = (Some(i32::from(*rows) - 8), size - i32::from(*rows));
    let _ = read(&table, &Descriptor { offset, size_in_bytes, ..in_file }).await;

    if let Some(rows) = inline {
        let written = write(&table, [rows.clone()]).await.unwrap();
        assert!(read(&table, &written[0]).await.unwrap().iter().eq(&rows));
    }
}));
