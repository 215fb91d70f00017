//! The input is text, which goes to each entry of the SQL grammar.
#![no_main]

use deltawire_fuzz::on_a_servers_stack;
use deltawire_syntax::plan::Plan;
use deltawire_syntax::sql;
use deltawire_types::{DataType, Literal};

libfuzzer_sys::fuzz_target!(|input: &[u8]| on_a_servers_stack(|| {
    let text = &*String::from_utf8_lossy(input);
    if let Ok(Plan::Text(_)) = sql::parse_statement(text) {
        let parameter = Literal { value: "a.b".into(), data_type: DataType::String };
        let _ = sql::parse_in_session(text, &|_| Ok(Some(parameter.clone())));
    }
    let _ = sql::parse_expression(text);
    let _ = sql::parse_schema(text);
    let _ = sql::parse_name(text);
    let _ = sql::parse_column_path(text);
    for statement in sql::split_script(text) {
        assert!(text[statement.start..].starts_with(statement.text));
    }
}));
