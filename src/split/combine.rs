//! CombineFileInputFormat's two steps, as Hadoop takes them when all blocks are on one node.

use super::{Segment, cut_up};

/// The lengths that a file is cut into. Two even halves are preferred to a small last chunk.
pub fn combine_chunks(length: u64, max_size: u64) -> impl Iterator<Item = u64> {
    cut_up(length, move |left| match left > max_size && left - max_size < max_size {
        true => left / 2,
        false => left.min(max_size),
    })
}

/// Packs chunks in order, closing a split once it reaches `max_size`. Empty files go last, as
/// in Hadoop, unless they `hold_records`.
pub fn combine_pack(
    chunks: Vec<Segment>,
    max_size: u64,
    min_per_node: u64,
    hold_records: bool,
) -> Vec<Vec<Segment>> {
    let (mut splits, mut open, mut size) = (Vec::new(), Vec::new(), 0);
    let mut last = Vec::new();
    let mut close = |open: &mut Vec<Segment>| {
        last.extend(open.extract_if(.., |chunk| chunk.file.size == 0 && !hold_records));
        std::mem::take(open)
    };
    for chunk in chunks {
        size += chunk.length();
        open.push(chunk);
        if size >= max_size {
            splits.push(close(&mut open));
            size = 0;
        }
    }
    if splits.is_empty() && min_per_node > 0 && size >= min_per_node {
        splits.push(close(&mut open));
    }
    last.append(&mut open);
    splits.extend((!last.is_empty()).then_some(last));
    splits
}
