//! Columns as Arrow arrays.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    BinaryType, BinaryViewType, ByteArrayType, ByteViewType, StringViewType, Utf8Type,
};
use arrow_array::{
    Array, ArrayRef, GenericByteArray, GenericByteViewArray, Int64Array, make_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::arrow_nested::nested_type;
use super::pack::pack;
use super::rows::Fit;
use super::{Batch, Column, Content, Strings, arrow_nested};
use crate::error::{Error, ErrorKind, Result};

impl Column {
    /// For maps, the type that these particular ones need.
    pub fn arrow_type(&self) -> DataType {
        match self {
            Column::Offsets => DataType::Int64,
            Column::Typed(array) => array.data_type().clone(),
            Column::Strings(strings) if strings.content == Content::Binary => DataType::Binary,
            Column::Strings(_) => DataType::Utf8,
            Column::Rows(rows) => {
                rows.array(&DataType::Null, Fit::Widen { views: false }).0.data_type().clone()
            }
            Column::Dynamic(maps) => nested_type(maps.iter().map(|map| &**map)),
        }
    }
}

impl Batch {
    pub fn offsets(&self, records: Range<usize>) -> impl Iterator<Item = i64> {
        let base = self.base as i64;
        self.starts[records].iter().map(move |&start| base + i64::from(start))
    }

    /// `column` as the `wanted` type: its `arrow_type`, the view type of that, or any map type.
    pub fn array(&self, column: &Column, wanted: &DataType) -> Result<ArrayRef> {
        if self.is_empty() {
            return Ok(arrow_array::new_empty_array(wanted));
        }
        let check_type = || match column.arrow_type() {
            own if *wanted == own || *wanted == as_view(&own) => Ok(()),
            own => Err(Error::invalid(format!(
                "it holds {own} where an earlier file holds {wanted}; one Arrow column cannot hold both"
            ))),
        };
        match column {
            Column::Offsets => check_type().map(|()| {
                Arc::new(Int64Array::from(self.offsets(0..self.len()).collect::<Vec<_>>())) as _
            }),
            Column::Strings(strings) => {
                check_type().and_then(|()| self.string_array(strings, wanted))
            }
            Column::Typed(array) => check_type().map(|()| array.clone()),
            Column::Rows(rows) => match rows.array(wanted, Fit::Refuse) {
                (array, Some(misfit)) => Err(misfit.error().at(self.offset(array.len()))),
                (array, None) => Ok(array),
            },
            Column::Dynamic(maps) => {
                arrow_nested::array(maps.iter().map(|map| &**map).collect(), wanted)
            }
        }
    }

    /// Fails unless each of `strings`, one of this batch's columns, is valid as what it claims to be.
    pub fn refuse_surrogates(&self, strings: &Strings, records: Range<usize>) -> Result<()> {
        let is_bad = |&record: &usize| str::from_utf8(strings.get(record)).is_err();
        let suspects = if strings.content == Content::Surrogates { records } else { 0..0 };
        let Some(bad) = suspects.into_iter().find(is_bad) else { return Ok(()) };
        let cause = "Arrow and NumPy strings cannot hold lone surrogates; pass errors=\"replace\"";
        Err(Error::new(ErrorKind::Decode, cause).at(self.offset(bad)))
    }

    fn string_array(&self, strings: &Strings, wanted: &DataType) -> Result<ArrayRef> {
        self.refuse_surrogates(strings, 0..self.len())?;
        string_array(strings, wanted, None).map_err(|_| {
            let cause = "a record of over 2 GiB in UTF-8 does not fit an Arrow string";
            Error::new(ErrorKind::TooLarge, cause).at(self.base)
        })
    }
}

/// `strings` as text or bytes, packed or as views; or the number of one that cannot be that.
pub(super) fn string_array(
    strings: &Strings,
    wanted: &DataType,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, usize> {
    let is_doubtful =
        wanted.is_string() && !matches!(strings.content, Content::Ascii | Content::Utf8);
    if let Some(bad) =
        strings.iter().take_while(|_| is_doubtful).position(|it| str::from_utf8(it).is_err())
    {
        return Err(bad);
    }
    // A partition's value is repeated, so the strings can add up to more than their buffer.
    let most = strings.data.len().saturating_mul(strings.starts.len());
    let total = || strings.ranges().map(|range| range.len()).sum::<usize>().max(strings.data.len());
    if most > i32::MAX as usize && total() > i32::MAX as usize {
        return Err(0);
    }
    // SAFETY: where text is wanted each string is valid UTF-8, by the invariant of `Strings` or by
    // the first check above. The second bounds their size.
    Ok(unsafe {
        match wanted {
            DataType::Utf8 => packed::<Utf8Type>(strings, nulls),
            DataType::Utf8View => views::<StringViewType>(strings, nulls),
            DataType::BinaryView => views::<BinaryViewType>(strings, nulls),
            _ => packed::<BinaryType>(strings, nulls),
        }
    })
}

/// The type that points into the read buffers, where there is one.
pub fn as_view(packed: &DataType) -> DataType {
    match packed {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        other => other.clone(),
    }
}

/// Several arrays of one type as one. Strings past 2 GiB get the type with 64-bit offsets.
pub fn concatenated(mut arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
    fn widened<T: ByteArrayType<Offset = i32>>(
        array: &ArrayRef,
        wide: DataType,
    ) -> Option<ArrayData> {
        let array = array.as_bytes_opt::<T>()?;
        let offsets = array.offsets().iter().map(|&at| i64::from(at)).collect();
        let buffers = vec![offsets, array.values().clone()];
        ArrayData::try_new(wide, array.len(), None, 0, buffers, Vec::new()).ok()
    }
    if arrays.len() == 1 {
        return Ok(arrays.swap_remove(0));
    }
    let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0);
    let large = arrays.iter().map(size).sum::<usize>() > i32::MAX as usize;
    let data = arrays.iter().map(|array| {
        let text = || widened::<Utf8Type>(array, DataType::LargeUtf8);
        let wide = || text().or_else(|| widened::<BinaryType>(array, DataType::LargeBinary));
        large.then(wide).flatten().unwrap_or_else(|| array.to_data())
    });
    let arrays: Vec<_> = data.map(make_array).collect();
    arrow_select::concat::concat(&arrays.iter().map(|array| &**array).collect::<Vec<_>>())
        .map_err(Error::invalid)
}

/// # Safety
/// Each string must be a valid `T`, and all of them together under 2 GiB.
unsafe fn packed<T: ByteArrayType<Offset = i32>>(
    strings: &Strings,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == strings.starts.len()));
    let (offsets, values) = match strings.contiguous() {
        Some(all) => {
            let ends = strings.ends.iter().map(|&end| (end - all.start as u32) as i32);
            (std::iter::once(0).chain(ends).collect(), strings.data.slice(all))
        }
        None => pack(strings),
    };
    // SAFETY: the offsets start at 0, ascend, and end at the length of `values`, in which they
    // mark off exactly the strings that the caller vouched for.
    Arc::new(unsafe {
        let offsets = OffsetBuffer::new_unchecked(offsets.into());
        GenericByteArray::<T>::new_unchecked(offsets, values.into(), nulls)
    })
}

/// # Safety
/// As for `packed`.
unsafe fn views<T: ByteViewType>(strings: &Strings, nulls: Option<NullBuffer>) -> ArrayRef {
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == strings.starts.len()));
    let data = &strings.data[..];
    let views =
        strings.ranges().map(|range| view(data, range.clone(), range.start)).collect::<Vec<_>>();
    let buffers = vec![arrow_buffer::Buffer::from(strings.data.clone())];
    // SAFETY: each view is the length, then either the zero-padded string or its first four bytes,
    // buffer 0 and its start there, as Arrow's layout asks.
    Arc::new(unsafe {
        GenericByteViewArray::<T>::new_unchecked(views.into(), buffers.into(), nulls)
    })
}

/// Views of `ranges` of a text's characters, over a buffer of their own. `nulls` is asked last.
pub(super) fn copied_views<E>(
    (data, content): (&[u8], Content),
    ranges: impl Iterator<Item = Range<usize>>,
    nulls: impl FnOnce() -> Result<Option<NullBuffer>, E>,
) -> Result<ArrayRef, E> {
    let mut copied = Vec::with_capacity(data.len());
    let mut views = Vec::with_capacity(ranges.size_hint().0);
    for range in ranges {
        let (start, length) = (copied.len(), range.len());
        views.push(view(data, range.clone(), start));
        match data[range.start..].first_chunk::<32>() {
            _ if length <= INLINE => {}
            // A copy of a fixed size needs no call.
            Some(stride) if length <= 32 => {
                copied.extend_from_slice(stride);
                copied.truncate(start + length);
            }
            _ => copied.extend_from_slice(&data[range]),
        }
    }
    let nulls = nulls()?;
    assert!(matches!(content, Content::Ascii | Content::Utf8) && copied.len() <= i32::MAX as usize);
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == views.len()));
    let buffers = vec![arrow_buffer::Buffer::from_slice_ref(&copied)];
    // SAFETY: the strings are valid UTF-8, and each long one is in `copied` where its view says.
    Ok(Arc::new(unsafe {
        GenericByteViewArray::<StringViewType>::new_unchecked(views.into(), buffers.into(), nulls)
    }))
}

/// The longest string that lies in its view.
const INLINE: usize = 12;

/// The view of a range of `data`, which if it is long lies at `start` in buffer 0.
#[inline(always)]
fn view(data: &[u8], range: Range<usize>, start: usize) -> u128 {
    let Some(head) = data[range.start..].first_chunk::<INLINE>() else {
        return arrow_array::builder::make_view(&data[range], 0, start as u32);
    };
    let [prefix, middle, last] = bytemuck::cast::<_, [[u8; 4]; 3]>(*head).map(u32::from_le_bytes);
    let (length, [low_mask, high_mask]) = (range.len(), INLINE_MASKS[range.len().min(INLINE + 1)]);
    let rest = (u64::from(middle) | u64::from(last) << 32) & high_mask;
    let high = std::hint::select_unpredictable(length <= INLINE, rest, (start as u64) << 32);
    u128::from(high) << 64 | u128::from(u64::from(prefix) << 32 & low_mask | length as u64)
}

/// For each length, the bits of a view's halves that hold its text.
const INLINE_MASKS: [[u64; 2]; INLINE + 2] = {
    let (mut masks, mut length) = ([[u64::MAX; 2]; INLINE + 2], 0);
    while length <= INLINE {
        let mask = ((1u128 << (8 * length)) - 1) << 32;
        masks[length] = [mask as u64, (mask >> 64) as u64];
        length += 1;
    }
    masks
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::line_scan::LineEnds;

    #[test]
    fn packed_strings_and_views_are_valid_and_hold_the_lines() {
        let mut random = fastrand::Rng::with_seed(3);
        for longest in [1, 14, 30, 200].repeat(30) {
            let line = |random: &mut fastrand::Rng| "aé".repeat(random.usize(..longest));
            let lines: Vec<_> = (0..random.usize(..50)).map(|_| line(&mut random)).collect();
            let data: String = lines.iter().map(|line| format!("{line}\n")).collect();
            let (spans, _) = LineEnds { lf: b'\n', cr: None }.frame(data.as_bytes());
            let strings = Strings::new(data.into(), spans, Content::Utf8);
            let starts = strings.starts.clone();
            let batch = Batch::new(vec![Column::Offsets, Column::Strings(strings)], 0, starts);
            let packed = batch.array(batch.values(), &DataType::Utf8).unwrap();
            let views = batch.array(batch.values(), &DataType::Utf8View).unwrap();
            let Column::Strings(strings) = batch.values() else { unreachable!() };
            let text = (&strings.data[..], Content::Utf8);
            let copied = copied_views::<()>(text, strings.ranges(), || Ok(None)).unwrap();
            copied.to_data().validate_full().unwrap();
            assert!(copied.as_string_view().iter().flatten().eq(&lines));
            packed.to_data().validate_full().unwrap();
            views.to_data().validate_full().unwrap();
            assert!(packed.as_string::<i32>().iter().flatten().eq(&lines));
            assert!(views.as_string_view().iter().flatten().eq(&lines));
        }
    }
}
