//! The trace as one page that needs no network.
//!
//! The viewer comes first, and the records stream into a data block behind it, so nothing is held back in memory.

use std::io::Write;

use serde::Serialize;

use super::record::Record;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = include_str!("page/page.js");

pub(super) const END: &str = "</script>\n</body>\n</html>\n";

#[derive(Serialize)]
struct Step<'a> {
    #[serde(flatten)]
    record: &'a Record,
    process: Option<u32>,
    label: &'static str,
    text: String,
    details: Vec<String>,
}

pub(super) fn begin(out: &mut Vec<u8>) {
    out.extend(PAGE.replace("/* style */", STYLE).replace("/* script */", SCRIPT).bytes());
}

pub(super) fn write(record: &Record, process: Option<u32>, out: &mut Vec<u8>) {
    let step = Step { record, process, label: record.label(), text: record.text(), details: record.details() };
    // Only a `<` could end the data block, and JSON has it nowhere but in strings.
    let _ = writeln!(out, "{}", serde_json::to_string(&step).unwrap_or_default().replace('<', "\\u003c"));
}
