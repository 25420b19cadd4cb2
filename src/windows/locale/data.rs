//! What is known about each locale, by `LCTYPE`. The C runtime's locales come from here too.
//!
//! `tools/locales.py` generates the table. It is searched where it lies, so it costs nothing until it is used.

use crate::windows::text::CodePage;

static TABLE: &str = include_str!("locales.tsv");

pub const ILANGUAGE: u32 = 0x1;
pub const SABBREVLANGNAME: u32 = 0x3;
pub const IDIALINGCODE: u32 = 0x5;
pub const SABBREVCTRYNAME: u32 = 0x7;
pub const IDEFAULTLANGUAGE: u32 = 0x9;
pub const IDEFAULTCODEPAGE: u32 = 0xb;
pub const SDECIMAL: u32 = 0xe;
pub const STHOUSAND: u32 = 0xf;
pub const SGROUPING: u32 = 0x10;
pub const IDIGITS: u32 = 0x11;
pub const SCURRENCY: u32 = 0x14;
pub const SINTLSYMBOL: u32 = 0x15;
pub const SMONDECIMALSEP: u32 = 0x16;
pub const SMONTHOUSANDSEP: u32 = 0x17;
pub const SMONGROUPING: u32 = 0x18;
pub const ICURRDIGITS: u32 = 0x19;
pub const IINTLCURRDIGITS: u32 = 0x1a;
pub const ICURRENCY: u32 = 0x1b;
pub const INEGCURR: u32 = 0x1c;
pub const SSHORTDATE: u32 = 0x1f;
pub const SLONGDATE: u32 = 0x20;
pub const SPOSITIVESIGN: u32 = 0x50;
pub const SNEGATIVESIGN: u32 = 0x51;
pub const IPOSSIGNPOSN: u32 = 0x52;
pub const INEGSIGNPOSN: u32 = 0x53;
pub const IPOSSYMPRECEDES: u32 = 0x54;
pub const IPOSSEPBYSPACE: u32 = 0x55;
pub const INEGSYMPRECEDES: u32 = 0x56;
pub const INEGSEPBYSPACE: u32 = 0x57;
pub const SISO639LANGNAME: u32 = 0x59;
pub const SISO3166CTRYNAME: u32 = 0x5a;
pub const IGEOID: u32 = 0x5b;
pub const SPARENT: u32 = 0x6d;
pub const SMONTHDAY: u32 = 0x78;
pub const SENGLISHLANGUAGENAME: u32 = 0x1001;
pub const SENGLISHCOUNTRYNAME: u32 = 0x1002;
pub const STIMEFORMAT: u32 = 0x1003;
pub const IDEFAULTANSICODEPAGE: u32 = 0x1004;
pub const SYEARMONTH: u32 = 0x1006;
pub const INEGNUMBER: u32 = 0x1010;

/// The first of each run of names. Days start with Monday.
const SAM: u32 = 0x28;
const SDAYNAME1: u32 = 0x2a;
const SABBREVDAYNAME1: u32 = 0x31;
pub const SMONTHNAME1: u32 = 0x38;
const SABBREVMONTHNAME1: u32 = 0x44;
/// The table's own, for the form that a month takes beside a day's number.
const GENITIVE_MONTH1: u32 = 0xff00;

/// A row of the table.
#[derive(Clone, Copy, Debug)]
pub struct Locale(&'static str);

impl Locale {
    /// US English, the invariant locale, and then the rest.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.lines().skip(1).map(Self)
    }

    /// The locale of the user and of the system.
    pub fn english() -> Self {
        Self::all().next().expect("the table has rows")
    }

    pub fn invariant() -> Self {
        Self::all().nth(1).expect("the table has rows")
    }

    /// A bare language stands for its first locale.
    pub fn with_id(id: u32) -> Option<Self> {
        const LANGUAGE: u32 = 0x3ff;
        // The bits above choose among a locale's orderings, of which there is only one here.
        let id = id & 0xffff;
        Self::all().find(|locale| locale.id() == id || locale.id() & LANGUAGE == id)
    }

    /// Takes `zh-CN`, `zh_CN`, `zh-Hans-CN`, `zh-Hans` and `zh`, in any case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.replace('_', "-");
        let is = |text: &str| text.eq_ignore_ascii_case(&name);
        Self::all().find(|locale| is(locale.name())).or_else(|| {
            Self::all().filter(|locale| !locale.name().is_empty()).find(|locale| {
                let (parent, country) = (locale.text(SPARENT), locale.text(SISO3166CTRYNAME));
                is(locale.text(SISO639LANGNAME)) || is(parent) || is(&format!("{parent}-{country}"))
            })
        })
    }

    pub fn name(self) -> &'static str {
        self.0.split('\t').next().unwrap_or_default()
    }

    pub fn id(self) -> u32 {
        self.0.split('\t').nth(1).and_then(|id| u32::from_str_radix(id, 16).ok()).unwrap_or_default()
    }

    pub fn get(self, kind: u32) -> Option<&'static str> {
        let kinds = TABLE.lines().next()?.split('\t');
        kinds.zip(self.0.split('\t')).find(|(it, _)| u32::from_str_radix(it, 16) == Ok(kind)).map(|(_, value)| value)
    }

    /// For a `kind` that the table is known to have.
    pub fn text(self, kind: u32) -> &'static str {
        self.get(kind).unwrap_or_default()
    }

    pub fn number(self, kind: u32) -> u32 {
        self.text(kind).parse().unwrap_or_default()
    }

    /// `None` if only Unicode can write the language.
    pub fn code_page(self, kind: u32) -> Option<CodePage> {
        CodePage::from_number(self.number(kind))
    }

    /// `weekday` counts from Sunday.
    pub fn day(self, weekday: u32, abbreviated: bool) -> &'static str {
        self.text(if abbreviated { SABBREVDAYNAME1 } else { SDAYNAME1 } + (weekday + 6) % 7)
    }

    /// `month` counts from 0.
    pub fn month(self, month: u32, abbreviated: bool) -> &'static str {
        self.text(if abbreviated { SABBREVMONTHNAME1 } else { SMONTHNAME1 } + month)
    }

    pub fn genitive_month(self, month: u32) -> &'static str {
        self.text(GENITIVE_MONTH1 + month)
    }

    pub fn half_of_day(self, hour: u32) -> &'static str {
        self.text(SAM + u32::from(hour >= 12))
    }

    /// The sizes of the groups of digits, from the right. The last repeats.
    pub fn groups(self, kind: u32) -> Vec<u8> {
        self.text(kind).split(';').filter_map(|size| size.parse().ok()).filter(|&size| size != 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_locale_is_whole_and_is_found_by_its_name_and_id() {
        let columns = TABLE.lines().next().unwrap().split('\t').count();
        for locale in Locale::all() {
            assert_eq!(locale.0.split('\t').count(), columns, "{}", locale.name());
            assert_eq!(Locale::named(locale.name()).unwrap().id(), locale.id());
            assert_eq!(Locale::with_id(locale.id()).unwrap().name(), locale.name());
            assert_eq!(locale.code_page(IDEFAULTANSICODEPAGE).is_some(), locale.code_page(IDEFAULTCODEPAGE).is_some());
        }
    }

    #[test]
    fn shorter_and_longer_names_find_a_locale() {
        let names = ["FR", "fr_ca", "zh-Hant", "zh-Hans-SG", "iv", "fr-US"];
        let expected = [Some("fr-FR"), Some("fr-CA"), Some("zh-TW"), Some("zh-SG"), None, None];
        assert_eq!(names.map(|name| Locale::named(name).map(Locale::name)), expected);
    }
}
