//! Turns a client library's error into ours, leaving out anything secret.

use super::options::Settings;
use crate::error::{Error, ErrorKind};

/// An error with its root cause, which libraries leave out of their own message.
pub fn describe(error: &(dyn std::error::Error + 'static), settings: &Settings) -> String {
    let mut text = error.to_string();
    let root = std::iter::successors(Some(error), |error| error.source()).last();
    if let Some(root) = root.map(ToString::to_string).filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    without_secrets(&without_xml(&text), settings)
}

pub fn from_cloud(error: &object_store::Error, settings: &Settings) -> Error {
    use object_store::Error::*;
    let text = describe(error, settings);
    // Some requests of some clouds report every status as `Generic`, and keep its type private.
    let has_status = |status: &str| text.contains(&format!("status code: {status}"));
    let kind = match error {
        NotFound { .. } => ErrorKind::NotFound,
        AlreadyExists { .. } => ErrorKind::AlreadyExists,
        Precondition { .. } => ErrorKind::Changed,
        PermissionDenied { .. } | Unauthenticated { .. } => ErrorKind::PermissionDenied,
        InvalidPath { .. } | NotImplemented { .. } => ErrorKind::Invalid,
        _ if has_status("404") => ErrorKind::NotFound,
        _ if has_status("401") || has_status("403") => ErrorKind::PermissionDenied,
        _ => ErrorKind::Io(None),
    };
    Error::new(kind, text)
}

/// A cloud's error reply echoes the signed request, so only its code and message are kept.
fn without_xml(text: &str) -> String {
    let Some((before, xml)) = text.split_once("<?xml").or(text.split_once("<Error>")) else {
        return text.to_owned();
    };
    let field = |name: &str| xml.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
    let fields: Vec<_> = ["Code", "Message"].into_iter().filter_map(field).collect();
    format!("{before}{}", fields.join(": "))
}

fn without_secrets(text: &str, settings: &Settings) -> String {
    let is_secret = |key: &str| ["key", "secret", "token"].iter().any(|word| key.contains(word));
    // Blanking a value of a few letters would garble ordinary words.
    let secrets = settings.iter().filter(|(key, value)| is_secret(key) && value.len() > 5);
    let text = secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "***"));
    let words = text.split(' ').map(|word| match word.split_once("://") {
        Some((scheme, rest)) => {
            let rest = rest.split('?').next().unwrap_or_default();
            format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default())
        }
        None => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_no_secret() {
        let reply = "GET https://me:pass@host/a?sig=abc as AKIA123 failed: <?xml?><Error>\
            <Code>Denied</Code><Message>No.</Message><Signed>token</Signed></Error>";
        let settings = Settings::from([("aws_access_key_id".into(), "AKIA123".into())]);
        let text = describe(&std::io::Error::other(reply), &settings);
        assert_eq!(text, "GET https://host/a as *** failed: Denied: No.");
    }
}
