//! The names that `setlocale` takes and returns.

use super::{Place, Places};
use crate::windows::Process;
use crate::windows::locale::Locale;
use crate::windows::locale::data::{
    IDEFAULTANSICODEPAGE, IDEFAULTCODEPAGE, SABBREVCTRYNAME, SABBREVLANGNAME, SENGLISHCOUNTRYNAME,
    SENGLISHLANGUAGENAME, SISO639LANGNAME, SISO3166CTRYNAME,
};
use crate::windows::text::{CodePage, ansi_code_page, oem_code_page};

pub const LC_ALL: u32 = 0;
pub const CATEGORIES: [&str; 5] = ["LC_COLLATE", "LC_CTYPE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"];

/// Older spellings of a language, each with Windows' abbreviation for the locale that it means.
const LANGUAGE_ALIASES: &str = "american=enu,american english=enu,american-english=enu,english-american=enu,\
    english-us=enu,english-usa=enu,us=enu,usa=enu,english-uk=eng,uk=eng,australian=ena,english-aus=ena,canadian=enc,\
    english-can=enc,english-nz=enz,english-ire=eni,irish-english=eni,belgian=nlb,dutch-belgian=nlb,french-belgian=frb,\
    french-canadian=frc,french-swiss=frs,german-austrian=dea,german-swiss=des,swiss=des,italian-swiss=its,\
    chinese=chs,chinese-simplified=chs,chinese-traditional=cht,chinese-hongkong=zhh,chinese-singapore=zhi,\
    norwegian=nor,norwegian-bokmal=nor,portuguese-brazilian=ptb,spanish-mexican=esm,spanish-modern=esn";
const COUNTRY_ALIASES: &str = "america=usa,united-states=usa,britain=gbr,england=gbr,great britain=gbr,uk=gbr,\
    united-kingdom=gbr,holland=nld,czech=cze,czech republic=cze,hong-kong=hkg,new-zealand=nzl,pr china=chn,\
    pr-china=chn,slovak=svk,south africa=zaf,south-africa=zaf,south korea=kor,south-korea=kor";

fn unalias<'a>(aliases: &'a str, name: &'a str) -> &'a str {
    let mut pairs = aliases.split(',').filter_map(|pair| pair.split_once('='));
    pairs.find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, meaning)| meaning)
}

/// Finds `language[_country]`, each spelt out in English or abbreviated. Either may be empty.
fn spelt_out(name: &str) -> Option<Locale> {
    let (language, country) = name.split_once('_').unwrap_or((name, ""));
    let find = |name: &str, kinds: [u32; 3], among: &dyn Fn(Locale) -> bool| {
        let is_it =
            |locale: Locale| name.is_empty() || kinds.iter().any(|&it| locale.text(it).eq_ignore_ascii_case(name));
        Locale::all().find(|&locale| !locale.name().is_empty() && among(locale) && is_it(locale))
    };
    let kinds = [SENGLISHLANGUAGENAME, SABBREVLANGNAME, SISO639LANGNAME];
    let by_language = find(unalias(LANGUAGE_ALIASES, language), kinds, &|_| true)?;
    if country.is_empty() {
        return Some(by_language);
    }
    let speaks_it = |it: Locale| language.is_empty() || it.text(SISO639LANGNAME) == by_language.text(SISO639LANGNAME);
    find(unalias(COUNTRY_ALIASES, country), [SENGLISHCOUNTRYNAME, SABBREVCTRYNAME, SISO3166CTRYNAME], &speaks_it)
}

/// Reads `place[.code page]`. The outer `None` is a locale that does not exist.
fn parse(process: &Process, name: &str, is_ucrt: bool) -> Option<Option<Place>> {
    if name == "C" {
        return Some(None);
    }
    let (place, page) = name.split_once('.').unwrap_or((name, "acp"));
    // Only the UCRT knows tags such as `fr-FR`, and it reports them as they were given.
    let tagged = (is_ucrt && !place.is_empty()).then(|| Locale::named(place)).flatten();
    let data = tagged.or_else(|| spelt_out(place))?;
    let usual = |kind, system: fn(&Process) -> CodePage| match data.code_page(kind) {
        Some(page) if !place.is_empty() => page,
        None if is_ucrt => CodePage::UTF8,
        _ => Some(system(process)).filter(|&it| is_ucrt || it != CodePage::UTF8).unwrap_or(CodePage::WESTERN),
    };
    let code_page = match page.to_ascii_lowercase().as_str() {
        "acp" => usual(IDEFAULTANSICODEPAGE, ansi_code_page),
        "ocp" => usual(IDEFAULTCODEPAGE, oem_code_page),
        "utf8" | "utf-8" => CodePage::UTF8,
        number => CodePage::from_number(number.parse().ok()?)?,
    };
    let in_english = || format!("{}_{}", data.text(SENGLISHLANGUAGENAME), data.text(SENGLISHCOUNTRYNAME));
    let name = match code_page {
        CodePage::UTF8 if !is_ucrt => return None,
        _ if tagged.is_some() => name.to_owned(),
        CodePage::UTF8 => format!("{}.utf8", in_english()),
        _ => format!("{}.{}", in_english(), code_page.number()),
    };
    Some(Some(Place { name, data, code_page }))
}

/// Changes one category, or all. For all, `name` may be what [`describe`] gave.
pub fn change(process: &Process, mut places: Places, category: u32, name: &str, is_ucrt: bool) -> Option<Places> {
    match category {
        LC_ALL if name.starts_with("LC_") => {
            for (category, name) in name.split(';').filter_map(|part| part.split_once('=')) {
                places[CATEGORIES.iter().position(|&known| known == category)?] = parse(process, name, is_ucrt)?;
            }
        }
        LC_ALL => places.fill(parse(process, name, is_ucrt)?),
        _ => *places.get_mut(category as usize - 1)? = parse(process, name, is_ucrt)?,
    }
    Some(places)
}

pub fn describe(places: &Places, category: u32) -> String {
    let names = places.each_ref().map(|place| place.as_ref().map_or("C", |place| &place.name));
    if category != LC_ALL || names.iter().all(|&name| name == names[0]) {
        return names[category.saturating_sub(1) as usize].to_owned();
    }
    CATEGORIES.iter().zip(names).map(|(category, name)| format!("{category}={name}")).collect::<Vec<_>>().join(";")
}
