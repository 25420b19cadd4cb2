// The environment, clocks and calendar, and what the system says about itself.
// @targets mingw
// @env GIVEN=parental
#include "show.h"

static char a[200];
static WCHAR w[200];

static void environment(void) {
    TEXT_OF(GetEnvironmentVariableA("given", a, 200), a); SHOW(GetEnvironmentVariableA("GIVEN", a, 3));
    ERR(GetEnvironmentVariableW(L"ABSENT", w, 200)); ERR(SetEnvironmentVariableA("A=B", "x"));
    SetEnvironmentVariableW(L"Mine", L"caf\xe9"); TEXT_OF(GetEnvironmentVariableA("MINE", a, 200), a);
    TEXT_OF(ExpandEnvironmentStringsW(L"<%mine%> %absent% 50%", w, 200), w);
    TEXT_OF(ExpandEnvironmentStringsA("%GIVEN%", a, 200), a);
    SetEnvironmentVariableA("mine", NULL); ERR(GetEnvironmentVariableA("MINE", a, 200));
    SHOW((BOOL)K32(SetEnvironmentStringsW)(L"A=1\0B=2\0"));
    char *narrow = (char *)K32(GetEnvironmentStringsA)(), *plain = (char *)K32(GetEnvironmentStrings)();
    WCHAR *wide = GetEnvironmentStringsW();
    IS(!memcmp(narrow, "A=1\0B=2\0", 9) && !memcmp(narrow, plain, 9) && !memcmp(wide, L"A=1\0B=2\0", 18));
    SHOW(FreeEnvironmentStringsA(narrow) && FreeEnvironmentStringsW(wide));
    IS(strstr(GetCommandLineA(), "system") && wcslen(GetCommandLineW()) == strlen(GetCommandLineA()));
    STARTUPINFOA startup;
    STARTUPINFOW wide_startup;
    GetStartupInfoA(&startup), GetStartupInfoW(&wide_startup), IS(startup.cb == sizeof startup && wide_startup.cb == startup.cb);
}

static void show_time(const SYSTEMTIME *t) {
    printf("%d-%d-%d (%d) %d:%d:%d.%d\n", t->wYear, t->wMonth, t->wDay, t->wDayOfWeek, t->wHour, t->wMinute, t->wSecond, t->wMilliseconds);
}

static void calendar(void) {
    SYSTEMTIME time = {2024, 2, 0, 29, 23, 59, 58, 999}, other;
    FILETIME ticks, local, back, last = {-1, 0x7fffffff};
    WORD date, clock;
    SystemTimeToFileTime(&time, &ticks), HEX(ticks.dwHighDateTime), HEX(ticks.dwLowDateTime);
    FileTimeToSystemTime(&last, &other), show_time(&other), SHOW(CompareFileTime(&ticks, &last));
    FileTimeToDosDateTime(&ticks, &date, &clock), HEX(date), DosDateTimeToFileTime(date, 0x1234, &back);
    FileTimeToSystemTime(&back, &other), show_time(&other);
    FileTimeToLocalFileTime(&ticks, &local), LocalFileTimeToFileTime(&local, &back), SHOW(CompareFileTime(&ticks, &back));
    time.wDay = 30; ERR(SystemTimeToFileTime(&time, &ticks));
    TIME_ZONE_INFORMATION zone = {300, L"", {0, 11, 0, 1, 2}, 0, L"", {0, 3, 0, 2, 2}, -60};
    SYSTEMTIME moments[] = {{2024, 3, 0, 10, 6, 59}, {2024, 3, 0, 10, 7, 0}, {2024, 11, 0, 3, 5, 59}, {2024, 11, 0, 3, 7, 0}};
    for (int index = 0; index < 4; index++) {
        SystemTimeToTzSpecificLocalTime(&zone, moments + index, &time), show_time(&time);
        TzSpecificLocalTimeToSystemTime(&zone, &time, &other), show_time(&other);
    }
    DYNAMIC_TIME_ZONE_INFORMATION dynamic;
    TIME_ZONE_INFORMATION of_year;
    IS(GetTimeZoneInformation(&zone) == GetDynamicTimeZoneInformation(&dynamic) && zone.Bias == dynamic.Bias);
    GetSystemTime(&time), GetLocalTime(&other);
    IS(GetTimeZoneInformationForYear(time.wYear, NULL, &of_year) && of_year.Bias == zone.Bias && other.wYear >= 2020);
}

static void clocks(void) {
    volatile LONGLONG *shared = (LONGLONG *)0x7ffe0008;
    LONGLONG start, end, frequency, native, wall, precise, idle, kernel, user, first_shared = *shared;
    ULONGLONG milliseconds = GetTickCount64(), ticks;
    DWORD numbers[3];
    QueryPerformanceFrequency((void *)&frequency), QueryPerformanceCounter((void *)&start), Sleep(50), QueryPerformanceCounter((void *)&end);
    SHOW(frequency), IS(end - start >= 490000), IS(GetTickCount() - (DWORD)milliseconds >= 20);
    while (*shared == first_shared) Sleep(1);
    IS(*shared > first_shared);
    NT(NtQueryPerformanceCounter)(&native, &frequency), IS(native >= end);
    NT(RtlQueryPerformanceCounter)(&end), NT(RtlQueryPerformanceFrequency)(&frequency), IS(end >= native), SHOW(frequency);
    GetSystemTimeAsFileTime((void *)&wall), NT(NtQuerySystemTime)(&native), GetSystemTimePreciseAsFileTime((void *)&precise);
    IS(wall <= native && native <= precise && precise <= ((LONGLONG(WINAPI *)(void))NT(RtlGetSystemTimePrecise))());
    IS(QueryUnbiasedInterruptTime(&ticks) && ticks);
    IS(GetSystemTimes((void *)&idle, (void *)&kernel, (void *)&user) && kernel >= idle);
    GetSystemTimeAdjustment(numbers, numbers + 1, (BOOL *)numbers + 2), SHOW(numbers[1]), SHOW(numbers[2]);
    NT(NtQueryTimerResolution)(numbers, numbers + 1, numbers + 2), IS(numbers[0] >= numbers[2] && numbers[2] >= numbers[1]);
    HEX(NT(NtSetTimerResolution)(10000, TRUE, numbers));
}

static void version(void) {
    OSVERSIONINFOEXW wide = {sizeof wide};
    OSVERSIONINFOEXA narrow = {sizeof narrow};
    DWORD major, minor, build;
    NT(RtlGetVersion)(&wide), SHOW(wide.dwMajorVersion), SHOW(wide.wProductType);
    NT(RtlGetNtVersionNumbers)(&major, &minor, &build), IS(major == 10 && (build & 0xffff) == wide.dwBuildNumber);
    IS(GetVersionExA((void *)&narrow) && GetVersionExW((void *)&wide) && wide.dwMajorVersion == (BYTE)GetVersion());
    narrow.dwOSVersionInfoSize = 5; ERR(GetVersionExA((void *)&narrow));
    ULONGLONG mask = VerSetConditionMask(VerSetConditionMask(0, VER_MAJORVERSION, VER_GREATER_EQUAL), VER_MINORVERSION, VER_GREATER_EQUAL);
    narrow.dwOSVersionInfoSize = sizeof narrow, narrow.dwMajorVersion = 5, narrow.dwMinorVersion = 9, wide.dwMajorVersion = 11;
    HEX(mask), SHOW(VerifyVersionInfoA(&narrow, 3, mask)); ERR(VerifyVersionInfoW(&wide, 3, mask));
    HEX(NT(RtlVerifyVersionInfo)(&wide, 3, mask)), SHOW(GetProductInfo(10, 0, 0, 0, &major));
}

static void computer(void) {
    SYSTEM_INFO info, native;
    SYSTEM_BASIC_INFORMATION basic;
    MEMORYSTATUSEX memory = {sizeof memory};
    MEMORYSTATUS brief;
    ULONGLONG amount;
    DWORD size = 0, count = 0;
    GetSystemInfo(&info), GetNativeSystemInfo(&native), SHOW(native.wProcessorArchitecture), HEX(info.dwPageSize), HEX(info.dwAllocationGranularity);
    NT(NtQuerySystemInformation)(0, &basic, sizeof basic, NULL), IS(basic.NumberOfProcessors == info.dwNumberOfProcessors);
    IS(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) == info.dwNumberOfProcessors && GetMaximumProcessorCount(0) >= 1);
    SHOW(GetActiveProcessorGroupCount()), SHOW(GetMaximumProcessorGroupCount());
    PROCESSOR_NUMBER processor;
    GROUP_AFFINITY affinity;
    GetCurrentProcessorNumberEx(&processor), SHOW(processor.Group), IS(GetCurrentProcessorNumber() < 64);
    IS(GetThreadGroupAffinity(GetCurrentThread(), &affinity) && affinity.Mask), GetNumaHighestNodeNumber(&size), SHOW(size);
    SHOW(SetThreadGroupAffinity(GetCurrentThread(), &affinity, NULL)), SHOW(SetProcessWorkingSetSize(SELF, -1, -1));
    static SYSTEM_LOGICAL_PROCESSOR_INFORMATION records[1000];
    size = 0; ERR(GetLogicalProcessorInformation(NULL, &size));
    GetLogicalProcessorInformation(records, &size);
    for (DWORD index = 0; index < size / sizeof *records; index++)
        if (records[index].Relationship == RelationProcessorCore) count += __builtin_popcountll(records[index].ProcessorMask);
    IS(count == info.dwNumberOfProcessors);
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX *group = (void *)records;
    size = sizeof records, GetLogicalProcessorInformationEx(RelationGroup, group, &size);
    IS(group->Size == size && group->Group.GroupInfo[0].ActiveProcessorCount == count && group->Group.GroupInfo[0].ActiveProcessorMask & 1);
    SHOW(IsProcessorFeaturePresent(PF_XMMI64_INSTRUCTIONS_AVAILABLE)), SHOW(IsProcessorFeaturePresent(1000));
    GlobalMemoryStatus(&brief), IS(GlobalMemoryStatusEx(&memory) && memory.ullAvailPhys <= memory.ullTotalPhys && brief.dwTotalPhys);
    IS(GetPhysicallyInstalledSystemMemory(&amount) && amount), IS(GetLargePageMinimum() % 4096 == 0);
    size = 0; ERR(GetComputerNameA(a, &size));
    IS(GetComputerNameW(w, &size) && size == wcslen(w));
    size = 0; ERR(GetComputerNameExW(ComputerNameDnsHostname, w, &size));
    IS(GetComputerNameExA(ComputerNameDnsHostname, a, &size) && size == strlen(a));
}

static void miscellany(void) {
    DWORD value;
    BOOL present;
    SetErrorMode(3), SHOW(SetErrorMode(1)), SHOW(GetErrorMode()), SetThreadErrorMode(2, &value), SHOW(GetThreadErrorMode());
    IS(EncodePointer(a) != a && DecodePointer(EncodePointer(a)) == a && DecodeSystemPointer(EncodeSystemPointer(a)) == a);
    SHOW(IsDebuggerPresent()), CheckRemoteDebuggerPresent(SELF, &present), SHOW(present);
    OutputDebugStringA("unseen"), OutputDebugStringW(L"unseen"), FlushProcessWriteBuffers();
    SHOW(MulDiv(7, 3, 2)), SHOW(MulDiv(-7, 3, 2)), SHOW(MulDiv(1, 1, 0)), SHOW(MulDiv(1 << 30, 4, 1));
    IS(SetThreadExecutionState(ES_CONTINUOUS)), SHOW(Beep(440, 0));
    SHOW(K32(GetCurrentPackageId)(&value, NULL)), SHOW(K32(GetCurrentPackageFullName)(&value, NULL));
    BASE(AppPolicyGetProcessTerminationMethod)(NULL, &value), SHOW(value);
    BASE(AppPolicyGetShowDeveloperDiagnostic)(NULL, &value), SHOW(value);
    BASE(AppPolicyGetThreadInitializationType)(NULL, &value), SHOW(value);
    BASE(AppPolicyGetWindowingModel)(NULL, &value), SHOW(value);
}

static void atoms(void) {
    ATOM atom = AddAtomA("Name");
    IS(atom >= 0xc000 && AddAtomW(L"NAME") == atom && FindAtomA("name") == atom), SHOW(AddAtomA("#12"));
    TEXT_OF(GetAtomNameA(atom, a, 200), a), TEXT_OF(GetAtomNameW(12, w, 200), w);
    SHOW(DeleteAtom(atom)), IS(FindAtomW(L"name")), SHOW(DeleteAtom(atom)), ERR(FindAtomW(L"name"));
}

int main(void) {
    calendar(), clocks(), version(), computer(), miscellany(), atoms(), environment();
}
