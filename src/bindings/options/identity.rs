//! The text by which stored states and indexes know the options that they were made with.
//!
//! Every word here is part of those stored formats, whatever an option or a class is called.

use super::kind::Kind;

/// The options that decide a file's records, in the order in which they are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decider {
    MaxRecordSize,
    OnBadRecord,
    Mode,
    RecordLength,
    Encoding,
    Errors,
    Delimiter,
    RecordStart,
    Separator,
    Compression,
    OnBadFile,
    SkipLines,
    Multiline,
    Quote,
    Escape,
    Header,
    Columns,
    Schema,
    Partitions,
}

impl Decider {
    fn stored_name(self) -> &'static str {
        match self {
            Self::MaxRecordSize => "max_record_size",
            Self::OnBadRecord => "on_bad_record",
            Self::Mode => "mode",
            Self::RecordLength => "record_length",
            Self::Encoding => "encoding",
            Self::Errors => "errors",
            Self::Delimiter => "delimiter",
            Self::RecordStart => "record_start",
            Self::Separator => "separator",
            Self::Compression => "compression",
            Self::OnBadFile => "on_bad_file",
            Self::SkipLines => "skip_lines",
            Self::Multiline => "multiline",
            Self::Quote => "quote",
            Self::Escape => "escape",
            Self::Header => "header",
            Self::Columns => "columns",
            Self::Schema => "schema",
            Self::Partitions => "partitions",
        }
    }
}

/// Holds only what is not a default, so that a new option leaves the old texts as they are.
#[derive(Default)]
pub struct Identity(std::collections::BTreeMap<Decider, Vec<u8>>);

impl Identity {
    pub fn note(&mut self, option: Decider, value: impl AsRef<[u8]>) {
        self.0.insert(option, value.as_ref().into());
    }

    pub fn text(&self, kind: Kind) -> String {
        let stored_name = match kind {
            Kind::Text => "Text",
            Kind::NLine => "NLine",
            Kind::KeyValueText => "KeyValueText",
            Kind::CombineText => "CombineText",
            Kind::FixedLength => "FixedLength",
            Kind::SequenceFile => "SequenceFile",
            Kind::WholeFile => "WholeFile",
            Kind::Json => "Json",
            Kind::Csv => "Csv",
            Kind::Bytes => "Bytes",
            Kind::Parquet => "Parquet",
        };
        self.0.iter().fold(stored_name.into(), |text, (option, value)| {
            format!("{text} {}={}", option.stored_name(), value.escape_ascii())
        })
    }
}
