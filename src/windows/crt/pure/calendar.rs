//! `struct tm` and seconds since 1970.

pub const DAY: i64 = 86_400;
const DAYS_IN_400_YEARS: i64 = 146_097;
const DAYS_BEFORE_MONTH: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
const THURSDAY: i64 = 4;

crate::guest_struct! {
    pub struct Tm {
        pub second: i32,
        pub minute: i32,
        pub hour: i32,
        pub day: i32,
        /// From 0.
        pub month: i32,
        /// Since 1900.
        pub year: i32,
        pub weekday: i32,
        pub year_day: i32,
        pub is_dst: i32,
    }
}

pub fn is_leap(year: i64) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

/// Days from 1970 to the start of a month, counted from 0.
fn days_to(year: i64, month: usize) -> i64 {
    let leap_days_through = |year: i64| year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    let leap_days = leap_days_through(if month < 2 { year - 1 } else { year }) - leap_days_through(1969);
    365 * (year - 1970) + leap_days + DAYS_BEFORE_MONTH[month]
}

impl Tm {
    pub fn from_seconds(seconds: i64) -> Self {
        let (days, time) = (seconds.div_euclid(DAY), seconds.rem_euclid(DAY) as i32);
        let mut year = 1971 + (days * 400).div_euclid(DAYS_IN_400_YEARS);
        while days_to(year, 0) > days {
            year -= 1;
        }
        let month = (1..12).take_while(|&month| days_to(year, month) <= days).count();
        Self {
            second: time % 60,
            minute: time / 60 % 60,
            hour: time / 3600,
            day: (days - days_to(year, month)) as i32 + 1,
            month: month as i32,
            year: (year - 1900) as i32,
            weekday: (days + THURSDAY).rem_euclid(7) as i32,
            year_day: (days - days_to(year, 0)) as i32,
            is_dst: 0,
        }
    }

    /// A field out of its range carries into the next, as in `mktime`.
    pub fn to_seconds(&self) -> i64 {
        let year = 1900 + i64::from(self.year) + i64::from(self.month.div_euclid(12));
        let days = days_to(year, self.month.rem_euclid(12) as usize) + i64::from(self.day) - 1;
        days * DAY + i64::from(self.hour) * 3600 + i64::from(self.minute) * 60 + i64::from(self.second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn agrees_with_jiff(seconds in -10_000_000_000i64..40_000_000_000) {
            let tm = Tm::from_seconds(seconds);
            let date = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds).unwrap());
            proptest::prop_assert_eq!(
                [tm.year + 1900, tm.month + 1, tm.day, tm.year_day + 1, tm.weekday],
                [date.year(), date.month().into(), date.day().into(), date.day_of_year(), date.weekday().to_sunday_zero_offset().into()].map(i32::from)
            );
            proptest::prop_assert_eq!(tm.to_seconds(), seconds);
        }
    }
}
