//! A reader's place, as users store it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::Input;
use super::growth::Growth;
use crate::batch::Position;
use crate::error::{Error, Result};
use crate::split::Segment;

/// States outlive releases: a change to `State` or to a fingerprint needs a new version.
const VERSION: u32 = 1;

/// Segments before `segment` are read, and so is that one up to `position`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct InputPosition {
    pub segment: usize,
    pub position: Option<Position>,
}

/// All that a reader starts from.
#[derive(Clone, Debug, Default)]
pub struct ResumePoint {
    pub bookmark: InputPosition,
    pub growth: Option<Growth>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    version: u32,
    files: String,
    options: String,
    pub(super) shares: Vec<(usize, usize)>,
    bookmark: InputPosition,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    growth: Option<Growth>,
}

impl State {
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let foreign = |cause| Error::invalid(format!("not the state of a file reader: {cause}"));
        match serde_json::from_str::<Versioned>(json).map_err(foreign)?.version {
            VERSION => serde_json::from_str(json).map_err(foreign),
            other => {
                Err(Error::invalid(format!("the state has version {other}; upgrade mrformats")))
            }
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a state holds only numbers and strings")
    }
}

impl Input {
    pub fn state(&self, ResumePoint { bookmark, growth }: ResumePoint) -> Result<State> {
        self.refuse_pipes("resumed")?;
        let (files, options) = (self.files_fingerprint().into(), self.options_fingerprint());
        let shares = self.shares.clone();
        Ok(State { version: VERSION, files, options, shares, bookmark, growth })
    }

    /// Where `state` stands, if it came from these very records.
    pub fn resume_point(self: &Arc<Self>, state: &State) -> Result<ResumePoint> {
        self.refuse_pipes("resumed")?;
        let InputPosition { segment, position } = state.bookmark;
        let sound = |at: Position| {
            let after_anchor = at.anchor.is_none_or(|anchor| anchor.decoded <= at.offset);
            after_anchor && at.offset < i64::MAX as u64 && segment < self.segments.len()
        };
        let cause = if state.options != self.options_fingerprint() {
            "the state is from a format with other options".into()
        } else if state.files == self.files_fingerprint() {
            match segment <= self.segments.len() && position.is_none_or(sound) {
                true if let Some(growth) = &state.growth => {
                    return self.after_growth(growth, state.bookmark);
                }
                true => return Ok(ResumePoint { bookmark: state.bookmark, growth: None }),
                false => "the state is damaged".into(),
            }
        } else if state.shares != self.shares {
            let (was, is) = (&state.shares, &self.shares);
            format!(
                "the state is from another share (index, count): {was:?}, not {is:?}; remaining() changes the count"
            )
        } else {
            "the state is from other files or another part of them, or a file has changed since"
                .into()
        };
        let error = Error::invalid(cause);
        Err(self.segments.first().map_or(error.clone(), |first| error.in_file(&first.file.path)))
    }

    pub fn options_fingerprint(&self) -> String {
        // Such a pattern once matched nothing, so what was stored then is of other records.
        let pattern = self.spec.layout.record_start();
        let suffix = if pattern.is_some_and(|it| it.needs_line_end) { " line end" } else { "" };
        fingerprint([&self.spec.identity, suffix].concat().as_bytes())
    }

    pub fn files_fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| files_fingerprint(&self.segments, self.spec.growing))
    }
}

fn files_fingerprint(segments: &[Segment], growing: bool) -> String {
    let mut described = Vec::new();
    for (number, segment) in segments.iter().enumerate() {
        let file = &segment.file;
        // The last file of a live log may be longer by the time a state is loaded.
        let open_ended = growing && number + 1 == segments.len() && segment.end == file.size;
        let contents = match open_ended {
            true => [file.identity, 0, 0],
            false => [file.size, file.modified as u64, segment.end],
        };
        let [from, to] = [segment.from, segment.to]
            .map(|at| at.map_or([u64::MAX; 2], |at| [at.offset, at.skip as u64]));
        let numbers = [&contents[..], &from, &to, &[segment.start, segment.decoded.into()]];
        described.extend(numbers.concat().into_iter().flat_map(u64::to_le_bytes));
        let version = file.version.as_deref().filter(|_| !open_ended).unwrap_or_default();
        for text in [file.path.as_encoded_bytes(), version.as_bytes()] {
            described.extend(text.iter().chain(&[0]));
        }
        // Two members of an archive can have one name.
        described.extend(file.member.iter().flat_map(|member| member.offset.to_le_bytes()));
        if !file.partitions.is_empty() {
            described.extend(serde_json::json!(file.partitions).to_string().bytes());
        }
    }
    fingerprint(&described)
}

pub(super) fn fingerprint(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::{FileInfo, FileKind};

    #[test]
    fn files_keep_the_fingerprint_that_stored_states_hold() {
        let file = FileInfo {
            path: "/logs/a".into(),
            kind: FileKind::File,
            size: 100,
            modified: 5,
            identity: 7,
            version: Some("etag".into()),
            block_size: None,
            content_encoding: None,
            partitions: Vec::new(),
            member: None,
        };
        let found = files_fingerprint(&[Segment::whole(file.into())], false);
        assert_eq!(found, "4e33f997af58237f563358fddfedf306");
    }
}
