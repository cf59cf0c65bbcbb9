//! Objects whose `str()` does not keep their value, and so are not written as text.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyType};

use crate::output::Refusal;

/// What arrays, tensors, sparse matrices and data frames have. Their text is a summary.
const ARRAY_MARKS: [&str; 8] = [
    "__array__",
    "__array_interface__",
    "__dlpack__",
    "__arrow_c_stream__",
    "__dask_graph__",
    "toarray",
    "toPandas",
    "collect_schema",
];
/// What a default `repr` shows in the place of a value.
const ADDRESS: &str = " at 0x";
/// Containers below this depth are remembered, so that a cycle ends and flat values pay nothing.
const SHALLOW: usize = 3;
/// Far from the end of the stack.
const DEEPEST: usize = 200;
/// Classes that are made on the fly would otherwise be kept without end.
const MOST_CLASSES: usize = 1024;

enum Kind {
    /// Its text is its value, unless it is an address.
    Single,
    /// NumPy's array, whose text is whole only with no dimensions.
    NumpyArray,
    /// An array or an iterator.
    Lossy,
    Mapping,
    Namespace,
    Collection,
    /// A dataclass or the like, with the names of the fields that it shows.
    Fields(Vec<Py<PyString>>),
}

struct Class {
    /// Keeps the address, by which it is found, from being used again.
    _alive: Py<PyType>,
    kind: Kind,
    has_own_str: bool,
}

/// Looks at each class once.
#[derive(Default)]
pub struct TextCheck {
    classes: HashMap<usize, Arc<Class>>,
}

/// One value on its way to being a field.
struct Shown<'a> {
    text: &'a str,
    has_address: bool,
    seen: HashSet<usize>,
}

impl TextCheck {
    /// `text` is `str(object)`.
    pub fn check(&mut self, object: &Bound<'_, PyAny>, text: &str) -> PyResult<()> {
        let mut shown = Shown { text, has_address: text.contains(ADDRESS), seen: HashSet::new() };
        self.look(object, &mut shown, 0)
    }

    fn look(&mut self, object: &Bound<'_, PyAny>, shown: &mut Shown, depth: usize) -> PyResult<()> {
        if object.is_exact_instance_of::<PyString>()
            || object.is_exact_instance_of::<PyInt>()
            || object.is_exact_instance_of::<PyFloat>()
            || object.is_none()
            || depth > DEEPEST
            || depth > SHALLOW && !shown.seen.insert(object.as_ptr().addr())
        {
            return Ok(());
        }
        let (py, class) = (object.py(), self.class_of(object)?);
        let mut inside = |item: PyResult<Bound<'_, PyAny>>| self.look(&item?, shown, depth + 1);
        match &class.kind {
            Kind::NumpyArray if object.getattr(intern!(py, "ndim"))?.eq(0)? => Ok(()),
            Kind::NumpyArray | Kind::Lossy => refuse_if(object, shown, depth, |_| true),
            // A container shows its items by `repr`, whatever their `__str__`.
            _ if class.has_own_str && depth == 0 => Ok(()),
            Kind::Mapping if let Ok(dict) = object.cast::<PyDict>() => {
                // A copy, since looking at an item can run code that changes the dict.
                let mut items = dict.copy()?.into_iter();
                items.try_for_each(|(key, item)| inside(Ok(key)).and_then(|()| inside(Ok(item))))
            }
            Kind::Mapping => object.call_method0("items")?.try_iter()?.try_for_each(inside),
            Kind::Namespace => inside(object.getattr("__dict__")),
            Kind::Collection => object.try_iter()?.try_for_each(inside),
            Kind::Fields(names) => {
                let fields = names.iter().filter_map(|name| object.getattr(name).ok());
                fields.map(Ok).try_for_each(inside)?;
                refuse_if_address(object, shown, depth)
            }
            Kind::Single => refuse_if_address(object, shown, depth),
        }
    }

    fn class_of(&mut self, object: &Bound<'_, PyAny>) -> PyResult<Arc<Class>> {
        let address = object.get_type_ptr().addr();
        if let Some(class) = self.classes.get(&address) {
            return Ok(class.clone());
        }
        if self.classes.len() >= MOST_CLASSES {
            self.classes.clear();
        }
        let class = object.get_type();
        let default_str = object.py().get_type::<PyAny>().getattr("__str__")?;
        let has_own_str = !class.getattr("__str__")?.is(default_str);
        let kind = kind_of(&class, has_own_str)?;
        let class = Class { _alive: class.unbind(), kind, has_own_str };
        Ok(self.classes.entry(address).or_insert(class.into()).clone())
    }
}

fn kind_of(class: &Bound<'_, PyType>, has_own_str: bool) -> PyResult<Kind> {
    let modules = class.py().import("sys")?.getattr("modules")?;
    // A module that was never imported has no instances.
    let is_a = |module: &str, name: &str| {
        let base = modules.get_item(module).and_then(|module| module.getattr(name));
        base.and_then(|base| class.is_subclass(&base)).unwrap_or(false)
    };
    let has = |name: &str| class.hasattr(name).unwrap_or(false);
    let builtins = ["list", "tuple", "set", "frozenset"];
    Ok(if is_a("numpy", "generic") {
        Kind::Single
    } else if is_a("numpy", "ndarray") {
        Kind::NumpyArray
    } else if ARRAY_MARKS.into_iter().any(has) || has("__next__") && !has_own_str {
        Kind::Lossy
    } else if is_a("builtins", "dict")
        || is_a("types", "MappingProxyType")
        || ["UserDict", "ChainMap"].iter().any(|name| is_a("collections", name))
    {
        Kind::Mapping
    } else if builtins.iter().any(|name| is_a("builtins", name))
        || ["deque", "UserList"].iter().any(|name| is_a("collections", name))
        || is_a("collections.abc", "MappingView")
    {
        Kind::Collection
    } else if is_a("types", "SimpleNamespace") {
        Kind::Namespace
    } else if let Ok(fields) = class.getattr("__dataclass_fields__") {
        shown_fields(&fields.call_method0("values")?)?
    } else if let Ok(fields) = class.getattr("__attrs_attrs__") {
        shown_fields(&fields)?
    } else {
        Kind::Single
    })
}

fn shown_fields(fields: &Bound<'_, PyAny>) -> PyResult<Kind> {
    let mut names = Vec::new();
    for field in fields.try_iter()? {
        let field = field?;
        if field.getattr("repr")?.is_truthy()? {
            names.push(field.getattr("name")?.str()?.unbind());
        }
    }
    Ok(Kind::Fields(names))
}

fn refuse_if_address(object: &Bound<'_, PyAny>, shown: &Shown, depth: usize) -> PyResult<()> {
    if !shown.has_address {
        return Ok(());
    }
    refuse_if(object, shown, depth, |text| text.starts_with('<') && text.contains(ADDRESS))
}

/// An item counts only if it is in the text: its container may have a `repr` that does better.
fn refuse_if(
    object: &Bound<'_, PyAny>,
    shown: &Shown,
    depth: usize,
    is_lossy: impl Fn(&str) -> bool,
) -> PyResult<()> {
    let is_refused = if depth == 0 {
        is_lossy(shown.text)
    } else {
        let own = object.repr()?;
        let own = own.to_string_lossy();
        is_lossy(&own) && shown.text.contains(&*own)
    };
    if !is_refused {
        return Ok(());
    }
    let name = object.get_type().name()?;
    Err(Refusal::of_type(format_args!(
        "str() does not keep the value of a {name}; convert it first, as with tolist() or \
         json.dumps()"
    ))
    .into())
}
