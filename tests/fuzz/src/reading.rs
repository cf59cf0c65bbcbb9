//! Reading through the whole pipeline, from a temporary file.

use std::sync::Arc;

use arrow_array::Array;
use libfuzzer_sys::arbitrary::{self, Arbitrary};
use mrformats::batch::arrow::as_view;
use mrformats::batch::{Column, Delimiter, Depth, Layout, Limits, TextLayout};
use mrformats::input::{Compression, Input, InputPosition, Planner, Records, Spec, SplitSizes};
use mrformats::record::encoding::Encoding;
use mrformats::record::lines::RecordStart;
use mrformats::split::Segment;
use mrformats::storage::{LocalStore, Store};
use tempfile::NamedTempFile;

use crate::blames_the_input;

/// A record's offset, and its value if that is a string, or a row as JSON.
pub type Record = (u64, Vec<u8>);

/// The options that every layout has.
#[derive(Arbitrary, Debug)]
pub struct Reading {
    read_size: u8,
    pub max_record_size: Option<u8>,
    pub skip_bad_records: bool,
}

impl Reading {
    pub const PLAIN: Self = Self { read_size: 99, max_record_size: None, skip_bad_records: false };

    pub fn skipping(read_size: u8) -> Self {
        Self { read_size, max_record_size: None, skip_bad_records: true }
    }

    /// The input lasts as long as the file does.
    pub fn input(&self, layout: Layout, bytes: &[u8]) -> (Arc<Input>, NamedTempFile) {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let max_record_size = self.max_record_size.map_or(1 << 20, |size| usize::from(size) + 1);
        let spec = Spec {
            layout,
            limits: Limits { max_record_size, skip_bad_records: self.skip_bad_records },
            planner: Planner::Files,
            sizes: SplitSizes::default(),
            compression: Compression::Always(None),
            storage: Default::default(),
            threads: Some(1),
            growing: false,
            skip_bad_files: false,
            read_size: usize::from(self.read_size) + 1,
            identity: String::new(),
            opened_pipes: Default::default(),
        };
        let listed = LocalStore.stat(file.path().as_os_str()).unwrap().unwrap();
        (Input::new(spec.into(), vec![Segment::whole(listed.into())], None).into(), file)
    }
}

pub fn text_layout(
    encoding: Encoding,
    delimiter: Option<Vec<u8>>,
    record_start: Option<RecordStart>,
) -> Layout {
    let delimiter = delimiter.map(Delimiter::Bytes);
    Layout::Text(Arc::new(TextLayout { delimiter, record_start, ..plain_text(encoding) }))
}

pub fn plain_text(encoding: Encoding) -> TextLayout {
    TextLayout {
        delimiter: None,
        record_start: None,
        encoding,
        foreign: None,
        separator: None,
        skip_lines: 0,
        shared_parser: Default::default(),
        entry: Default::default(),
    }
}

/// The records before any fault, and whether there was none. Each batch must be valid Arrow.
pub fn read(input: &Arc<Input>, from: InputPosition) -> (Vec<Record>, bool) {
    let (mut scan, mut records) = (input.scan_from(Records(Depth::Decoded).into(), from), vec![]);
    loop {
        let batch = match scan.next_delivery().map_err(blames_the_input) {
            Ok(Some(delivery)) => delivery.value,
            outcome => return (records, outcome.is_ok()),
        };
        for (column, views) in batch.columns.iter().flat_map(|it| [(it, false), (it, true)]) {
            let own = column.arrow_type();
            let array = batch.array(column, &if views { as_view(&own) } else { own });
            if let Ok(array) = array.map_err(blames_the_input) {
                array.to_data().validate_full().unwrap();
                assert_eq!(array.len(), batch.len());
            }
        }
        records.extend((0..batch.len()).map(|record| match batch.values() {
            Column::Strings(values) => (batch.offset(record), values.get(record).to_vec()),
            Column::Rows(rows) => {
                let mut json = Vec::new();
                rows.print(record, &mut json);
                (batch.offset(record), json)
            }
            _ => (batch.offset(record), Vec::new()),
        }));
    }
}

/// As `read`, over splits that meet at `borders`.
pub fn read_splits(input: &Input, borders: &[u16]) -> (Vec<Record>, bool) {
    let whole = &input.segments[0];
    let inside = borders.iter().take(6).map(|&border| u64::from(border) % (whole.end + 1));
    let mut borders: Vec<_> = inside.chain([0, whole.end]).collect();
    borders.sort();
    borders.dedup();
    let splits = borders.windows(2).map(|pair| whole.part(pair[0]..pair[1])).collect();
    read(&input.with_segments(splits).into(), InputPosition::default())
}
