//! Hadoop's glob syntax, as text. Nothing here touches a store.

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Error, Result};

/// Braces multiply, so a short pattern could otherwise stand for billions of paths.
const MOST_ALTERNATIVES: usize = 100_000;
/// Any number this long fits an `i64`.
const MOST_DIGITS: usize = 18;

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

/// The unescaped braces and commas, each with the depth of braces outside it.
fn punctuation(text: &str) -> impl Iterator<Item = (usize, u8, usize)> {
    let (mut depth, mut escaped) = (0usize, false);
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        if std::mem::take(&mut escaped) {
            return None;
        }
        escaped = byte == b'\\' && cfg!(unix);
        depth = depth.saturating_sub(usize::from(byte == b'}'));
        let outside = depth;
        depth += usize::from(byte == b'{');
        b"{,}".contains(&byte).then_some((at, byte, outside))
    })
}

/// Cuts at the commas that are outside braces.
pub fn split_commas(text: &str) -> Vec<&str> {
    let commas = punctuation(text).filter(|&(_, byte, depth)| byte == b',' && depth == 0);
    let mut start = 0;
    let ends = commas.map(|(at, ..)| at).chain([text.len()]);
    ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}

/// The two ends of `000..127`.
fn range_ends(inside_braces: &str) -> Option<(&str, &str)> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    inside_braces.split_once("..").filter(|(first, last)| is_number(first) && is_number(last))
}

pub fn has_number_range(pattern: &str) -> bool {
    let marks: Vec<_> = punctuation(pattern).collect();
    marks.windows(2).any(|pair| match *pair {
        [(open, b'{', _), (close, b'}', _)] => range_ends(&pattern[open + 1..close]).is_some(),
        _ => false,
    })
}

/// What one pair of braces stands for. As in a shell, a leading zero pads every number of a range.
fn choices(inside_braces: &str) -> Result<Vec<String>> {
    let Some((first, last)) = range_ends(inside_braces) else {
        return Ok(split_commas(inside_braces).into_iter().map(Into::into).collect());
    };
    let digits = first.len().max(last.len());
    if digits > MOST_DIGITS {
        return Err(Error::invalid(format!("a range's numbers have over {MOST_DIGITS} digits")));
    }
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { digits } else { 0 };
    let [first, last] = [first, last].map(|end| end.parse::<i64>().unwrap_or_default());
    if first.abs_diff(last) >= MOST_ALTERNATIVES as u64 {
        return Err(too_many_paths());
    }
    let numbers = (0..=(last - first).abs()).map(|step| first + step * (last - first).signum());
    Ok(numbers.map(|number| format!("{number:0width$}")).collect())
}

fn too_many_paths() -> Error {
    Error::invalid(format!("braces give over {MOST_ALTERNATIVES} paths"))
}

/// Every pattern that the braces stand for, in order.
pub fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let (mut unexpanded, mut plain) = (vec![pattern.to_owned()], Vec::new());
    while let Some(text) = unexpanded.pop() {
        let mut outermost = punctuation(&text).filter(|&(.., depth)| depth == 0);
        let Some((open, ..)) = outermost.find(|&(_, byte, _)| byte == b'{') else {
            plain.push(text.clone());
            continue;
        };
        let (close, ..) = outermost.next().ok_or(Error::invalid("a '{' is never closed"))?;
        for choice in choices(&text[open + 1..close])?.iter().rev() {
            unexpanded.push([&text[..open], choice, &text[close + 1..]].concat());
        }
        if plain.len() + unexpanded.len() > MOST_ALTERNATIVES {
            return Err(too_many_paths());
        }
    }
    Ok(plain)
}

/// Matches one file name. Braces must be expanded first.
pub fn name_matcher(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).backslash_escape(true).build();
    Ok(glob.map_err(|error| Error::invalid(error.kind()))?.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_braces_do_not_cut() {
        assert_eq!(split_commas("a,{b,c}/d,e"), ["a", "{b,c}/d", "e"]);
    }

    #[test]
    fn braces_nest_and_hold_slashes() {
        let mut paths = expand_braces(r"{a,b/{c,d}}\{x\}").unwrap();
        paths.sort();
        assert_eq!(paths, [r"a\{x\}", r"b/c\{x\}", r"b/d\{x\}"]);
    }

    #[test]
    fn exploding_or_open_braces_are_refused() {
        assert!(expand_braces(&"{a,b}".repeat(40)).is_err());
        assert!(expand_braces("{a,b").is_err());
    }
}
