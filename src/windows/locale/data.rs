//! What `GetLocaleInfo` knows, by `LCTYPE`.

pub const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// The length of the abbreviated name of a day or a month.
pub const ABBREVIATED: usize = 3;

pub const ILANGUAGE: u32 = 0x1;
pub const IDEFAULTLANGUAGE: u32 = 0x9;
pub const SSHORTDATE: u32 = 0x1f;
pub const SLONGDATE: u32 = 0x20;
pub const SNAME: u32 = 0x5c;
pub const STIMEFORMAT: u32 = 0x1003;
pub const SYEARMONTH: u32 = 0x1006;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locale {
    English,
    Invariant,
}

/// Each row is the `LCTYPE`, the English value, and the invariant one if that differs.
macro_rules! fields {
    ($($kind:tt $english:literal $(| $invariant:literal)?,)*) => {
        fn field(kind: u32) -> Option<&'static [&'static str]> {
            match kind {
                $($kind => Some(&[$english $(, $invariant)?]),)*
                _ => None,
            }
        }
    };
}

fields! {
    ILANGUAGE "0409" | "007f",
    0x2 "English (United States)" | "Invariant Language (Invariant Country)", // SLOCALIZEDDISPLAYNAME
    0x3 "ENU" | "IVL", // SABBREVLANGNAME
    0x4 "English" | "Invariant Language", // SNATIVELANGUAGENAME
    0x5 "1", // IDIALINGCODE
    0x6 "United States" | "Invariant Country", // SLOCALIZEDCOUNTRYNAME
    0x7 "USA" | "IVC", // SABBREVCTRYNAME
    0x8 "United States" | "Invariant Country", // SNATIVECOUNTRYNAME
    IDEFAULTLANGUAGE "0409",
    0xa "1", // IDEFAULTCOUNTRY
    0xb "437", // IDEFAULTCODEPAGE
    0xc ",", // SLIST
    0xd "1" | "0", // IMEASURE
    0xe ".", // SDECIMAL
    0xf ",", // STHOUSAND
    0x10 "3;0", // SGROUPING
    0x11 "2", // IDIGITS
    0x12 "1", // ILZERO
    0x13 "0123456789", // SNATIVEDIGITS
    0x14 "$" | "\u{a4}", // SCURRENCY
    0x15 "USD" | "XDR", // SINTLSYMBOL
    0x16 ".", // SMONDECIMALSEP
    0x17 ",", // SMONTHOUSANDSEP
    0x18 "3;0", // SMONGROUPING
    0x19 "2", // ICURRDIGITS
    0x1a "2", // IINTLCURRDIGITS
    0x1b "0", // ICURRENCY
    0x1c "0", // INEGCURR
    0x1d "/", // SDATE
    0x1e ":", // STIME
    SSHORTDATE "M/d/yyyy" | "MM/dd/yyyy",
    SLONGDATE "dddd, MMMM d, yyyy" | "dddd, dd MMMM yyyy",
    0x21 "0", // IDATE
    0x22 "0" | "1", // ILDATE
    0x23 "0" | "1", // ITIME
    0x24 "1", // ICENTURY
    0x25 "0" | "1", // ITLZERO
    0x26 "0" | "1", // IDAYLZERO
    0x27 "0" | "1", // IMONLZERO
    0x28 "AM", // SAM
    0x29 "PM", // SPM
    0x50 "" | "+", // SPOSITIVESIGN
    0x51 "-", // SNEGATIVESIGN
    0x52 "3", // IPOSSIGNPOSN
    0x53 "0", // INEGSIGNPOSN
    0x54 "1", // IPOSSYMPRECEDES
    0x55 "0", // IPOSSEPBYSPACE
    0x56 "1", // INEGSYMPRECEDES
    0x57 "0", // INEGSEPBYSPACE
    0x59 "en" | "iv", // SISO639LANGNAME
    0x5a "US" | "IV", // SISO3166CTRYNAME
    0x5b "244", // IGEOID
    SNAME "en-US" | "",
    0x67 "eng" | "ivl", // SISO639LANGNAME2
    0x68 "USA" | "IVC", // SISO3166CTRYNAME2
    0x69 "NaN", // SNAN
    0x6c "Latn;", // SSCRIPTS
    0x6d "en" | "", // SPARENT
    0x6f "English" | "Invariant Language", // SLOCALIZEDLANGUAGENAME
    0x70 "0", // IREADINGLAYOUT
    0x71 "0", // INEUTRAL
    0x72 "English (United States)" | "Invariant Language (Invariant Country)", // SENGLISHDISPLAYNAME
    0x73 "English (United States)" | "Invariant Language (Invariant Country)", // SNATIVEDISPLAYNAME
    0x76 "%", // SPERCENT
    0x78 "MMMM d" | "MMMM dd", // SMONTHDAY
    0x79 "h:mm tt" | "HH:mm", // SSHORTTIME
    0x1001 "English" | "Invariant Language", // SENGLISHLANGUAGENAME
    0x1002 "United States" | "Invariant Country", // SENGLISHCOUNTRYNAME
    STIMEFORMAT "h:mm:ss tt" | "HH:mm:ss",
    0x1004 "1252", // IDEFAULTANSICODEPAGE
    0x1005 "0", // ITIMEMARKPOSN
    SYEARMONTH "MMMM yyyy" | "yyyy MMMM",
    0x1007 "US Dollar" | "International Monetary Fund", // SENGCURRNAME
    0x1008 "US Dollar" | "Int. Monetary Fund", // SNATIVECURRNAME
    0x1009 "1", // ICALENDARTYPE
    0x100a "1" | "9", // IPAPERSIZE
    0x100b "0", // IOPTIONALCALENDAR
    0x100c "6", // IFIRSTDAYOFWEEK
    0x100d "0", // IFIRSTWEEKOFYEAR
    0x100e "", // SMONTHNAME13
    0x100f "", // SABBREVMONTHNAME13
    0x1010 "1", // INEGNUMBER
    0x1011 "10000", // IDEFAULTMACCODEPAGE
    0x1014 "1", // IDIGITSUBSTITUTION
}

impl Locale {
    pub fn id(self) -> u32 {
        match self {
            Self::English => 0x409,
            Self::Invariant => 0x7f,
        }
    }

    pub fn get(self, kind: u32) -> Option<&'static str> {
        // These runs of names start with Monday and with January.
        let day = |first: u32| DAYS[(kind - first + 1) as usize % DAYS.len()];
        let month = |first: u32| MONTHS[(kind - first) as usize];
        match kind {
            0x2a..=0x30 => Some(day(0x2a)),
            0x31..=0x37 => Some(&day(0x31)[..ABBREVIATED]),
            0x38..=0x43 => Some(month(0x38)),
            0x44..=0x4f => Some(&month(0x44)[..ABBREVIATED]),
            0x60..=0x66 => Some(&day(0x60)[..2]),
            _ if self == Self::English => field(kind)?.first().copied(),
            _ => field(kind)?.last().copied(),
        }
    }
}
