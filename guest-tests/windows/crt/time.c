// Calendar time in a zone with daylight saving, and its formats.
// @targets mingw
// @env TZ=PST8PDT
#include "probe.h"
#include <sys/timeb.h>
#include <time.h>

static char *fields(const struct tm *time) {
    static char text[80];
    if (!time) return NULL;
    sprintf(text, "%d-%d-%d %d:%d:%d weekday %d day %d dst %d", time->tm_year, time->tm_mon, time->tm_mday, time->tm_hour,
            time->tm_min, time->tm_sec, time->tm_wday, time->tm_yday, time->tm_isdst);
    return text;
}

static void calendar(void) {
    long long winter = 1700000000, summer = 1720000000, distant = 1LL << 50;
    struct tm time;
    char text[64];
    wchar_t wide[64];
    I(_tzset)();
    if (ucrt) {
        long seconds = 0, bias = 0;
        int daylight = 0;
        size_t size = 0;
        SHOW("zone", *CALL(long *, "__timezone")(), !!*CALL(int *, "__daylight")(), *CALL(long *, "__dstbias")(), CALL(char **, "__tzname")()[1][1]);
        SHOW("getters", I(_get_timezone)(&seconds), seconds, I(_get_daylight)(&daylight), !!daylight, I(_get_dstbias)(&bias), bias);
        SHOW("name", I(_get_tzname)(&size, text, sizeof text, 0), text[1]);
    } else {
        SHOW("zone", *(long *)find("_timezone"), !!*(int *)find("_daylight"), *(long *)find("_dstbias"), ((char **)find("_tzname"))[1][1]);
        SHOW("native width", fields(P(gmtime)(&winter)), fields(P(localtime)(&winter)), S(ctime)(&winter), W(_wctime)(&winter),
             I(mktime)(P(localtime)(&winter)), I(_mkgmtime)(P(gmtime)(&winter)));
        if (sizeof(void *) == 4)
            SHOW("accessors", P(__p__timezone)() == find("_timezone"), P(__p__daylight)() == find("_daylight"), P(__p__dstbias)() == find("_dstbias"),
                 P(__p__tzname)() == find("_tzname"));
        SHOW("difftime", D(difftime)(N(5), N(7)));
    }
    EACH(name, "_gmtime32 _gmtime64 _localtime32 _localtime64") SHOW(name, fields(CALL(void *, name)(&winter)));
    EACH(name, "_gmtime32_s _gmtime64_s _localtime32_s _localtime64_s") SHOW(name, CALL(int, name)(&time, &winter), fields(&time));
    SHOW("summer", fields(P(_gmtime64)(&summer)));
    SHOW("too far", P(_gmtime64)(&distant));
    EACH(name, "_ctime32 _ctime64") SHOW(name, CALL(char *, name)(&winter));
    EACH(name, "_wctime32 _wctime64") SHOW(name, CALL(wchar_t *, name)(&winter));
    EACH(name, "_ctime32_s _ctime64_s") SHOW(name, CALL(int, name)(text, N(64), &winter), text);
    EACH(name, "_wctime32_s _wctime64_s") SHOW(name, CALL(int, name)(wide, N(64), &winter), wide);
    EACH(name, "_mktime32 _mktime64 _mkgmtime32 _mkgmtime64") {
        time = (struct tm){.tm_year = 99, .tm_mon = 13, .tm_mday = 0, .tm_hour = 25, .tm_min = -1, .tm_isdst = -1};
        SHOW(name, CALL(int, name)(&time), fields(&time));
    }
    SHOW("asctime", S(asctime)(&time), W(_wasctime)(&time), I(asctime_s)(text, N(26), &time), text, I(_wasctime_s)(wide, N(26), &time), wide);
    SHOW("before 1970", Q(_mktime64)(&(struct tm){.tm_year = 60, .tm_mday = 1}));
    SHOW("differences", D(_difftime32)(9, 2), D(_difftime64)(distant, 0LL));
}

static void formats(void) {
    struct tm time = {5, 4, 15, 3, 0, 121, 0, 2, 0};
    char text[200];
    wchar_t wide[64];
    EACH(format, "%a,%A,%b,%B %c %#c %d,%#d,%H,%I,%j,%m,%M,%p,%S %U,%w,%W,%y,%Y,%% %x,%#x,%X")
        SHOW(format, I(strftime)(text, sizeof text, format, &time), text);
    if (ucrt) EACH(format, "%C,%D,%e,%F,%g,%G,%h,%n %r,%R,%t,%T,%u,%V,%z %Q") SHOW(format, I(strftime)(text, sizeof text, format, &time), text);
    SHOW("too small", I(strftime)(text, N(4), "%Y", &time), text);
    SHOW("wide", I(wcsftime)(wide, N(64), L"in %Y", &time), wide);
    void *names = P(_Gettnames)();
    SHOW("for C++", I(_Strftime)(text, sizeof text, "%B", &time, names), text);
    if (ucrt) SHOW("wide for C++", I(_Wcsftime)(wide, N(64), L"%B", &time, P(_W_Gettnames)()), wide);
}

static void clocks(void) {
    FILETIME system;
    GetSystemTimeAsFileTime(&system);
    long long now = (((long long)system.dwHighDateTime << 32) + system.dwLowDateTime) / 10000000 - 11644473600, stored[4] = {0};
#define RECENT(seconds) ((unsigned)((seconds) - now + 2) < 60)
    EACH(name, "_time32 _time64") SHOW(name, RECENT(CALL(int, name)(stored)), RECENT(stored[0]));
    EACH(name, "_ftime32 _ftime64 _ftime32_s _ftime64_s") SHOW(name, (stored[0] = 0, CALL(int, name)(stored), RECENT(stored[0])));
    if (ucrt) EACH(name, "_timespec32_get _timespec64_get") SHOW(name, CALL(int, name)(stored, 1), RECENT(stored[0]), CALL(int, name)(stored, 2));
    else SHOW("time", RECENT(I(time)(NULL)), (stored[0] = 0, I(_ftime)(stored), RECENT(stored[0])));
    int start = I(clock)();
    I(_sleep)(30);
    SHOW("clock", start >= 0 && start < 60000, I(clock)() - start >= 20);
    char text[16];
    wchar_t wide[16];
    SHOW("today checked", I(_strdate_s)(text, N(9)), I(_strtime_s)(text, N(9)), I(_wstrdate_s)(wide, N(9)), I(_wstrtime_s)(wide, N(9)));
    SHOW("today", (int)strlen(S(_strdate)(text)), text[2], (int)strlen(S(_strtime)(text)), text[2], W(_wstrdate)(wide)[5], W(_wstrtime)(wide)[5]);
}

static void probe(void) {
    calendar();
    formats();
    clocks();
}
