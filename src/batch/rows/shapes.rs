//! The keys of objects. Most rows have the same ones in the same order, so each such sequence, a
//! shape, is stored once, and the parser expects the key that came next the last time.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape(u32);

impl Shape {
    /// A row with no keys yet.
    pub(super) const ROW: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A shape is an earlier one and one more key.
#[derive(Clone, Copy)]
struct Node {
    earlier: Shape,
    key: Span,
    length: u32,
    /// The empty shape from which objects under this key start, once there has been one.
    inner: Option<Shape>,
    /// Whether the value under this key is passed over.
    is_unwanted: bool,
    expected: Expected,
}

/// The shape that followed another last time, and the source text between their values.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    pub shape: Shape,
    pub source: [u8; 32],
    /// 0 where nothing is expected.
    pub length: u8,
}

pub struct Shapes {
    nodes: Vec<Node>,
    keys: Vec<u8>,
    by_key: HashTable<Shape>,
    hasher: RandomState,
}

const EMPTY: Node = Node {
    earlier: Shape::ROW,
    key: Span { start: 0, end: 0 },
    length: 0,
    inner: None,
    is_unwanted: false,
    expected: Expected { shape: Shape::ROW, source: [0; 32], length: 0 },
};

impl Shapes {
    pub(super) fn new() -> Self {
        let hasher = RandomState::default();
        Self { nodes: vec![EMPTY], keys: Vec::new(), by_key: HashTable::new(), hasher }
    }

    /// More than any shape's index.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn weight(&self) -> usize {
        size_of_val(&self.nodes[..]) + self.keys.len()
    }

    /// In order, with any repeats. They are UTF-8, but for lone surrogates.
    pub fn keys(&self, mut shape: Shape) -> Vec<&[u8]> {
        let mut keys = vec![&[][..]; self.length(shape)];
        for key in keys.iter_mut().rev() {
            let node = &self.nodes[shape.index()];
            (*key, shape) = (&self.keys[node.key.range()], node.earlier);
        }
        keys
    }

    /// Where the last `key` of a shape is among its keys.
    pub(super) fn place_of(&self, shape: Shape, key: &[u8]) -> Option<usize> {
        let node = |shape: Shape| Some(&self.nodes[shape.index()]).filter(|node| node.length > 0);
        let mut backwards = std::iter::successors(node(shape), |later| node(later.earlier));
        Some(backwards.find(|node| self.keys[node.key.range()] == *key)?.length as usize - 1)
    }

    pub(super) fn length(&self, shape: Shape) -> usize {
        self.nodes[shape.index()].length as usize
    }

    /// `earlier` and then `key`. A new shape's value is passed over if `is_unwanted` says so.
    pub(super) fn with_key(
        &mut self,
        earlier: Shape,
        key: &[u8],
        is_unwanted: impl FnOnce() -> bool,
    ) -> Shape {
        let Self { nodes, keys, by_key, hasher } = self;
        let parts = |shape: &Shape| {
            let node = &nodes[shape.index()];
            (node.earlier, &keys[node.key.range()])
        };
        let hash = hasher.hash_one((earlier, key));
        if let Some(&known) = by_key.find(hash, |shape| parts(shape) == (earlier, key)) {
            return known;
        }
        let shape = Shape(nodes.len() as u32);
        by_key.insert_unique(hash, shape, |shape| hasher.hash_one(parts(shape)));
        let (span, length) = (keys.len()..keys.len() + key.len(), nodes[earlier.index()].length);
        keys.extend_from_slice(key);
        let (key, is_unwanted) = (Span::of(span), is_unwanted());
        nodes.push(Node { earlier, key, length: length + 1, is_unwanted, ..EMPTY });
        shape
    }

    /// A shape with these keys, apart from those that a parser follows.
    pub(super) fn of(&mut self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Shape {
        let empty = self.new_empty();
        keys.into_iter().fold(empty, |shape, key| self.with_key(shape, key.as_ref(), || false))
    }

    fn new_empty(&mut self) -> Shape {
        self.nodes.push(EMPTY);
        Shape(self.nodes.len() as u32 - 1)
    }

    /// Where objects under the last key of `shape` start.
    #[inline(always)]
    pub(super) fn inner(&mut self, shape: Shape) -> Shape {
        self.nodes[shape.index()].inner.unwrap_or_else(|| {
            let empty = self.new_empty();
            *self.nodes[shape.index()].inner.insert(empty)
        })
    }

    #[inline(always)]
    pub(super) fn is_unwanted(&self, shape: Shape) -> bool {
        self.nodes[shape.index()].is_unwanted
    }

    #[inline(always)]
    pub(super) fn expected(&self, shape: Shape) -> &Expected {
        &self.nodes[shape.index()].expected
    }

    pub(super) fn expect(&mut self, earlier: Shape, shape: Shape, source: &[u8]) {
        let expected = &mut self.nodes[earlier.index()].expected;
        if let Some(room) = expected.source.get_mut(..source.len()) {
            room.copy_from_slice(source);
            (expected.shape, expected.length) = (shape, source.len() as u8);
        }
    }
}
