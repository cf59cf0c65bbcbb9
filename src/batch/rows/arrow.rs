//! Rows as Arrow arrays, one column at a time, with types that widen or are fixed.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Decimal256Type, Float64Type, Int64Type,
    UInt64Type,
};
use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, ListArray, MapArray, NullArray,
    PrimitiveArray, StringArray, StructArray, make_array, new_null_array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_cast::parse::parse_decimal;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};
use foldhash::fast::RandomState;

use super::scalar::{decimal_parts, exact_float, nanoseconds_in};
use super::{ABSENT, MOST_COLUMNS, Rows, Shape, Tape, Token, members, print};
use crate::batch::arrow::{copied_views, string_array};
use crate::batch::{Content, Strings};
use crate::error::{Error, ErrorKind};
use crate::record::line_scan::Spans;

/// pyarrow takes nothing much deeper.
const DEEPEST: usize = 50;
/// Bounds the memory of a batch whose every row has other keys.
const MOST_MISSING_CELLS: usize = 16 << 20;
/// The type of integers past 64 bits.
const BIG_INTEGER: DataType = DataType::Decimal128(38, 0);

/// What becomes of a value that the type so far cannot hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Refuse,
    /// With `views`, new text columns point into the tape.
    Widen {
        views: bool,
    },
}

/// A value that its column cannot hold.
pub struct Misfit {
    token: u32,
    cause: String,
    /// The names of the fields around it, innermost first.
    path: Vec<String>,
}

impl Misfit {
    pub fn error(mut self) -> Error {
        self.path.reverse();
        let subject = match self.path.is_empty() {
            true => "the row".into(),
            false => format!("field {:?}", self.path.join(".")),
        };
        let cause = self.cause;
        let advice = "give the types with schema=, or leave the field out with columns=";
        Error::new(ErrorKind::Decode, format!("{subject} {cause}; {advice}"))
    }
}

impl Rows {
    /// The rows up to the first that does not fit `known`, and what is wrong with that one.
    pub fn array(&self, known: &DataType, fit: Fit) -> (ArrayRef, Option<Misfit>) {
        let (mut roots, mut misfit) = (&self.roots[..], None);
        loop {
            match (Builder { tape: &self.tape, fit, fields: 0 }).array(roots, known, 0) {
                Ok(array) => return (array, misfit),
                Err(found) => {
                    // Another column may have a misfit in an earlier row.
                    let row = roots.partition_point(|&root| root <= found.token).saturating_sub(1);
                    if roots.is_empty() {
                        return (new_null_array(known, 0), Some(found));
                    }
                    (roots, misfit) = (&roots[..row], Some(found));
                }
            }
        }
    }
}

struct Builder<'a> {
    tape: &'a Tape,
    fit: Fit,
    /// How many fields of objects have been made.
    fields: usize,
}

type Built<T = ArrayRef> = Result<T, Misfit>;

impl Builder<'_> {
    #[inline(always)]
    fn token(&self, cell: u32) -> Token {
        self.tape.tokens[cell as usize]
    }

    fn bytes(&self, span: super::Span) -> &str {
        str::from_utf8(&self.tape.text[span.range()]).unwrap_or_default()
    }

    #[cold]
    fn misfit(&self, token: u32, kind: &DataType) -> Misfit {
        let (mut json, Tape { tokens, text, shapes, .. }) = (Vec::new(), self.tape);
        print::print(tokens, text, shapes, token, &mut json);
        let shown = String::from_utf8_lossy(&json[..json.len().min(60)]);
        let held = match kind {
            DataType::Null => "only nulls".into(),
            DataType::Struct(_) => "objects".into(),
            DataType::List(_) => "lists".into(),
            _ if kind.is_string() => "text".into(),
            _ => kind.to_string().to_lowercase(),
        };
        self.fault(token, format!("holds {shown}, which does not fit a column of {held}"))
    }

    fn fault(&self, token: u32, cause: impl Into<String>) -> Misfit {
        Misfit { token, cause: cause.into(), path: Vec::new() }
    }

    /// The values of the tokens numbered `cells`, as `known` or a wider type.
    fn array(&mut self, cells: &[u32], known: &DataType, depth: usize) -> Built {
        let Some(&first) = cells.iter().find(|&&cell| !matches!(self.token(cell), Token::Null))
        else {
            return Ok(match known {
                DataType::Null => Arc::new(NullArray::new(cells.len())),
                _ => new_null_array(known, cells.len()),
            });
        };
        if depth > DEEPEST {
            return Err(self.fault(first, format!("is nested more than {DEEPEST} deep")));
        }
        let failed =
            |error: ArrowError| Misfit { token: first, cause: error.to_string(), path: Vec::new() };
        let array = match (known, self.fit) {
            (DataType::Null, Fit::Widen { views }) => {
                let own = match self.token(first) {
                    Token::Boolean(_) => DataType::Boolean,
                    Token::Text(_) if views => DataType::Utf8View,
                    Token::Text(_) => DataType::Utf8,
                    Token::List { .. } => DataType::new_list(DataType::Null, true),
                    Token::Object { .. } => DataType::Struct(Fields::empty()),
                    _ => DataType::Int64,
                };
                return self.array(cells, &own, depth);
            }
            (DataType::Int64, Fit::Widen { .. }) => {
                return self.scalars(cells, known).or_else(|misfit| {
                    match self.token(misfit.token) {
                        Token::Float(_) => self.scalars(cells, &DataType::Float64),
                        Token::Digits(_) => self.scalars(cells, &BIG_INTEGER),
                        _ => Err(misfit),
                    }
                });
            }
            (DataType::Struct(fields), _) => return self.objects(cells, fields, depth),
            (DataType::List(item) | DataType::LargeList(item), _) => {
                let (offsets, items, nulls) = self.members_of(cells, known)?;
                let items = self.array(&items, item.data_type(), depth + 1)?;
                let lists = ListArray::try_new(typed(item, &items), offsets, items, nulls);
                let lists: ArrayRef = Arc::new(lists.map_err(failed)?);
                if matches!(known, DataType::List(_)) {
                    return Ok(lists);
                }
                lists
            }
            (DataType::FixedSizeList(item, size), _) => {
                let mut items = Vec::new();
                for (number, &cell) in cells.iter().enumerate() {
                    items.extend(members(&self.tape.tokens, cell));
                    items.resize((number + 1) * *size as usize, ABSENT);
                }
                let items = self.array(&items, item.data_type(), depth + 1)?;
                Arc::new(
                    FixedSizeListArray::try_new(item.clone(), *size, items, self.nulls(cells))
                        .map_err(failed)?,
                )
            }
            (DataType::Map(entries, is_sorted), _)
                if let DataType::Struct(pair) = entries.data_type() =>
            {
                let (keys, values, offsets) = self.entries(cells)?;
                let keys = cast(Arc::new(keys), pair[0].data_type()).map_err(failed)?;
                let values = self.array(&values, pair[1].data_type(), depth + 1)?;
                let pairs =
                    StructArray::try_new(pair.clone(), vec![keys, values], None).map_err(failed)?;
                Arc::new(
                    MapArray::try_new(
                        entries.clone(),
                        offsets,
                        pairs,
                        self.nulls(cells),
                        *is_sorted,
                    )
                    .map_err(failed)?,
                )
            }
            _ => self.scalars(cells, known)?,
        };
        cast(array, known).map_err(failed)
    }

    fn nulls(&self, cells: &[u32]) -> Option<NullBuffer> {
        let is_valid = |at: usize| !matches!(self.token(cells[at]), Token::Null);
        Some(BooleanBuffer::collect_bool(cells.len(), is_valid).into())
            .filter(|nulls: &NullBuffer| nulls.null_count() > 0)
    }

    /// A value for each cell, with the default for a null. `value` gives `None` for a misfit.
    #[inline(always)]
    fn values<T: Default + Clone>(
        &self,
        cells: &[u32],
        kind: &DataType,
        value: impl Fn(Token) -> Option<T>,
    ) -> Built<(Vec<T>, Option<NullBuffer>)> {
        let is_odd = Cell::new(false);
        let values = self.or_default(cells, &value, &is_odd).collect();
        Ok((
            values,
            if is_odd.get() { self.nulls_unless_misfit(cells, kind, value)? } else { None },
        ))
    }

    /// Sets `is_odd` at a null or a misfit.
    #[inline(always)]
    fn or_default<T: Default>(
        &self,
        cells: &[u32],
        value: impl Fn(Token) -> Option<T>,
        is_odd: &Cell<bool>,
    ) -> impl Iterator<Item = T> {
        let tokens = &self.tape.tokens[..];
        cells.iter().map(move |&cell| {
            value(tokens[cell as usize]).unwrap_or_else(|| {
                is_odd.set(true);
                T::default()
            })
        })
    }

    fn nulls_unless_misfit<T>(
        &self,
        cells: &[u32],
        kind: &DataType,
        value: impl Fn(Token) -> Option<T>,
    ) -> Built<Option<NullBuffer>> {
        let is_misfit = |token: Token| !matches!(token, Token::Null) && value(token).is_none();
        match cells.iter().find(|&&cell| is_misfit(self.token(cell))) {
            Some(&cell) => Err(self.misfit(cell, kind)),
            None => Ok(self.nulls(cells)),
        }
    }

    #[inline(always)]
    fn primitives<T: ArrowPrimitiveType>(
        &self,
        cells: &[u32],
        kind: &DataType,
        value: impl Fn(Token) -> Option<T::Native>,
    ) -> Built<PrimitiveArray<T>> {
        let (values, nulls) = self.values(cells, kind, value)?;
        Ok(PrimitiveArray::new(values.into(), nulls))
    }

    /// An array of `kind`, or of a type that casts to it with no loss.
    fn scalars(&self, cells: &[u32], kind: &DataType) -> Built {
        let integer = |token| match token {
            Token::Integer(integer) => Some(i128::from(integer)),
            Token::Digits(span) => self.bytes(span).parse().ok(),
            _ => None,
        };
        Ok(match kind {
            DataType::Boolean => {
                let flag = |token| if let Token::Boolean(flag) = token { Some(flag) } else { None };
                let (values, nulls) = self.values(cells, kind, flag)?;
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
            DataType::UInt64 => Arc::new(
                self.primitives::<UInt64Type>(cells, kind, |it| integer(it)?.try_into().ok())?,
            ),
            _ if kind.is_integer() => {
                let is_fixed = self.fit == Fit::Refuse;
                Arc::new(self.primitives::<Int64Type>(cells, kind, |token| match token {
                    Token::Integer(integer) => Some(integer),
                    Token::Float(it) if is_fixed && it.abs() < 9e15 && it.fract() == 0.0 => {
                        Some(it as i64)
                    }
                    _ => None,
                })?)
            }
            _ if kind.is_floating() => {
                Arc::new(self.primitives::<Float64Type>(cells, kind, |token| match token {
                    Token::Float(float) => Some(float),
                    _ => exact_float(integer(token)?),
                })?)
            }
            _ if let Some((precision, scale)) = decimal_parts(kind) => {
                let written = |token| match token {
                    Token::Decimal(span) => Some(self.bytes(span).to_owned()),
                    _ => Some(integer(token)?.to_string()),
                };
                let decimal = |token| {
                    parse_decimal::<Decimal256Type>(&written(token)?, precision, scale).ok()
                };
                let decimals = self.primitives::<Decimal256Type>(cells, kind, decimal)?;
                match *kind {
                    DataType::Decimal128(..) => Arc::new(
                        decimals
                            .unary::<_, Decimal128Type>(|it| it.as_i128())
                            .with_data_type(kind.clone()),
                    ),
                    _ => Arc::new(decimals.with_data_type(DataType::Decimal256(precision, scale))),
                }
            }
            DataType::Date32 | DataType::Date64 => {
                let days = |token| if let Token::Date(days) = token { Some(days) } else { None };
                Arc::new(self.primitives::<Date32Type>(cells, kind, days)?)
            }
            DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => {
                let counts = self.primitives::<Int64Type>(cells, kind, |token| match token {
                    Token::Time(time) => Some(time / nanoseconds_in(*unit)),
                    Token::Timestamp { count, .. } => Some(count),
                    _ => None,
                })?;
                match kind {
                    DataType::Time32(_) => {
                        Arc::new(counts.unary::<_, arrow_array::types::Int32Type>(|it| it as i32))
                    }
                    // A cast would need the zone's rules, and these counts are in UTC already.
                    _ => make_array(
                        counts
                            .into_data()
                            .into_builder()
                            .data_type(kind.clone())
                            .build()
                            .expect("both hold 64 bits"),
                    ),
                }
            }
            DataType::Null => {
                return self
                    .values(cells, kind, |_| None::<()>)
                    .map(|_| new_null_array(kind, cells.len()));
            }
            _ => self.strings(cells, kind)?,
        })
    }

    fn strings(&self, cells: &[u32], kind: &DataType) -> Built {
        let span = |token| match token {
            Token::Text(span) | Token::Bytes(span) => Some((span.start, span.end)),
            _ => None,
        };
        let (Tape { tokens, text, content, .. }, is_odd) = (self.tape, Cell::new(false));
        let spans = self.or_default(cells, span, &is_odd);
        let nulls =
            || if is_odd.get() { self.nulls_unless_misfit(cells, kind, span) } else { Ok(None) };
        // Views hold short strings themselves, so for those the tape's text is not worth keeping.
        if *kind == DataType::Utf8View
            && text.len() < 24 * tokens.len()
            && *content != Content::Surrogates
        {
            let ranges = spans.map(|(start, end)| start as usize..end as usize);
            return copied_views((text, *content), ranges, nulls);
        }
        let (starts, ends) = spans.unzip();
        let nulls = nulls()?;
        let strings =
            Strings::new(self.tape.text.clone(), Spans { starts, ends }, self.tape.content);
        let direct = match kind {
            DataType::Utf8View | DataType::BinaryView => kind,
            _ if kind.is_binary() => &DataType::Binary,
            _ => &DataType::Utf8,
        };
        string_array(&strings, direct, nulls).map_err(|at| {
            self.fault(
                cells[at],
                match self.tape.content {
                    Content::Surrogates => "holds a lone surrogate, which Arrow's strings cannot",
                    _ => "is past the 2 GiB that Arrow's strings hold",
                },
            )
        })
    }

    fn members_of(
        &self,
        cells: &[u32],
        kind: &DataType,
    ) -> Built<(OffsetBuffer<i32>, Vec<u32>, Option<NullBuffer>)> {
        let length = |token| {
            if let Token::List { length, .. } = token { Some(length as usize) } else { None }
        };
        let (lengths, nulls) = self.values(cells, kind, length)?;
        let mut items = Vec::with_capacity(lengths.iter().sum());
        for &cell in cells {
            items.extend(members(&self.tape.tokens, cell));
        }
        Ok((OffsetBuffer::from_lengths(lengths), items, nulls))
    }

    /// The keys and values of objects that are read as maps. Of a repeated key, the last counts.
    fn entries(&self, cells: &[u32]) -> Built<(StringArray, Vec<u32>, OffsetBuffer<i32>)> {
        let (mut keys, mut values, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        let mut places = HashMap::<_, _, RandomState>::default();
        for &cell in cells {
            places.clear();
            if let Token::Object { shape, .. } = self.token(cell) {
                for (key, value) in
                    self.names(shape, cell)?.into_iter().zip(members(&self.tape.tokens, cell))
                {
                    let place = *places.entry(key).or_insert(keys.len());
                    if place == keys.len() {
                        keys.push(key);
                        values.push(value);
                    }
                    values[place] = value;
                }
            }
            lengths.push(places.len());
        }
        Ok((keys.into(), values, OffsetBuffer::from_lengths(lengths)))
    }

    fn names(&self, shape: Shape, cell: u32) -> Built<Vec<&str>> {
        let names = self.tape.shapes.keys(shape).into_iter().map(str::from_utf8);
        names
            .collect::<Result<_, _>>()
            .map_err(|_| self.fault(cell, "has a key with a lone surrogate"))
    }

    fn objects(&mut self, cells: &[u32], known: &Fields, depth: usize) -> Built {
        let mut fields: Vec<FieldRef> = known.iter().cloned().collect();
        let mut numbers: HashMap<&str, usize, RandomState> =
            known.iter().map(|field| &**field.name()).zip(0..).collect();
        let mut columns = vec![Vec::new(); fields.len()];
        // The fields of each shape's keys, and of the shape that the last object had.
        let (mut by_shape, mut last) =
            (HashMap::<Shape, Arc<[usize]>, RandomState>::default(), None);
        let (mut places, tokens): (Arc<[usize]>, _) = (Arc::default(), &self.tape.tokens[..]);
        let (mut present, mut has_nulls) = (0, false);
        for (row, &cell) in cells.iter().enumerate() {
            let shape = match tokens[cell as usize] {
                Token::Object { shape, .. } => shape,
                Token::Null => {
                    has_nulls = true;
                    continue;
                }
                _ => return Err(self.misfit(cell, &DataType::Struct(Fields::empty()))),
            };
            if last.replace(shape) != Some(shape) {
                places = match by_shape.get(&shape) {
                    Some(places) => places.clone(),
                    None => {
                        let mut found = Vec::new();
                        for name in self.names(shape, cell)? {
                            let number = *numbers.entry(name).or_insert(fields.len());
                            if number == fields.len() {
                                self.allow_field(name, cell, fields.len())?;
                                fields.push(Field::new(name, DataType::Null, true).into());
                                columns.push(Vec::new());
                            }
                            if columns[number].is_empty() {
                                present += 1;
                                if present * cells.len() > tokens.len() + MOST_MISSING_CELLS {
                                    return Err(self.too_many_fields(cell));
                                }
                                columns[number] = vec![ABSENT; cells.len()];
                            }
                            found.push(number);
                        }
                        by_shape.entry(shape).or_insert(found.into()).clone()
                    }
                };
            }
            for (&place, value) in places.iter().zip(members(tokens, cell)) {
                columns[place][row] = value;
            }
            let is_flat_twin = |&cell: &u32| {
                matches!(
                    tokens[cell as usize],
                    Token::Object { shape: own, end } if own == shape && (end - cell - 1) as usize == places.len()
                )
            };
            // In a plain table, as CSV is, each value lies at a fixed distance from its row.
            if row == 0 && cells.iter().all(is_flat_twin) {
                for (&place, distance) in places.iter().zip(1..) {
                    columns[place]
                        .iter_mut()
                        .zip(cells)
                        .for_each(|(value, cell)| *value = cell + distance);
                }
                break;
            }
        }
        self.fields += fields.len();
        let (mut arrays, mut all_null) =
            (Vec::with_capacity(fields.len()), HashMap::<_, _, RandomState>::default());
        for (field, column) in fields.iter_mut().zip(columns) {
            let kind = field.data_type();
            let array = match column.is_empty() {
                true => all_null
                    .entry(kind.clone())
                    .or_insert_with(|| new_null_array(kind, cells.len()))
                    .clone(),
                false => self.array(&column, kind, depth + 1).map_err(|mut misfit| {
                    misfit.path.push(field.name().clone());
                    misfit
                })?,
            };
            *field = typed(field, &array);
            arrays.push(array);
        }
        let nulls = if has_nulls { self.nulls(cells) } else { None };
        let objects = StructArray::try_new_with_length(fields.into(), arrays, nulls, cells.len());
        Ok(Arc::new(objects.map_err(|error| self.fault(cells[0], error.to_string()))?))
    }

    fn allow_field(&self, name: &str, cell: u32, siblings: usize) -> Built<()> {
        if self.fit == Fit::Refuse {
            let misfit = self.fault(cell, "is not among those of the first records");
            Err(Misfit { path: vec![name.into()], ..misfit })
        } else if name.contains('\0') {
            Err(self
                .fault(cell, "has a key with a null character, which Arrow's names cannot hold"))
        } else if self.fields + siblings >= MOST_COLUMNS {
            Err(self.too_many_fields(cell))
        } else {
            Ok(())
        }
    }

    fn too_many_fields(&self, cell: u32) -> Misfit {
        self.fault(cell, "has too many different keys to give each a column, so it may be a map")
    }
}

/// `field`, with the type of `array`.
pub(super) fn typed(field: &FieldRef, array: &ArrayRef) -> FieldRef {
    match field.data_type() == array.data_type() {
        true => field.clone(),
        false => (**field).clone().with_data_type(array.data_type().clone()).into(),
    }
}

/// Fails, rather than give null, for a value that the type cannot hold.
pub(super) fn cast(array: ArrayRef, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    match array.data_type() == kind {
        true => Ok(array),
        false => {
            cast_with_options(&array, kind, &CastOptions { safe: false, ..Default::default() })
        }
    }
}
