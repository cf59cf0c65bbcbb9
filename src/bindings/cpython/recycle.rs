//! Fills a record's objects again once its user has let go of them, as `zip` does with its tuple.
//! Making and freeing them would otherwise be most of what a short record costs.
//!
//! All of it rests on one fact: an object whose only reference is ours cannot be seen to change.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use pyo3::ffi::{self, PyASCIIObject, PyCompactUnicodeObject};
use pyo3::prelude::*;

use super::cells::{Fresh, Maker};
use super::raw::{self, Made};

/// A string up to this many bytes is copied as exactly that many, with no branch on its length.
const STRIDE: usize = 128;
/// A recycled string has room to spare, which is wasted if the user keeps it. So recycling starts
/// only after this many in a row were let go.
const STREAK: usize = 64;
/// CPython shares the integers up to here.
const LARGEST_SHARED: i64 = 1024;
pub const DIGIT_BITS: u32 = 30;

/// Where CPython keeps an object's count of references, which is negative for an immortal one.
///
/// PyO3 reads the flags beside it too, and a load that is wider than the last store stalls.
#[inline(always)]
fn count_of(object: *mut ffi::PyObject) -> *mut i32 {
    let is_second = cfg!(all(target_endian = "big", target_pointer_width = "64"));
    object.cast::<i32>().wrapping_add(usize::from(is_second))
}

/// A second reference, for the user.
///
/// # Safety
/// Ours must be the only reference to `object`.
#[inline(always)]
unsafe fn shared_again(py: Python<'_>, object: *mut ffi::PyObject) -> Bound<'_, PyAny> {
    // SAFETY: the count was one, and the new reference is the result's.
    unsafe {
        *count_of(object) = 2;
        Bound::from_owned_ptr(py, object)
    }
}

/// The last two objects of a kind. A loop still holds one record while it asks for the next.
#[derive(Default)]
struct Ring {
    spares: [Spare; 2],
    turn: usize,
    streak: usize,
}

#[derive(Default)]
struct Spare {
    object: Option<Py<PyAny>>,
    /// How many items, digits or characters it can hold; 0 if it must not be filled again.
    room: usize,
    /// A string's flags when it was made. Interning changes them.
    state: u32,
}

impl Ring {
    /// Turns to the older object, and gives it if ours is the only reference.
    #[inline(always)]
    fn turn(&mut self) -> (&mut Spare, Option<*mut ffi::PyObject>) {
        self.turn ^= 1;
        let spare = &mut self.spares[self.turn & 1];
        // SAFETY: we hold a reference to the object, and recycle only where there is a GIL.
        let is_free = |&object: &_| unsafe { *count_of(object) } == 1;
        let free = spare.object.as_ref().map(Py::as_ptr).filter(is_free);
        (spare, free)
    }
}

impl Spare {
    #[inline(always)]
    fn hold(&mut self, object: &Bound<'_, PyAny>, room: usize) {
        let old = self.object.replace(object.clone().unbind());
        drop(old.map(|old| old.into_bound(object.py())));
        self.room = room;
    }
}

/// Tuples whose items hold no other objects, so that dropping them runs no Python code.
#[derive(Default)]
pub struct Tuples(Ring);

/// A tuple that nobody else has, with no items.
pub struct Emptied<'py>(Bound<'py, PyAny>);

impl Tuples {
    /// Lets go of the items of the next free tuple, which frees them for `Cells`.
    #[inline(always)]
    pub fn emptied<'py>(&mut self, py: Python<'py>) -> Option<Emptied<'py>> {
        let (spare, free) = self.0.turn();
        let tuple = free?;
        // SAFETY: it is a tuple of `room` items, in no set or dict, and hidden from the collector.
        // A tuple may be freed with null items. A count above one needs only to be lowered.
        unsafe {
            for at in 0..spare.room as isize {
                let old = ffi::PyTuple_GET_ITEM(tuple, at);
                ffi::PyTuple_SET_ITEM(tuple, at, std::ptr::null_mut());
                if !old.is_null() && *count_of(old) > 1 {
                    *count_of(old) -= 1;
                } else {
                    ffi::Py_XDECREF(old);
                }
            }
            (*tuple.cast::<ffi::PyTupleObject>()).ob_hash = -1;
            Some(Emptied(shared_again(py, tuple)))
        }
    }

    /// Keeps a tuple from `raw::new_tuple`, in place of the one that `emptied` found in use.
    #[inline(always)]
    pub fn keep(&mut self, tuple: &Bound<'_, PyAny>, length: usize) {
        self.0.spares[self.0.turn & 1].hold(tuple, length);
    }
}

impl<'py> Emptied<'py> {
    /// `N` must be the length that the tuple was kept with.
    #[inline(always)]
    pub fn fill<const N: usize>(self, items: [Bound<'py, PyAny>; N]) -> Bound<'py, PyAny> {
        // SAFETY: it is a tuple, checked to have `N` slots, and they are empty.
        unsafe {
            assert!(ffi::Py_SIZE(self.0.as_ptr()) == N as isize);
            for (at, item) in items.into_iter().enumerate() {
                ffi::PyTuple_SET_ITEM(self.0.as_ptr(), at as isize, item.into_ptr());
            }
        }
        self.0
    }
}

/// The objects of one column.
#[derive(Default)]
pub struct Cells {
    offsets: Ring,
    ascii: Ring,
    ucs2: Ring,
}

impl Maker for Cells {
    #[inline(always)]
    fn offset<'py>(&mut self, py: Python<'py>, value: i64) -> Made<'py> {
        let digits = match value >> DIGIT_BITS {
            0 => usize::from(value > LARGEST_SHARED),
            high => 2 * usize::from(high >> DIGIT_BITS == 0),
        };
        match self.offsets.turn() {
            // SAFETY: it is a positive `int` of that many digits, so its header stays as it is.
            // The digits follow one word after the object's head, lowest first.
            (spare, Some(object)) if spare.room == digits && digits > 0 => unsafe {
                let first = object.add(1).cast::<usize>().add(1).cast::<u32>();
                first.write(value as u32 & ((1 << DIGIT_BITS) - 1));
                if digits == 2 {
                    first.add(1).write((value >> DIGIT_BITS) as u32);
                }
                Some(shared_again(py, object))
            },
            (spare, _) => {
                let made = Fresh.offset(py, value)?;
                spare.hold(&made, digits);
                Some(made)
            }
        }
    }

    #[inline(always)]
    unsafe fn ascii<'py>(
        &mut self,
        py: Python<'py>,
        text: &[u8],
        range: Range<usize>,
    ) -> Made<'py> {
        // SAFETY: this ring holds only ASCII strings, which have that header and unit.
        unsafe { self.ascii.string::<PyASCIIObject, u8>(py, text, range, 0x7f) }
    }

    #[inline(always)]
    unsafe fn ucs2<'py>(
        &mut self,
        py: Python<'py>,
        text: &[u16],
        range: Range<usize>,
    ) -> Made<'py> {
        // SAFETY: likewise for two-byte strings.
        unsafe { self.ucs2.string::<PyCompactUnicodeObject, u16>(py, text, range, 0xffff) }
    }
}

impl Ring {
    /// # Safety
    /// `Header` and `Unit` must be what CPython uses for `largest`, at every call on this ring, and
    /// that must be the narrowest form of the text.
    #[inline(always)]
    unsafe fn string<'py, Header, Unit: Copy + Default>(
        &mut self,
        py: Python<'py>,
        text: &[Unit],
        range: Range<usize>,
        largest: u32,
    ) -> Made<'py> {
        let (length, stride) = (range.len(), STRIDE / size_of::<Unit>());
        if length == 0 {
            // CPython tells the empty string by its address.
            // SAFETY: it has no characters to write.
            return unsafe { raw::new_string(py, 0, 0) };
        }
        let (from, on_streak) = (&text[range.start..], self.streak >= STREAK);
        let (spare, free) = self.turn();
        let fits = (length..=2 * length + stride).contains(&spare.room);
        // SAFETY: the string is ours alone, is compact, and has `room` units and a terminator after
        // its header (PEP 393). It has cached nothing but a hash, which is cleared. CPython frees
        // and resizes a string by its address alone, so it may be shorter than its allocation.
        let made = unsafe {
            let made = match free {
                Some(object) if fits && is_untouched::<Header>(object, spare.state) => {
                    shared_again(py, object)
                }
                _ => {
                    let room = if on_streak { length.max(stride) } else { length };
                    let made = raw::new_string(py, room, largest)?;
                    spare.hold(&made, if on_streak { room } else { 0 });
                    spare.state = (*made.as_ptr().cast::<PyASCIIObject>()).state;
                    made
                }
            };
            let header = made.as_ptr().cast::<PyASCIIObject>();
            ((*header).length, (*header).hash) = (length as isize, -1);
            let to = header.cast::<Header>().add(1).cast::<Unit>();
            if length <= stride && spare.room >= stride && from.len() >= stride {
                to.copy_from_nonoverlapping(from.as_ptr(), stride);
            } else {
                copy_exactly(&from[..length], std::slice::from_raw_parts_mut(to.cast(), length));
            }
            to.add(length).write(Unit::default());
            made
        };
        self.streak = if free.is_some() { self.streak.saturating_add(1) } else { 0 };
        Some(made)
    }
}

/// Apart, or the compiler merges it with the copy of a stride into one call of `memcpy`.
#[inline(never)]
fn copy_exactly<Unit: Copy>(from: &[Unit], to: &mut [MaybeUninit<Unit>]) {
    to.write_copy_of_slice(from);
}

/// Whether a string is not interned, and holds no copy of itself in another form.
///
/// # Safety
/// `string` must be a compact `str` with that header.
#[inline(always)]
unsafe fn is_untouched<Header>(string: *mut ffi::PyObject, state: u32) -> bool {
    // SAFETY: by the caller's promise. Only the longer header has the `utf8` field.
    unsafe {
        let header = string.cast::<PyASCIIObject>();
        (*header).state == state
            && (size_of::<Header>() == size_of::<PyASCIIObject>()
                || (*string.cast::<PyCompactUnicodeObject>()).utf8.is_null())
    }
}
