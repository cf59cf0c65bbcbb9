//! Gives rows the fields that were asked for, by `columns`, `schema` and partition folders.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field as ArrowField, FieldRef, Fields};
use foldhash::fast::RandomState;

use super::json_grammar::KeptDigits;
use super::print::print;
use super::tape::{Draft, bad_record};
use super::{ABSENT, NAMES, Shape, Token, after, members, scalar};
use crate::batch::{Content, Field, Parsed};
use crate::error::{Error, Result};
use crate::storage::Partition;

/// What a value must be.
enum Want {
    Any,
    Scalar(DataType, Option<u16>),
    /// Anything, as its JSON text.
    Json,
    List(Box<Member>, Option<usize>),
    Map(Box<Member>),
    Object(Object),
}

struct Member {
    name: String,
    want: Want,
    is_nullable: bool,
    /// The field's type, for messages.
    kind: DataType,
}

struct Object {
    /// Tells it from the others in a selection.
    number: usize,
    members: Vec<Member>,
}

/// The options that choose fields, for every file of a format.
#[derive(Default)]
pub struct Selection {
    /// `None` for every field as it comes.
    row: Option<Object>,
    columns: Option<Vec<String>>,
    schema: Option<Fields>,
    /// The row's Arrow fields, where the schema states them.
    fields: Option<Fields>,
    /// The row's keys under which a wanted value may lie.
    keys: Vec<String>,
    objects: usize,
    zones: Vec<Arc<str>>,
    kept_digits: KeptDigits,
    uses_partitions: bool,
}

/// The ways to read `a.b.c` as a key and a path below it.
fn steps(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.match_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]))
}

fn field_at(fields: &Fields, path: &str) -> Option<ArrowField> {
    let below = |(key, rest)| match fields.find(key)?.1.data_type() {
        DataType::Struct(inner) => Some(field_at(inner, rest)?.with_nullable(true)),
        _ => None,
    };
    fields.find(path).map(|(_, field)| (**field).clone()).or_else(|| steps(path).find_map(below))
}

impl Selection {
    pub fn new(
        columns: Option<Vec<String>>,
        schema: Option<Fields>,
        uses_partitions: bool,
    ) -> Result<Self> {
        let mut selection = Self { uses_partitions, ..Self::default() };
        selection.fields = match (&columns, &schema) {
            (Some(columns), Some(schema)) => {
                let typed = |name: &String| {
                    let missing =
                        || Error::invalid(format!("columns has {name:?}, and schema has not"));
                    Ok(field_at(schema, name).ok_or_else(missing)?.with_name(name))
                };
                Some(columns.iter().map(typed).collect::<Result<_>>()?)
            }
            (_, schema) => schema.clone(),
        };
        let any = |name: &String| Member {
            name: name.clone(),
            want: Want::Any,
            is_nullable: true,
            kind: DataType::Null,
        };
        selection.row = match (selection.fields.clone(), &columns) {
            (Some(fields), _) => Some(selection.object(&fields)?),
            (None, Some(names)) => Some(selection.numbered(names.iter().map(any).collect())?),
            (None, None) => None,
        };
        for Member { name, .. } in selection.row.iter().flat_map(|row| &row.members) {
            selection.keys.extend(steps(name).map(|(key, _)| key).chain([&**name]).map(Into::into));
        }
        Ok(Self { columns, schema, ..selection })
    }

    fn object(&mut self, fields: &Fields) -> Result<Object> {
        let members = fields.iter().map(|field| self.member(field)).collect::<Result<_>>()?;
        self.numbered(members)
    }

    fn numbered(&mut self, members: Vec<Member>) -> Result<Object> {
        let mut seen = std::collections::HashSet::new();
        if let Some(Member { name, .. }) = members.iter().find(|member| !seen.insert(&member.name))
        {
            return Err(Error::invalid(format!("the field {name:?} is asked for twice")));
        }
        self.objects += 1;
        Ok(Object { number: self.objects - 1, members })
    }

    fn member(&mut self, field: &FieldRef) -> Result<Member> {
        use DataType::{Dictionary, FixedSizeList, LargeList, List, Map, Struct, Timestamp};
        let kind = match field.data_type() {
            Dictionary(_, values) if values.is_string() => values,
            kind => kind,
        };
        let want = match kind {
            _ if field.extension_type_name() == Some("arrow.json") => Want::Json,
            List(item) | LargeList(item) => Want::List(self.member(item)?.into(), None),
            FixedSizeList(item, size) => {
                Want::List(self.member(item)?.into(), Some(*size as usize))
            }
            Struct(fields) => Want::Object(self.object(fields)?),
            Map(entries, _)
                if let Struct(pair) = entries.data_type()
                    && pair[0].data_type().is_string() =>
            {
                Want::Map(self.member(&pair[1])?.into())
            }
            Timestamp(_, Some(zone)) => {
                self.zones.push(zone.clone());
                Want::Scalar(kind.clone(), Some(self.zones.len() as u16 - 1))
            }
            _ if scalar::is_supported(kind) => Want::Scalar(kind.clone(), None),
            _ => {
                let name = field.name();
                return Err(Error::invalid(format!(
                    "text cannot be read as {kind}, as field {name:?} asks"
                )));
            }
        };
        self.kept_digits = self.kept_digits.max(match want {
            Want::Json => KeptDigits::All,
            _ if scalar::decimal_parts(kind).is_some() => KeptDigits::All,
            _ if kind.is_integer() => KeptDigits::Long,
            _ => KeptDigits::None,
        });
        let (name, is_nullable) = (field.name().clone(), field.is_nullable());
        Ok(Member { name, want, is_nullable, kind: kind.clone() })
    }

    pub fn fields(&self) -> Option<&Fields> {
        self.fields.as_ref()
    }

    /// Whether rows keep only some of their fields.
    pub fn is_partial(&self) -> bool {
        self.row.is_some()
    }

    pub(super) fn includes(&self, name: &str) -> bool {
        self.row.is_none() || self.keys.iter().any(|key| key == name)
    }

    /// The names that a schema gives to a file's columns where it has no header, as in Spark.
    pub(super) fn names_by_position(&self, width: usize) -> Option<Result<Vec<String>, String>> {
        let names: Vec<_> =
            self.schema.as_ref()?.iter().map(|field| field.name().clone()).collect();
        match names.len() {
            _ if names.iter().any(|name| name.starts_with("_c")) => None,
            count if count < width => {
                Some(Err(format!("the first row has {width} fields, and the schema {count}")))
            }
            _ => Some(Ok(names[..width].into())),
        }
    }

    /// With `is_written`, the file's text may stand for any type.
    pub(super) fn for_file(
        self: &Arc<Self>,
        partitions: &[Partition],
        is_written: bool,
    ) -> FileSelection {
        let partitions = if self.uses_partitions { partitions.into() } else { Vec::new() };
        FileSelection { all: self.clone(), partitions, is_written }
    }
}

pub(super) struct FileSelection {
    all: Arc<Selection>,
    partitions: Vec<Partition>,
    is_written: bool,
}

impl FileSelection {
    pub fn keys(&self) -> Option<&[String]> {
        self.all.row.as_ref().map(|_| &self.all.keys[..])
    }

    pub fn kept_digits(&self) -> KeptDigits {
        self.all.kept_digits
    }

    /// Fails unless a file with this header has all the `columns`, and suits the schema.
    pub fn check_names(&self, header: &[String]) -> Result<()> {
        let is_known = |name: &&String| {
            header.is_empty()
                || header.contains(name)
                || self.partitions.iter().any(|it| it.0 == **name)
        };
        // A schema may have fields that only other files do, but a near miss or no match is a mistake.
        let wanted: Vec<_> = self.all.fields.iter().flatten().map(|field| field.name()).collect();
        let none_match = !wanted.iter().any(is_known);
        let is_near = |name: &&String| header.iter().any(|it| it.trim().eq_ignore_ascii_case(name));
        let mistaken = wanted.into_iter().filter(|name| none_match || is_near(name));
        let mut required = self.all.columns.iter().flatten().chain(mistaken);
        let Some(name) = required.find(|name| !is_known(name)) else { return Ok(()) };
        let shown = &header[..header.len().min(50)];
        Err(Error::invalid(format!("there is no column {name:?} among {shown:?}")))
    }

    /// The batch's columns. The row's type is as much as the options and a CSV `header` tell.
    pub fn schema(&self, header: Option<&[String]>) -> Vec<Field> {
        let kind = if header.is_some() { DataType::Utf8 } else { DataType::Null };
        let untyped = |name: &String| ArrowField::new(name, kind.clone(), true);
        let names = self.all.columns.as_deref().or(header);
        let fields = self.all.fields.clone().or_else(|| Some(names?.iter().map(untyped).collect()));
        Field::all(NAMES, [Some(DataType::Int64), fields.map(DataType::Struct)])
    }

    pub fn apply(&self, mut draft: Draft) -> Parsed {
        if self.all.row.is_some() || !self.partitions.is_empty() {
            Rewrite::new(self, &mut draft).rows();
        }
        draft.finish(self.all.zones.clone())
    }
}

/// What is wrong with a value, and the names of the fields around it, innermost first.
struct Unfit(String, Vec<String>);

/// Writes a draft's tokens anew.
struct Rewrite<'a> {
    file: &'a FileSelection,
    draft: &'a mut Draft,
    old: Vec<Token>,
    /// The old token of each partition's value.
    partition_values: Vec<u32>,
    /// For an object of the selection and an old shape, where in that shape each member is.
    places: HashMap<(usize, Shape), Arc<[Option<usize>]>, RandomState>,
    /// For each object of the selection, its shape, once it is needed.
    shapes: Vec<Option<Shape>>,
    /// For an old shape, that with the partitions which it lacks, and their values.
    extended: HashMap<Shape, (Shape, Vec<u32>), RandomState>,
    /// The values of the old objects that are being read.
    values: Vec<u32>,
}

impl<'a> Rewrite<'a> {
    fn new(file: &'a FileSelection, draft: &'a mut Draft) -> Self {
        let mut old = std::mem::replace(&mut draft.tokens, vec![Token::Null]);
        let mut add = |(_, value): &Partition| {
            let Some(value) = value else { return ABSENT };
            if !value.is_ascii() && draft.content == Content::Ascii {
                draft.content = Content::Utf8;
            }
            old.push(Token::Text(draft.text.push(value.as_bytes())));
            old.len() as u32 - 1
        };
        let partition_values = file.partitions.iter().map(&mut add).collect();
        let (places, extended, shapes) =
            (HashMap::default(), HashMap::default(), vec![None; file.all.objects]);
        Self { file, draft, old, partition_values, places, shapes, extended, values: Vec::new() }
    }

    fn rows(mut self) {
        let roots = std::mem::take(&mut self.draft.roots);
        for (old, start) in roots.into_iter().zip(std::mem::take(&mut self.draft.starts)) {
            let root = self.draft.tokens.len();
            self.values.clear();
            let outcome = match &self.file.all.row {
                Some(row) => self.object(old, row, true),
                None => {
                    self.with_partitions(old);
                    Ok(())
                }
            };
            let Err(Unfit(cause, mut path)) = outcome else {
                self.draft.roots.push(root as u32);
                self.draft.starts.push(start);
                continue;
            };
            self.draft.tokens.truncate(root);
            path.reverse();
            let error = match path.is_empty() {
                true => bad_record(
                    format!("the row {cause}"),
                    "for the items of an array pass multiline=True, or ",
                ),
                false => {
                    bad_record(format!("field {:?} {cause}", path.join(".")), "change schema=, or ")
                }
            };
            if !self.draft.bad.add(error, start) {
                break;
            }
        }
    }

    fn copy(&mut self, at: u32) {
        let shift = (self.draft.tokens.len() as u32).wrapping_sub(at);
        let tokens = self.old[at as usize..after(&self.old, at) as usize].iter();
        self.draft.tokens.extend(tokens.map(|&token| match token {
            Token::List { length, end } => Token::List { length, end: end.wrapping_add(shift) },
            Token::Object { shape, end } => Token::Object { shape, end: end.wrapping_add(shift) },
            other => other,
        }));
    }

    fn with_partitions(&mut self, at: u32) {
        let root = self.draft.tokens.len();
        self.copy(at);
        let Token::Object { shape, .. } = self.old[at as usize] else { return };
        let Draft { shapes, tokens, .. } = &mut *self.draft;
        let (shape, values) = self.extended.entry(shape).or_insert_with(|| {
            let (mut shape, mut values) = (shape, Vec::new());
            for ((name, _), &value) in self.file.partitions.iter().zip(&self.partition_values) {
                if !shapes.keys(shape).contains(&name.as_bytes()) {
                    shape = shapes.with_key(shape, name.as_bytes(), || false);
                    values.push(value);
                }
            }
            (shape, values)
        });
        tokens.extend(values.iter().map(|&value| self.old[value as usize]));
        tokens[root] = Token::Object { shape: *shape, end: tokens.len() as u32 };
    }

    fn object(&mut self, at: u32, wanted: &Object, is_row: bool) -> Result<(), Unfit> {
        let Token::Object { shape, .. } = self.old[at as usize] else {
            return Err(self.unfit(at, "an object"));
        };
        let shapes = &mut self.draft.shapes;
        let names = || wanted.members.iter().map(|member| member.name.as_bytes());
        let places = self.places.entry((wanted.number, shape)).or_insert_with(|| {
            let places: HashMap<_, _, RandomState> =
                shapes.keys(shape).into_iter().zip(0..).collect();
            names().map(|name| places.get(name).copied()).collect()
        });
        let shape = *self.shapes[wanted.number].get_or_insert_with(|| shapes.of(names()));
        let (places, first, root) = (places.clone(), self.values.len(), self.draft.tokens.len());
        self.values.extend(members(&self.old, at));
        self.draft.tokens.push(Token::Null);
        for (member, place) in wanted.members.iter().zip(&*places) {
            let (value, is_written) = match place {
                Some(place) => (self.values[first + place], self.file.is_written),
                None if is_row => self.elsewhere(at, &member.name),
                None => (ABSENT, false),
            };
            self.value(value, member, is_written).map_err(|Unfit(cause, mut path)| {
                path.push(member.name.clone());
                Unfit(cause, path)
            })?;
        }
        self.values.truncate(first);
        self.draft.tokens[root] = Token::Object { shape, end: self.draft.tokens.len() as u32 };
        Ok(())
    }

    /// A field that is not a key of the row: one inside it, or else a partition, whose value is text.
    fn elsewhere(&self, row: u32, name: &str) -> (u32, bool) {
        match self.file.partitions.iter().position(|partition| partition.0 == name) {
            Some(number) => (self.partition_values[number], true),
            None => (self.below(row, name).unwrap_or(ABSENT), false),
        }
    }

    fn below(&self, object: u32, path: &str) -> Option<u32> {
        steps(path).find_map(|(key, rest)| {
            let inner = self.get(object, key)?;
            self.get(inner, rest).or_else(|| self.below(inner, rest))
        })
    }

    fn get(&self, object: u32, key: &str) -> Option<u32> {
        let Token::Object { shape, .. } = self.old[object as usize] else { return None };
        members(&self.old, object).nth(self.draft.shapes.place_of(shape, key.as_bytes())?)
    }

    fn value(&mut self, at: u32, member: &Member, is_written: bool) -> Result<(), Unfit> {
        let (old, root) = (self.old[at as usize], self.draft.tokens.len());
        let new = match (&member.want, old) {
            (Want::Any, _) => {
                self.copy(at);
                return Ok(());
            }
            (_, Token::Null) => old,
            (Want::Json, _) if is_written => old,
            (Want::Json, _) => {
                let (mut json, Draft { text, shapes, content, .. }) =
                    (Vec::new(), &mut *self.draft);
                print(&self.old, text.bytes(), shapes, at, &mut json);
                if !json.is_ascii() && *content == Content::Ascii {
                    *content = Content::Utf8;
                }
                Token::Text(text.push(&json))
            }
            (Want::Scalar(kind, zone), _) => {
                let fitted = scalar::fit(old, (kind, *zone), is_written, &mut self.draft.text);
                fitted.ok_or_else(|| self.unfit(at, kind))?
            }
            (Want::Object(object), _) => return self.object(at, object, false),
            (Want::List(item, size), Token::List { length, .. })
                if size.is_none_or(|size| size == length as usize) =>
            {
                let end = self.each_member(at, item)?;
                self.draft.tokens[root] = Token::List { length, end };
                return Ok(());
            }
            (Want::Map(item), Token::Object { shape, .. }) => {
                let end = self.each_member(at, item)?;
                self.draft.tokens[root] = Token::Object { shape, end };
                return Ok(());
            }
            _ => return Err(self.unfit(at, &member.kind)),
        };
        if matches!(new, Token::Null) && !member.is_nullable {
            return Err(Unfit("is missing or null, which the schema forbids".into(), Vec::new()));
        }
        self.draft.tokens.push(new);
        Ok(())
    }

    /// Leaves a token for the list or map itself, writes what is in it, and returns their end.
    fn each_member(&mut self, parent: u32, item: &Member) -> Result<u32, Unfit> {
        self.draft.tokens.push(Token::Null);
        let (mut at, end) = (parent + 1, after(&self.old, parent));
        while at < end {
            self.value(at, item, false)?;
            at = after(&self.old, at);
        }
        Ok(self.draft.tokens.len() as u32)
    }

    #[cold]
    fn unfit(&self, at: u32, wanted: impl std::fmt::Display) -> Unfit {
        let mut json = Vec::new();
        print(&self.old, self.draft.text.bytes(), &self.draft.shapes, at, &mut json);
        let shown = String::from_utf8_lossy(&json[..json.len().min(60)]).replace(';', ",");
        Unfit(format!("holds {shown}, which is not {wanted}"), Vec::new())
    }
}
