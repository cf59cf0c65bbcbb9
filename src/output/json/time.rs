//! Arrow's dates and times as ISO 8601 text, in the form of Python's `isoformat`.

use std::io::Write;

use arrow_array::temporal_conversions::date32_to_datetime;
use arrow_schema::{DataType, TimeUnit};

use super::Unfit;
use crate::output::Refusal;

const SECONDS_IN_DAY: i64 = 86_400;
const NANOS_IN_SECOND: i64 = 1_000_000_000;

/// What a column's integers count.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    shows: Shows,
    ticks_in_second: i64,
}

#[derive(Clone, Copy)]
enum Shows {
    Days,
    Date,
    Time,
    DateAndTime { is_utc: bool },
    Duration,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let (shows, unit) = match data_type {
            DataType::Date32 => (Shows::Days, &TimeUnit::Second),
            DataType::Date64 => (Shows::Date, &TimeUnit::Millisecond),
            DataType::Time32(unit) | DataType::Time64(unit) => (Shows::Time, unit),
            DataType::Timestamp(unit, zone) => {
                (Shows::DateAndTime { is_utc: zone.is_some() }, unit)
            }
            DataType::Duration(unit) => (Shows::Duration, unit),
            _ => return None,
        };
        let ticks_in_second = match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => NANOS_IN_SECOND,
        };
        Some(Self { shows, ticks_in_second })
    }

    pub fn write(self, ticks: i64, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let seconds = ticks.div_euclid(self.ticks_in_second);
        let days = seconds.div_euclid(SECONDS_IN_DAY);
        out.push(b'"');
        match self.shows {
            Shows::Days => write_date(ticks, out)?,
            Shows::Date => write_date(days, out)?,
            Shows::Time => self.write_time(seconds, ticks, out),
            Shows::DateAndTime { is_utc } => {
                write_date(days, out)?;
                out.push(b'T');
                self.write_time(seconds.rem_euclid(SECONDS_IN_DAY), ticks, out);
                out.extend_from_slice(if is_utc { b"+00:00" } else { b"" });
            }
            Shows::Duration => {
                out.extend_from_slice(if ticks < 0 { b"-PT" } else { b"PT" });
                super::write_integer((ticks / self.ticks_in_second).unsigned_abs(), out);
                self.write_fraction((ticks % self.ticks_in_second).abs(), out);
                out.push(b'S');
            }
        }
        out.push(b'"');
        Ok(())
    }

    fn write_time(self, seconds: i64, ticks: i64, out: &mut Vec<u8>) {
        let digits = |number: i64| [number / 10, number].map(|it| b'0' + it.rem_euclid(10) as u8);
        let [hour, minute, second] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(digits);
        out.extend([hour[0], hour[1], b':', minute[0], minute[1], b':', second[0], second[1]]);
        self.write_fraction(ticks.rem_euclid(self.ticks_in_second), out);
    }

    /// No digits, or six, or nine.
    fn write_fraction(self, ticks: i64, out: &mut Vec<u8>) {
        let nanos = ticks * (NANOS_IN_SECOND / self.ticks_in_second);
        if nanos != 0 {
            let mut buffer = itoa::Buffer::new();
            let after_a_one = buffer.format(NANOS_IN_SECOND + nanos).as_bytes();
            out.push(b'.');
            out.extend_from_slice(&after_a_one[1..if nanos % 1000 == 0 { 7 } else { 10 }]);
        }
    }
}

fn write_date(days: i64, out: &mut Vec<u8>) -> Result<(), Unfit> {
    let midnight = i32::try_from(days).ok().and_then(date32_to_datetime);
    let midnight = midnight.ok_or_else(|| Refusal::of_value("the date is out of range"))?;
    write!(out, "{}", midnight.date()).expect("writing to memory");
    Ok(())
}
