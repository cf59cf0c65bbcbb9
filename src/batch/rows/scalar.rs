//! One value, made to fit a schema's type where that leaves it the same value.

use arrow_array::types::{ArrowPrimitiveType, Decimal256Type, DecimalType, Float16Type};
use arrow_cast::parse::{parse_decimal, string_to_datetime, string_to_time_nanoseconds};
use arrow_schema::{DataType, TimeUnit};

use super::Token;
use super::tape::Text;

const NANOSECONDS_IN_A_DAY: i128 = 86_400_000_000_000;
/// The years 1 to 9999, which Python has, in days since 1970.
const DAYS: std::ops::Range<i128> = -719_162..2_932_897;

pub fn nanoseconds_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// `None` unless the float is the same number.
#[inline]
pub(super) fn exact_float(integer: i128) -> Option<f64> {
    Some(integer as f64).filter(|&float| float as i128 == integer && integer != i128::MAX)
}

pub(super) fn decimal_parts(kind: &DataType) -> Option<(u8, i8)> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match *kind {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => Some((p, s)),
        _ => None,
    }
}

/// Whether `fit` can make values of this type.
pub(super) fn is_supported(kind: &DataType) -> bool {
    use DataType::{Boolean, Date32, Date64, Null, Time32, Time64, Timestamp};
    matches!(kind, Null | Boolean | Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..))
        || kind.is_numeric()
        || kind.is_string()
        || kind.is_binary()
}

/// `token`, which is not null, as a `kind`. With `is_written`, text may stand for any type, as in CSV.
pub(super) fn fit(
    token: Token,
    (kind, zone): (&DataType, Option<u16>),
    is_written: bool,
    text: &mut Text,
) -> Option<Token> {
    let (written, is_number) = match token {
        Token::Text(_) if kind.is_string() => return Some(token),
        Token::Text(span) if kind.is_binary() => {
            let fits = !matches!(*kind, DataType::FixedSizeBinary(size) if span.range().len() as i32 != size);
            return fits.then_some(Token::Bytes(span));
        }
        Token::Text(span) => (str::from_utf8(&text.bytes()[span.range()]).ok()?.trim(), is_written),
        Token::Digits(span) => (str::from_utf8(&text.bytes()[span.range()]).ok()?, true),
        _ => ("", false),
    };
    let is_text = matches!(token, Token::Text(_));
    let integer = || match token {
        Token::Integer(integer) => Some(i128::from(integer)),
        Token::Float(float) => {
            Some(float as i128).filter(|&it| it as f64 == float && it.abs() <= 1 << 53)
        }
        _ if is_number => {
            written.parse().ok().or_else(|| exact_decimal(written, 38, 0)?.parse().ok())
        }
        _ => None,
    };
    match kind {
        _ if is_written && is_text && written.is_empty() => Some(Token::Null),
        DataType::Boolean => match token {
            Token::Boolean(_) => Some(token),
            _ if !is_written => None,
            _ if written.eq_ignore_ascii_case("true") || written == "1" => {
                Some(Token::Boolean(true))
            }
            _ if written.eq_ignore_ascii_case("false") || written == "0" => {
                Some(Token::Boolean(false))
            }
            _ => None,
        },
        _ if kind.is_integer() => {
            let (integer, bits) = (integer()?, 8 * kind.primitive_width()?);
            let least = if kind.is_signed_integer() { -1 << (bits - 1) } else { 0 };
            (least..least + (1 << bits)).contains(&integer).then(|| match integer.try_into() {
                Ok(small) => Token::Integer(small),
                Err(_) => Token::Digits(text.push(integer.to_string().as_bytes())),
            })
        }
        _ if kind.is_floating() => {
            let whole = match token {
                Token::Integer(integer) => Some(integer.into()),
                _ => written.parse::<i128>().ok().filter(|&it| is_number && it != 0),
            };
            let float = match (token, whole) {
                (_, Some(whole)) => exact_float(whole)?,
                (Token::Float(float), _) => float,
                _ => written.parse().ok().filter(|_| is_number)?,
            };
            let rounded = match kind {
                DataType::Float16 => {
                    <Float16Type as ArrowPrimitiveType>::Native::from_f64(float).into()
                }
                DataType::Float32 => f64::from(float as f32),
                _ => float,
            };
            let is_same = if whole.is_some() {
                rounded == float
            } else {
                rounded.is_finite() == float.is_finite()
            };
            is_same.then_some(Token::Float(rounded))
        }
        _ if let Some((precision, scale)) = decimal_parts(kind) => {
            let decimal = match token {
                Token::Integer(integer) => exact_decimal(&integer.to_string(), precision, scale),
                _ => exact_decimal(written, precision, scale),
            };
            Some(Token::Decimal(text.push(decimal?.as_bytes())))
        }
        DataType::Date32 | DataType::Date64 if is_text => {
            let moment = moment(written, false).filter(|it| it % NANOSECONDS_IN_A_DAY == 0)?;
            Some(moment / NANOSECONDS_IN_A_DAY)
                .filter(|it| DAYS.contains(it))
                .map(|it| Token::Date(it as i32))
        }
        DataType::Time32(unit) | DataType::Time64(unit) if is_text => {
            let time = string_to_time_nanoseconds(written).ok()?;
            let fits = time % nanoseconds_in(*unit) == 0 && i128::from(time) < NANOSECONDS_IN_A_DAY;
            fits.then_some(Token::Time(time))
        }
        DataType::Timestamp(unit, name) => {
            let size = i128::from(nanoseconds_in(*unit));
            let needs_offset =
                name.as_deref().is_some_and(|name| !["UTC", "+00:00"].contains(&name));
            let moment = match token {
                Token::Integer(count) => i128::from(count) * size,
                _ => moment(written, needs_offset).filter(|it| is_text && it % size == 0)?,
            };
            let count = i64::try_from(moment / size).ok()?;
            let fits = DAYS.contains(&moment.div_euclid(NANOSECONDS_IN_A_DAY));
            fits.then_some(Token::Timestamp { count, unit: *unit, zone })
        }
        _ => None,
    }
}

/// ISO text as nanoseconds since 1970. Text with no offset is taken as UTC, unless it `needs_offset`.
fn moment(written: &str, needs_offset: bool) -> Option<i128> {
    let in_zone = |zone: &str| {
        let time =
            string_to_datetime(&zone.parse::<arrow_array::timezone::Tz>().ok()?, written).ok()?;
        Some(
            i128::from(time.timestamp()) * 1_000_000_000
                + i128::from(time.timestamp_subsec_nanos()),
        )
    };
    in_zone("+00:00").filter(|&moment| !needs_offset || in_zone("+01:00") == Some(moment))
}

/// The number with exactly `scale` places, unless that would round it or pass `precision`.
fn exact_decimal(written: &str, precision: u8, scale: i8) -> Option<String> {
    let value = parse_decimal::<Decimal256Type>(written, precision, scale).ok()?;
    let formatted = Decimal256Type::format_decimal(value, precision, scale);
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(|c: char| !c.is_ascii_digit(), "").trim_matches('0').to_owned()
    };
    (significant(written) == significant(&formatted)).then_some(formatted)
}
