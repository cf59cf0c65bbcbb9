//! What counts as a word, and the quickest way to find those.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_syntax::hir::Hir;

use super::letters::{LetterClass, Letters, NotSpace};
use super::lowercase::push_lowercase;
use super::{STRETCH, WordCounter, stretches, words};
use crate::error::{Error, Result};

#[derive(Default)]
pub struct WordRule {
    lowercase: bool,
    finder: Finder,
}

#[derive(Default)]
enum Finder {
    #[default]
    Spaces,
    Class(LetterClass),
    Regex(Regex),
}

impl WordRule {
    /// Each match of `pattern` in a value, after any lowering, is a word.
    pub fn new(lowercase: bool, pattern: Option<&str>) -> Result<Self> {
        let finder = match pattern.map(parse).transpose()? {
            None => Finder::Spaces,
            Some(pattern) => match LetterClass::of(&pattern) {
                Some(class) => Finder::Class(class),
                None => Finder::Regex(compile(&pattern)?),
            },
        };
        Ok(Self { lowercase, finder })
    }

    /// Counts lines that were not told apart. `None` if the rule must know where each one ends.
    pub(super) fn count_lines(&self, lines: &[u8], counter: &WordCounter) -> Option<()> {
        match &self.finder {
            Finder::Spaces => self.count_runs(lines, &NotSpace, counter),
            Finder::Class(class) if class.excludes(b'\n') && class.excludes(b'\r') => {
                self.count_runs(lines, class, counter);
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn count_values(
        &self,
        values: impl Iterator<Item: AsRef<[u8]>>,
        counter: &WordCounter,
    ) {
        match &self.finder {
            Finder::Spaces => self.count_joined(values, &NotSpace, counter),
            Finder::Class(class) => self.count_joined(values, class, counter),
            Finder::Regex(regex) => self.count_matches(values, regex, counter),
        }
    }

    fn count_joined(
        &self,
        values: impl Iterator<Item: AsRef<[u8]>>,
        letters: &impl Letters,
        counter: &WordCounter,
    ) {
        let (mut text, gap) = (Vec::new(), letters.gap());
        for value in values {
            text.extend_from_slice(value.as_ref());
            text.push(gap);
        }
        self.count_runs(&text, letters, counter);
    }

    fn count_runs(&self, text: &[u8], letters: &impl Letters, counter: &WordCounter) {
        let mut lowered = Vec::new();
        let text = self.cased(text, &mut lowered);
        for stretch in stretches(text, STRETCH, |byte| letters.excludes(byte)) {
            counter.with_table(|table| words::count_runs(stretch, letters, table));
        }
    }

    fn count_matches(
        &self,
        values: impl Iterator<Item: AsRef<[u8]>>,
        regex: &Regex,
        counter: &WordCounter,
    ) {
        // Matches are gathered, so that the table's cache misses overlap.
        let (mut lowered, mut found, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for value in values {
            let value = self.cased(value.as_ref(), &mut lowered);
            for word in regex.find_iter(value).filter(|word| !word.is_empty()) {
                spans.push([found.len(), found.len() + word.len()].map(|at| at as u32));
                found.extend_from_slice(&value[word.range()]);
                if found.len() >= STRETCH {
                    counter.with_table(|table| words::count_spans(&found, &spans, table));
                    found.clear();
                    spans.clear();
                }
            }
        }
        counter.with_table(|table| words::count_spans(&found, &spans, table));
    }

    fn cased<'a>(&self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if !self.lowercase {
            return text;
        }
        scratch.clear();
        push_lowercase(text, scratch);
        scratch
    }
}

fn parse(pattern: &str) -> Result<Hir> {
    syntax::parse_with(pattern, &syntax::Config::new().utf8(false)).map_err(invalid)
}

/// Values need not be UTF-8.
fn compile(pattern: &Hir) -> Result<Regex> {
    let built =
        Regex::builder().configure(Regex::config().utf8_empty(false)).build_from_hir(pattern);
    built.map_err(|error| match error.size_limit() {
        Some(limit) => invalid(format!("it compiles to more than {limit} bytes")),
        None => invalid(error),
    })
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("pattern is not valid in Rust's syntax: {cause}"))
}
