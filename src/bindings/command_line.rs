//! The command line's grammar. It is here because importing `argparse` takes longer than reading
//! a megabyte. What each command does is in `mrformats.cli`.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

const PROGRAM: &str = "mrformats";
const COMMANDS: [(&str, &str); 4] = [
    ("wordcount", "count words into a folder of parts, or show the commonest"),
    ("splits", "list the splits, one a line, as PATH:START+LENGTH"),
    ("cat", "print the records, decompressed"),
    ("count", "print the number of records"),
];
/// Each format's short name and class.
const FORMATS: [(&str, &str); 6] = [
    ("text", "TextInputFormat"),
    ("n-line", "NLineInputFormat"),
    ("key-value", "KeyValueTextInputFormat"),
    ("combine", "CombineTextInputFormat"),
    ("fixed", "FixedLengthInputFormat"),
    ("sequence", "SequenceFileInputFormat"),
];

#[derive(Clone, IntoPyObject)]
enum Value {
    Text(Option<String>),
    Number(i64),
    Pair((String, String)),
    Path(OsString),
    Switch(bool),
}

type Parse = fn(&str) -> Result<Value, String>;
/// A name, a parser and placeholder unless it is a switch, and the help.
type Flag = (&'static str, Option<(Parse, &'static str)>, &'static str);

const FILE_OPTIONS: &[Flag] = &[
    ("block_size", Some((size, "SIZE")), "the split size, such as 64MiB (default: 128MiB)"),
    ("min_split_size", Some((size, "SIZE")), "raise the split size to this"),
    ("max_split_size", Some((size, "SIZE")), "lower the split size to this"),
    ("recursive", None, "read the files in subfolders too"),
    ("ignore_subfolders", None, "pass over subfolders"),
    ("compression", Some((name_or_none, "CODEC")), "a codec, or none (default: by extension)"),
    ("threads", Some((number, "N")), "default: every usable core"),
    ("growing", None, "accept files that are still being appended to"),
];
const TEXT_OPTIONS: &[Flag] = &[
    (
        "delimiter",
        Some((escaped, "TEXT")),
        r"what ends a record, such as '\n\n' (default: any line end)",
    ),
    ("record_start", Some((text, "REGEX")), "a record runs from one matching line to the next"),
    (
        "encoding",
        Some((name_or_none, "NAME")),
        "a Python codec, or none for bytes (default: utf-8)",
    ),
    ("errors", Some((text, "HANDLER")), "for undecodable bytes, such as replace (default: strict)"),
    ("max_record_size", Some((size, "SIZE")), "default: 256MiB"),
    ("on_bad_record", Some((text, "ACTION")), "raise (the default) or skip"),
];
const OWN_OPTIONS: &[Flag] = &[
    ("lines_per_split", Some((number, "N")), "n-line: the lines in each split (default: 1)"),
    ("separator", Some((escaped, "TEXT")), "key-value: what ends the key (default: tab)"),
    ("record_length", Some((number, "BYTES")), "fixed: the length of each record"),
    ("mode", Some((text, "MODE")), "sequence: python, text or binary"),
];
const JOB_FLAGS: &[Flag] = &[
    ("top", Some((number, "N")), "words to show (default: 20)"),
    ("reducers", Some((number, "N")), "parts to write (default: 1)"),
    ("output_compression", Some((text, "CODEC")), "compress the parts"),
    ("overwrite", None, "replace an earlier job's output"),
];
/// The options of the formats, by what they apply to.
const GROUPS: [(&str, &[Flag]); 3] =
    [("files", FILE_OPTIONS), ("text", TEXT_OPTIONS), ("one format", OWN_OPTIONS)];

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(parse_command_line, module)?)?;
    let names = |flags: &[Flag]| flags.iter().map(|flag| flag.0).collect::<Vec<_>>();
    let options = GROUPS.map(|(group, flags)| (group, names(flags)));
    module.add("COMMAND_LINE_OPTIONS", options.into_py_dict(module.py())?)?;
    module.add("COMMAND_LINE_FORMATS", FORMATS.into_py_dict(module.py())?)
}

/// The command, and only those arguments that were given. Help and mistakes raise `SystemExit`.
#[pyfunction]
fn parse_command_line(
    py: Python<'_>,
    words: Vec<OsString>,
) -> PyResult<(String, Bound<'_, PyDict>)> {
    let (command, given) = parse(words).map_err(|error| leave(py, &error))?;
    Ok((command, as_dict(py, &given)?))
}

fn parse(words: Vec<OsString>) -> Result<(String, ArgMatches), clap::Error> {
    let mut grammar = grammar();
    let mut matches = grammar.try_get_matches_from_mut(words)?;
    let (name, given) = matches.remove_subcommand().expect("a command is required");
    // A value may start with a hyphen, but one that is a flag means that the value was left out.
    let flags = || grammar.find_subcommand(&name).into_iter().flat_map(Command::get_arguments);
    let is_flag = |word: &OsStr| {
        let word = word.to_str().unwrap_or_default().split('=').next().unwrap_or_default();
        flags().any(|flag| {
            flag.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
                || flag.get_short().is_some_and(|short| word == format!("-{short}"))
        })
    };
    let took_a_flag = |flag: &&Arg| {
        let values = given.try_get_raw(flag.get_id().as_str()).ok().flatten();
        !flag.is_positional() && values.into_iter().flatten().any(is_flag)
    };
    if let Some(flag) = flags().find(took_a_flag) {
        return Err(clap::Error::raw(ErrorKind::InvalidValue, format!("'{flag}' needs a value")));
    }
    Ok((name, given))
}

fn as_dict<'py>(py: Python<'py>, given: &ArgMatches) -> PyResult<Bound<'py, PyDict>> {
    let arguments = PyDict::new(py);
    for name in given.ids().map(|id| id.as_str()) {
        let mut values = given.get_many::<Value>(name).into_iter().flatten().cloned();
        match name {
            "inputs" | "conf" | "storage_option" => {
                arguments.set_item(name, values.collect::<Vec<_>>())
            }
            _ => arguments.set_item(name, values.next_back()),
        }?;
    }
    Ok(arguments)
}

fn leave(py: Python<'_>, error: &clap::Error) -> PyErr {
    let rendered = error.to_string();
    let first_paragraph = rendered.split("\n\n").next().unwrap_or_default();
    let mistake = match error.kind() {
        ErrorKind::MissingSubcommand | ErrorKind::InvalidSubcommand => {
            format!("COMMAND must be one of {}", COMMANDS.map(|command| command.0).join(", "))
        }
        _ => first_paragraph.split_whitespace().skip(1).collect::<Vec<_>>().join(" "),
    };
    let (stream, message) = match error.use_stderr() {
        true => ("stderr", format!("{PROGRAM}: {mistake} (see --help)\n")),
        false => ("stdout", rendered),
    };
    let said = || py.import("sys")?.getattr(stream)?.call_method1("write", (message,));
    let failure = said().err().filter(|_| !error.use_stderr());
    failure.unwrap_or_else(|| PySystemExit::new_err(error.exit_code()))
}

fn grammar() -> Command {
    let program = Command::new(PROGRAM).version(env!("CARGO_PKG_VERSION"));
    program
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .no_binary_name(true)
        .bin_name(PROGRAM)
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .args_override_self(true)
        .subcommands(COMMANDS.map(|(name, about)| Command::new(name).about(about).defer(arguments)))
}

fn arguments(mut command: Command) -> Command {
    let path = |name, placeholder| {
        let parser = OsStringValueParser::new().map(Value::Path);
        Arg::new(name).value_name(placeholder).value_parser(parser)
    };
    let inputs = path("inputs", "INPUT").required(true);
    let inputs = inputs.help("a file, folder, glob, comma list or URL, or - for standard input");
    command = match command.get_name() {
        "wordcount" => command
            .args([inputs, path("output", "OUTPUT").help("a folder to create")])
            .args(JOB_FLAGS.iter().map(flag)),
        _ => command.arg(inputs.action(ArgAction::Append)),
    };
    let formats = FORMATS.map(|format| format.0).join(", ");
    let formats = format!("{formats} (default: what the options or a file's header imply)");
    let pairs =
        |name, help| flag(&(name, Some((pair, "KEY=VALUE")), help)).action(ArgAction::Append);
    command = command.args([
        flag(&("format", Some((format, "NAME")), "")).short('f').help(formats),
        pairs("conf", "one of Hadoop's keys; flags take precedence").long(None).short('D'),
        pairs("storage_option", "for a remote store, such as region=NAME"),
        flag(&("quiet", None, "draw no progress bar")).short('q'),
    ]);
    GROUPS.iter().fold(command, |command, (group, flags)| {
        command.next_help_heading(format!("Options for {group}")).args(flags.iter().map(flag))
    })
}

fn flag(&(name, value, help): &Flag) -> Arg {
    let flag = Arg::new(name).long(name.replace('_', "-")).help(help);
    match value {
        Some((parse, placeholder)) => {
            flag.value_parser(parse).value_name(placeholder).allow_hyphen_values(true)
        }
        None => {
            flag.num_args(0).default_missing_value("").value_parser(switch).action(ArgAction::Set)
        }
    }
}

fn switch(_: &str) -> Result<Value, Infallible> {
    Ok(Value::Switch(true))
}

fn text(typed: &str) -> Result<Value, String> {
    Ok(Value::Text(Some(typed.into())))
}

fn number(typed: &str) -> Result<Value, String> {
    typed.parse().map(Value::Number).map_err(|_| "expected a whole number".into())
}

fn size(typed: &str) -> Result<Value, String> {
    number(typed).or_else(|_| text(typed))
}

fn name_or_none(typed: &str) -> Result<Value, String> {
    Ok(Value::Text((!typed.eq_ignore_ascii_case("none")).then(|| typed.into())))
}

fn pair(typed: &str) -> Result<Value, String> {
    let (key, value) = typed.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok(Value::Pair((key.into(), value.into())))
}

/// A short name or a class's name, in any case, with or without hyphens.
fn format(typed: &str) -> Result<Value, String> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let typed = plain(typed);
    let is_meant = |(name, class): &&(&str, &str)| {
        typed.len() >= plain(name).len() && plain(class).starts_with(&typed)
    };
    let names = || format!("the formats are {}", FORMATS.map(|format| format.0).join(", "));
    text(FORMATS.iter().find(is_meant).ok_or_else(names)?.0)
}

/// A backslash that starts no known escape stands for itself.
fn escaped(typed: &str) -> Result<Value, String> {
    let (mut plain, mut rest) = (String::new(), typed);
    while let Some((before, after)) = rest.split_once('\\') {
        let (character, length) = match after.as_bytes() {
            [b'n', ..] => ('\n', 1),
            [b'r', ..] => ('\r', 1),
            [b't', ..] => ('\t', 1),
            [b'0', ..] => ('\0', 1),
            [b'\\', ..] => ('\\', 1),
            &[b'x', high @ b'0'..=b'7', low, ..]
                if let Some(low) = char::from(low).to_digit(16) =>
            {
                (char::from(16 * (high - b'0') + low as u8), 3)
            }
            _ => ('\\', 0),
        };
        plain.push_str(before);
        plain.push(character);
        rest = &after[length..];
    }
    text(&(plain + rest))
}
