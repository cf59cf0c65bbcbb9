//! Keys that `object_store` cannot name: those with an empty, `.` or `..` step, or a control
//! character.
//!
//! It fails a whole listing that holds one, however far that key is from what the user wants. So
//! replies are edited on their way in: each oddity gets a stand-in from Unicode's noncharacters.
//! The key is then listed and matched like any other, and only using it is refused.

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use crate::error::{Error, Result};

/// Ends a step that is empty, `.` or `..`.
const STEP_END: char = '\u{1FFFE}';
const DELETE: char = '\u{1FFFF}';
/// The first of 32 in a row, one for each control character below the space.
const FIRST_CONTROL: u32 = 0xFDD0;
/// The elements that hold a key in S3's and Google's listings, and in Azure's.
const KEY_TAGS: [&str; 3] = ["Key", "Prefix", "Name"];

/// Makes HTTP clients that put the stand-ins into listings.
#[derive(Debug)]
pub struct StandIns;

impl HttpConnector for StandIns {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Editing(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Editing(HttpClient);

#[async_trait::async_trait]
impl HttpService for Editing {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_listing = query.any(|pair| ["list-type=2", "comp=list"].contains(&pair));
        let reply = self.0.execute(request).await?;
        if !is_listing || !reply.status().is_success() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = body.bytes().await?;
        let edited = str::from_utf8(&body).ok().map(edit_listing);
        Ok(HttpResponse::from_parts(head, edited.map_or_else(|| body.into(), Into::into)))
    }
}

/// Refuses a key that was listed with a stand-in.
pub fn check(key: &str) -> Result<()> {
    let real: String = key.chars().filter(|&c| c != STEP_END).map(stood_for).collect();
    if real == key {
        return Ok(());
    }
    let oddity = "an empty, \".\" or \"..\" step, or a control character";
    Err(Error::invalid(format!("the key {real:?} cannot be used: it has {oddity}")))
}

fn edit_listing(xml: &str) -> String {
    let mut edited = String::with_capacity(xml.len());
    // XML escapes `<` in text, so each piece is the rest of a tag, its text, and the next `<`.
    for piece in xml.split_inclusive('<') {
        match piece.strip_suffix('<').and_then(|piece| piece.split_once('>')) {
            Some((tag, key)) if KEY_TAGS.contains(&tag) => {
                edited.extend([tag, ">", &edit_key(key), "<"]);
            }
            _ => edited.push_str(piece),
        }
    }
    edited
}

/// `key` is XML text, in which a control character may be a reference such as `&#x1;`.
fn edit_key(key: &str) -> String {
    let mut edited = String::with_capacity(key.len());
    for step in key.split_inclusive('/') {
        let name = step.strip_suffix('/').unwrap_or(step);
        let mut rest = name;
        while let Some(first) = rest.chars().next() {
            let (character, after) =
                control_reference(rest).unwrap_or((first, &rest[first.len_utf8()..]));
            edited.push(stand_in(character));
            rest = after;
        }
        edited.extend(["", ".", ".."].contains(&name).then_some(STEP_END));
        edited.push_str(&step[name.len()..]);
    }
    edited
}

/// The control character whose reference starts `text`, and what follows it.
fn control_reference(text: &str) -> Option<(char, &str)> {
    let (number, after) = text.strip_prefix("&#")?.split_once(';')?;
    let code = number.strip_prefix('x').map_or(number.parse(), |hex| u8::from_str_radix(hex, 16));
    Some((code.ok().filter(u8::is_ascii_control)?.into(), after))
}

fn stand_in(character: char) -> char {
    match character {
        '\x7f' => DELETE,
        ..' ' => char::from_u32(FIRST_CONTROL + u32::from(character)).unwrap_or(character),
        _ => character,
    }
}

fn stood_for(character: char) -> char {
    match u8::try_from(u32::from(character).wrapping_sub(FIRST_CONTROL)) {
        Ok(code @ ..b' ') => code.into(),
        _ if character == DELETE => '\x7f',
        _ => character,
    }
}
