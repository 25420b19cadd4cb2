#!/usr/bin/env python3
"""Writes src/windows/locale/locales.tsv: what GetLocaleInfo says about each locale.

Usage: tools/locales.py   (needs `pip install babel` and MinGW-w64's headers)

Names and patterns come from the Unicode Consortium's CLDR (see LICENSE-UNICODE there), through Babel, and are put
into Windows' notation.
The first line has the LCTYPE of each column, in hexadecimal. Each further line is a locale. Of those that share a
language, the one that the bare language stands for comes first.
"""

import datetime
import re
from pathlib import Path

from babel import Locale
from babel.numbers import get_territory_currencies

OUTPUT = Path(__file__).resolve().parent.parent / "src/windows/locale/locales.tsv"
HEADER = Path("/usr/share/mingw-w64/include/winnls.h")
TODAY = datetime.date(2026, 1, 1)

# What CLDR lacks: the name, LCID, Windows' abbreviation, the three-letter language and country, the ANSI, OEM and
# Macintosh code pages (0, 1 and 2 where there is only Unicode), the dialling code and the GEOID.
IDENTITIES = """
en-US 0409 ENU eng USA 1252 437 10000 1 244
en-GB 0809 ENG eng GBR 1252 850 10000 44 242
en-AU 0c09 ENA eng AUS 1252 850 10000 61 12
en-CA 1009 ENC eng CAN 1252 850 10000 1 39
en-NZ 1409 ENZ eng NZL 1252 850 10000 64 183
en-IE 1809 ENI eng IRL 1252 850 10000 353 68
en-ZA 1c09 ENS eng ZAF 1252 437 10000 27 209
en-IN 4009 ENN eng IND 1252 437 10000 91 113
fr-FR 040c FRA fra FRA 1252 850 10000 33 84
fr-BE 080c FRB fra BEL 1252 850 10000 32 21
fr-CA 0c0c FRC fra CAN 1252 850 10000 1 39
de-DE 0407 DEU deu DEU 1252 850 10000 49 94
de-CH 0807 DES deu CHE 1252 850 10000 41 223
de-AT 0c07 DEA deu AUT 1252 850 10000 43 14
fr-CH 100c FRS fra CHE 1252 850 10000 41 223
es-ES 0c0a ESN spa ESP 1252 850 10000 34 217
es-MX 080a ESM spa MEX 1252 850 10000 52 166
es-CO 240a ESO spa COL 1252 850 10000 57 51
es-AR 2c0a ESS spa ARG 1252 850 10000 54 11
es-CL 340a ESL spa CHL 1252 850 10000 56 46
it-IT 0410 ITA ita ITA 1252 850 10000 39 118
it-CH 0810 ITS ita CHE 1252 850 10000 41 223
pt-BR 0416 PTB por BRA 1252 850 10000 55 32
pt-PT 0816 PTG por PRT 1252 850 10000 351 193
nl-NL 0413 NLD nld NLD 1252 850 10000 31 176
nl-BE 0813 NLB nld BEL 1252 850 10000 32 21
da-DK 0406 DAN dan DNK 1252 850 10000 45 61
sv-SE 041d SVE swe SWE 1252 850 10000 46 221
nb-NO 0414 NOR nob NOR 1252 850 10000 47 177
fi-FI 040b FIN fin FIN 1252 850 10000 358 77
is-IS 040f ISL isl ISL 1252 850 10079 354 110
ca-ES 0403 CAT cat ESP 1252 850 10000 34 217
eu-ES 042d EUQ eus ESP 1252 850 10000 34 217
af-ZA 0436 AFK afr ZAF 1252 850 10000 27 209
id-ID 0421 IND ind IDN 1252 850 10000 62 111
ms-MY 043e MSL msa MYS 1252 850 10000 60 167
pl-PL 0415 PLK pol POL 1250 852 10029 48 191
cs-CZ 0405 CSY ces CZE 1250 852 10029 420 75
sk-SK 041b SKY slk SVK 1250 852 10029 421 143
hu-HU 040e HUN hun HUN 1250 852 10029 36 109
ro-RO 0418 ROM ron ROU 1250 852 10029 40 200
hr-HR 041a HRV hrv HRV 1250 852 10082 385 108
sl-SI 0424 SLV slv SVN 1250 852 10029 386 212
ru-RU 0419 RUS rus RUS 1251 866 10007 7 203
uk-UA 0422 UKR ukr UKR 1251 866 10017 380 241
be-BY 0423 BEL bel BLR 1251 866 10007 375 29
bg-BG 0402 BGR bul BGR 1251 866 10007 359 35
el-GR 0408 ELL ell GRC 1253 737 10006 30 98
tr-TR 041f TRK tur TUR 1254 857 10081 90 235
he-IL 040d HEB heb ISR 1255 862 10005 972 117
ar-SA 0401 ARA ara SAU 1256 720 10004 966 205
ar-EG 0c01 ARE ara EGY 1256 720 10004 20 67
et-EE 0425 ETI est EST 1257 775 10029 372 70
lv-LV 0426 LVI lav LVA 1257 775 10029 371 140
lt-LT 0427 LTH lit LTU 1257 775 10029 370 141
vi-VN 042a VIT vie VNM 1258 1258 10000 84 251
th-TH 041e THA tha THA 874 874 10021 66 227
hi-IN 0439 HIN hin IND 0 1 2 91 113
ja-JP 0411 JPN jpn JPN 932 932 10001 81 122
ko-KR 0412 KOR kor KOR 949 949 10003 82 134
zh-CN 0804 CHS zho CHN 936 936 10008 86 45
zh-TW 0404 CHT zho TWN 950 950 10002 886 237
zh-HK 0c04 ZHH zho HKG 950 950 10002 852 104
zh-SG 1004 ZHI zho SGP 936 936 10008 65 215
"""

# By the name of an LCTYPE, without its LOCALE_.
Row = dict[str, str]

# Where Windows does not follow CLDR.
CORRECTIONS: dict[str, Row] = {
    "en-US": {"INEGSIGNPOSN": "0", "INEGCURR": "0"},
    "fr-CA": {"STIMEFORMAT": "HH:mm:ss", "SSHORTTIME": "HH:mm", "STIME": ":"},
    "ko-KR": {"SLOCALIZEDCOUNTRYNAME": "Korea", "SENGLISHCOUNTRYNAME": "Korea"},
    "tr-TR": {"SLOCALIZEDCOUNTRYNAME": "Turkey", "SENGLISHCOUNTRYNAME": "Turkey"},
    "zh-HK": {"SLOCALIZEDCOUNTRYNAME": "Hong Kong SAR", "SENGLISHCOUNTRYNAME": "Hong Kong SAR"},
}
LANGUAGE, COUNTRY = "Invariant Language", "Invariant Country"
# How the invariant locale differs from US English.
INVARIANT: Row = {
    **dict.fromkeys(["SNATIVELANGUAGENAME", "SLOCALIZEDLANGUAGENAME", "SENGLISHLANGUAGENAME"], LANGUAGE),
    **dict.fromkeys(["SLOCALIZEDCOUNTRYNAME", "SNATIVECOUNTRYNAME", "SENGLISHCOUNTRYNAME"], COUNTRY),
    **dict.fromkeys(["SUPPLEMENTAL", "SENGLISHDISPLAYNAME", "SNATIVEDISPLAYNAME"], f"{LANGUAGE} ({COUNTRY})"),
    **dict.fromkeys(["ILDATE", "ITIME", "ITLZERO", "IDAYLZERO", "IMONLZERO"], "1"),
    "ILANGUAGE": "007f",
    "SABBREVLANGNAME": "IVL",
    "SABBREVCTRYNAME": "IVC",
    "IMEASURE": "0",
    "SCURRENCY": "\xa4",
    "SINTLSYMBOL": "XDR",
    "SSHORTDATE": "MM/dd/yyyy",
    "SPECIFICDATA": "dddd, dd MMMM yyyy",
    "SPOSITIVESIGN": "+",
    "SISO639LANGNAME": "iv",
    "SISO3166CTRYNAME": "IV",
    "SNAME": "",
    "SISO639LANGNAME2": "ivl",
    "SISO3166CTRYNAME2": "IVC",
    "SPARENT": "",
    "SMONTHDAY": "MMMM dd",
    "SSHORTTIME": "HH:mm",
    "STIMEFORMAT": "HH:mm:ss",
    "SYEARMONTH": "yyyy MMMM",
    "IPAPERSIZE": "9",
    "SENGCURRNAME": "International Monetary Fund",
    "SNATIVECURRNAME": "Int. Monetary Fund",
}
# The layouts of an amount, in the order of LOCALE_ICURRENCY and LOCALE_INEGCURR.
POSITIVE_LAYOUTS = ["$n", "n$", "$ n", "n $"]
NEGATIVE_LAYOUTS = "($n),-$n,$-n,$n-,(n$),-n$,n-$,n$-,-n $,-$ n,n $-,$ n-,$ -n,n- $,($ n),(n $)".split(",")  # noqa: SIM905
PICTURE_LETTERS = {"y+": "yyyy", "[Ec]+": "dddd", "L": "M", "[aB]+": "tt", "K": "h", "G+": "g"}


def plain(text: str) -> str:
    """Without the direction marks and thin spaces that no code page has."""
    return re.sub("[\u200e\u200f\u061c]", "", text).replace("\u202f", "\xa0").replace("\u2212", "-")


def picture(pattern: object) -> str:
    """A CLDR date or time pattern as a picture for GetDateFormat."""
    pieces = plain(str(getattr(pattern, "pattern", pattern))).replace("\xa0", " ").split("'")
    for letters, replacement in PICTURE_LETTERS.items():
        pieces[::2] = [re.sub(letters, replacement, piece) for piece in pieces[::2]]
    return "'".join(pieces)


def field_order(date: str) -> str:
    first = re.findall("[Mdy]", re.sub("'.*?'|dddd", "", date))[0]
    return str("Mdy".index(first))


def flag(condition: object) -> str:
    return str(int(bool(condition)))


def names(locale: Locale, identity: list[str]) -> Row:
    name, lcid, abbreviation, language3, country3, ansi, oem, macintosh, dialling, geo = identity
    english, country = Locale("en"), str(locale.territory)
    language = f"{locale.language}_{locale.script}" if locale.script else locale.language
    in_english = str(english.languages[locale.language])
    if locale.script:
        in_english += f" ({english.scripts[locale.script]})"
    native, native_country = locale.languages.get(language, locale.languages[locale.language]), locale.territory_name
    display = f"{in_english} ({english.territories[country]})".replace(") (", ", ")
    script = {"1251": "Cyrl", "1253": "Grek", "1255": "Hebr", "1256": "Arab", "874": "Thai", "0": "Deva"}
    script |= {"932": "Hani;Hira;Jpan;Kana", "949": "Hang;Hani;Kore", "936": "Hani;Hans", "950": "Hani;Hant"}
    return {
        **dict.fromkeys(["ILANGUAGE", "IDEFAULTLANGUAGE"], lcid),
        **dict.fromkeys(["SUPPLEMENTAL", "SENGLISHDISPLAYNAME"], display),
        **dict.fromkeys(["ICOUNTRY", "IDEFAULTCOUNTRY"], dialling),
        **dict.fromkeys(["SLOCALIZEDCOUNTRYNAME", "SENGLISHCOUNTRYNAME"], english.territories[country]),
        **dict.fromkeys(["SABBREVCTRYNAME", "SISO3166CTRYNAME2"], country3),
        **dict.fromkeys(["SLOCALIZEDLANGUAGENAME", "SENGLISHLANGUAGENAME"], in_english),
        "SABBREVLANGNAME": abbreviation,
        "SNATIVELANGUAGENAME": native,
        "SNATIVECOUNTRYNAME": str(native_country),
        "SNATIVEDISPLAYNAME": f"{native} ({native_country})",
        "IDEFAULTCODEPAGE": oem,
        "IDEFAULTANSICODEPAGE": ansi,
        "IDEFAULTMACCODEPAGE": macintosh,
        "SISO639LANGNAME": locale.language,
        "SISO3166CTRYNAME": country,
        "IGEOID": geo,
        "SNAME": name,
        "SISO639LANGNAME2": language3,
        "SSCRIPTS": script.get(ansi, "Latn") + ";",
        "SPARENT": language.replace("_", "-"),
        "IREADINGLAYOUT": flag(locale.text_direction == "rtl"),
        "INEUTRAL": "0",
        "IMEASURE": flag(country == "US"),
        "IPAPERSIZE": "1" if country in ("US", "CA", "MX", "CO", "CL") else "9",
    }


def numbers(locale: Locale) -> Row:
    symbols = {name: plain(symbol) for name, symbol in locale.number_symbols["latn"].items()}
    currency = get_territory_currencies(str(locale.territory), TODAY)[-1]
    first, rest = locale.decimal_formats[None].grouping
    layouts = re.sub("[#0,.]+", "n", plain(locale.currency_formats["standard"].pattern))
    positive, _, negative = layouts.replace("\xa0", " ").replace("\xa4", "$").partition(";")
    negative = negative or f"-{positive}"
    sign_position = 1 if negative.startswith("-n") else 3 if negative[0] == "-" else 4
    return {
        **dict.fromkeys(["SDECIMAL", "SMONDECIMALSEP"], symbols["decimal"]),
        **dict.fromkeys(["STHOUSAND", "SMONTHOUSANDSEP"], symbols["group"]),
        **dict.fromkeys(["SGROUPING", "SMONGROUPING"], f"{first};0" if first == rest else f"{first};{rest};0"),
        **dict.fromkeys(
            ["ICURRDIGITS", "IINTLCURRDIGITS"], "0" if currency in ("JPY", "KRW", "ISK", "CLP", "VND") else "2"
        ),
        "SLIST": ";" if symbols["decimal"] == "," else ",",
        "IDIGITS": "2",
        "ILZERO": "1",
        "SNATIVEDIGITS": "0123456789",
        "SCURRENCY": plain(locale.currency_symbols.get(currency, currency)),
        "SINTLSYMBOL": currency,
        "SPOSITIVESIGN": "",
        "SNEGATIVESIGN": "-",
        "ICURRENCY": str(POSITIVE_LAYOUTS.index(positive)),
        "INEGCURR": str(NEGATIVE_LAYOUTS.index(negative)),
        **dict.fromkeys(["IPOSSIGNPOSN", "INEGSIGNPOSN"], str(sign_position)),
        "IPOSSYMPRECEDES": flag(positive[0] == "$"),
        "IPOSSEPBYSPACE": flag(" " in positive),
        "INEGSYMPRECEDES": flag(negative.index("$") < negative.index("n")),
        "INEGSEPBYSPACE": flag(" " in negative),
        "SNAN": symbols["nan"],
        "SPOSINFINITY": "\u221e",
        "SNEGINFINITY": "-\u221e",
        "SPERCENT": "%",
        "SPERMILLE": "\u2030",
        "INEGNUMBER": "1",
        "IDIGITSUBSTITUTION": "1",
        "SENGCURRNAME": Locale("en").currencies[currency],
        "SNATIVECURRNAME": locale.currencies[currency],
    }


def dates(locale: Locale) -> Row:
    short, long = picture(locale.date_formats["short"]), picture(locale.date_formats["full"])
    time, periods = picture(locale.time_formats["medium"]), locale.day_periods["format"]["abbreviated"]
    days, months = locale.days["format"], locale.months["stand-alone"]
    genitives, skeletons = locale.months["format"]["wide"], locale.datetime_skeletons
    row = {
        "SSHORTDATE": short,
        "SPECIFICDATA": long,
        "IDATE": field_order(short),
        "ILDATE": field_order(long),
        "ICENTURY": "1",
        "SDATE": re.findall("[^dMy]+", short)[0],
        "IDAYLZERO": flag("dd" in short),
        "IMONLZERO": flag("MM" in short),
        "STIMEFORMAT": time,
        "SSHORTTIME": picture(locale.time_formats["short"]),
        "STIME": time[time.index("mm") - 1],
        "ITIME": flag("H" in time),
        "ITLZERO": flag("hh" in time.lower()),
        "ITIMEMARKPOSN": flag(time.startswith("tt")),
        "SAM": plain(periods.get("am", "AM")),
        "SPM": plain(periods.get("pm", "PM")),
        "SMONTHDAY": picture(skeletons["MMMMd"]),
        "SYEARMONTH": picture(skeletons["yMMMM"]),
        "ICALENDARTYPE": "1",
        "IOPTIONALCALENDAR": "0",
        "IFIRSTDAYOFWEEK": str(locale.first_week_day),
        "SMONTHNAME13": "",
        "SABBREVMONTHNAME13": "",
        "IFIRSTWEEKOFYEAR": "2" if locale.min_week_days == 4 else "0",
    }
    for run, width in {"SDAYNAME": "wide", "SABBREVDAYNAME": "abbreviated", "SSHORTESTDAYNAME": "short"}.items():
        row |= {f"{run}{day + 1}": days[width][day] for day in range(7)}
    runs = {"SMONTHNAME": months["wide"], "SABBREVMONTHNAME": months["abbreviated"], "GENITIVE": genitives}
    for run, listed in runs.items():
        row |= {f"{run}{month}": listed[month] for month in range(1, 13)}
    return row


def kind_numbers() -> dict[str, int]:
    defined = re.findall(r"#define LOCALE_(\w+)\s+(0x\w+)", HEADER.read_text())
    # The table's own, for what LOCALE_RETURN_GENITIVE_NAMES asks for.
    genitives = {f"GENITIVE{month + 1}": 0xFF00 + month for month in range(12)}
    return {name: int(number, 16) for name, number in defined} | genitives


def main() -> None:
    rows = []
    for identity in map(str.split, IDENTITIES.strip().splitlines()):
        locale = Locale.parse(identity[0], sep="-")
        rows.append(names(locale, identity) | numbers(locale) | dates(locale) | CORRECTIONS.get(identity[0], {}))
    rows.insert(1, rows[0] | INVARIANT)
    kinds = kind_numbers()
    # A locale is found by its name or number, so those lead.
    columns = sorted(rows[0], key=lambda kind: (kind != "SNAME", kinds[kind]))
    lines = [[f"{kinds[kind]:x}" for kind in columns]] + [[row[kind] for kind in columns] for row in rows]
    OUTPUT.write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
