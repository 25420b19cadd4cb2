// Random bytes, GUIDs, COM's start-up and strings, timers, event tracing and known folders.
// @targets mingw
// @link -lbcrypt -lole32 -loleaut32 -lrpcrt4 -lwinmm -luserenv -luuid
#include "show.h"

#include <bcrypt.h>
#include <evntprov.h>
#include <ntsecapi.h>
#include <shlobj.h>
#include <userenv.h>
#include <wincrypt.h>

static BYTE bytes[32];

// Whether the buffer has changed since the last call.
static int fresh(void) {
    static BYTE previous[sizeof bytes];
    int changed = memcmp(previous, bytes, sizeof bytes) != 0;
    memcpy(previous, bytes, sizeof bytes);
    return changed;
}

static void random_bytes(void) {
    HCRYPTPROV context;
    BCRYPT_ALG_HANDLE algorithm;
    SHOW(RtlGenRandom(bytes, sizeof bytes) && fresh());
    SHOW(!BCryptGenRandom(NULL, bytes, sizeof bytes, BCRYPT_USE_SYSTEM_PREFERRED_RNG) && fresh());
    SHOW_HEX(BCryptGenRandom(NULL, bytes, sizeof bytes, 0));
    SHOW(BCryptOpenAlgorithmProvider(&algorithm, BCRYPT_RNG_ALGORITHM, NULL, 0));
    SHOW(!BCryptGenRandom(algorithm, bytes, sizeof bytes, 0) && fresh());
    SHOW(BCryptCloseAlgorithmProvider(algorithm, 0));
    SHOW(CryptAcquireContext(&context, NULL, NULL, PROV_RSA_FULL, CRYPT_VERIFYCONTEXT));
    SHOW(CryptGenRandom(context, sizeof bytes, bytes) && fresh() && CryptReleaseContext(context, 0));
}

static void guids(void) {
    GUID guid, other;
    WCHAR text[40], *allocated;
    TBYTE *plain;
    SHOW(!CoCreateGuid(&guid) && !UuidCreate(&other) && !IsEqualGUID(&guid, &other) && guid.Data3 >> 12 == 4);
    UuidCreateSequential(&guid);
    SHOW(guid.Data3 >> 12);
    SHOW(CLSIDFromString(L"{01234567-89ab-CDEF-0123-456789abcdef}", &guid));
    printf("%lx %x %x\n", guid.Data1, guid.Data3, guid.Data4[7]);
    SHOW_HEX(CLSIDFromString(L"{0123}", &other));
    SHOW(StringFromGUID2(&guid, text, 38));
    SHOW(StringFromGUID2(&guid, text, 39));
    SHOW(!IIDFromString(text, &other) && IsEqualGUID(&guid, &other));
    SHOW(!StringFromCLSID(&guid, &allocated) && !wcscmp(allocated, text) && !StringFromIID(&guid, &allocated));
    printf("%ls\n", allocated);
    SHOW(UuidToString(&guid, (void *)&plain));
    SHOW_TEXT(plain);
    SHOW(!UuidFromString((void *)plain, &other) && IsEqualGUID(&guid, &other) && !RpcStringFree((void *)&plain));
    SHOW(UuidFromString((void *)T("no"), &other));
}

static void com(void) {
    SHOW(CoInitializeEx(NULL, COINIT_MULTITHREADED));
    SHOW(CoInitializeEx(NULL, COINIT_MULTITHREADED));
    SHOW_HEX(CoInitialize(NULL));
    CoUninitialize();
    CoUninitialize();
    SHOW(CoInitialize(NULL));
    char *block = strcpy(CoTaskMemAlloc(5), "kept");
    puts(block = CoTaskMemRealloc(block, 5000));
    CoTaskMemFree(block);

    BSTR whole = SysAllocString(L"text"), part = SysAllocStringLen(L"text", 2), odd = SysAllocStringByteLen("abc", 3);
    printf("%ls %ls %u %u %u\n", whole, part, SysStringLen(whole), SysStringByteLen(odd), SysStringLen(NULL));
    SysFreeString(part);
    VARIANT original, copy;
    VariantInit(&copy);
    V_VT(&original) = VT_BSTR;
    V_BSTR(&original) = whole;
    SHOW(!VariantCopy(&copy, &original) && V_BSTR(&copy) != whole && !wcscmp(V_BSTR(&copy), whole));
    SHOW(!VariantClear(&original) && V_VT(&original) == VT_EMPTY);
    IErrorInfo *information;
    SHOW(GetErrorInfo(0, &information));
}

static void timers_and_tracing(void) {
    TIMECAPS range;
    SHOW(timeBeginPeriod(1) + timeEndPeriod(1));
    SHOW(timeBeginPeriod(0));
    SHOW(!timeGetDevCaps(&range, sizeof range) && range.wPeriodMin == 1);
    DWORD before = timeGetTime();
    Sleep(20);
    SHOW(timeGetTime() - before >= 19);

    REGHANDLE provider;
    EVENT_DESCRIPTOR event = {0};
    SHOW(EventRegister(&IID_IUnknown, NULL, NULL, &provider));
    ULONG (WINAPI *set_information)(REGHANDLE, int, void *, ULONG) = (void *)GetProcAddress(GetModuleHandleA("advapi32"), "EventSetInformation");
    SHOW(set_information(provider, 2, bytes, 2));
    SHOW(EventEnabled(provider, &event) + EventProviderEnabled(provider, 0, 0));
    SHOW(EventWrite(provider, &event, 0, NULL) + EventWriteTransfer(provider, &event, NULL, NULL, 0, NULL));
    SHOW(EventUnregister(provider));
    SHOW(DeregisterEventSource(RegisterEventSource(NULL, T("test"))));
}

static void folders(void) {
    TCHAR path[MAX_PATH], variable[MAX_PATH];
    WCHAR *known;
    HANDLE token;
    DWORD size = 0;
    GetEnvironmentVariable(T("APPDATA"), variable, MAX_PATH);
    SHOW(!SHGetFolderPath(NULL, CSIDL_APPDATA, NULL, 0, path) && !_tcsicmp(path, variable));
    SHOW(!SHGetKnownFolderPath(&FOLDERID_Windows, 0, NULL, &known) && !_wcsicmp(known, L"C:\\Windows"));
    SHOW_HEX(SHGetKnownFolderPath(&IID_IUnknown, 0, NULL, &known));
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
    SHOW_ERROR(GetUserProfileDirectory(token, path, &size));
    GetEnvironmentVariable(T("USERPROFILE"), variable, MAX_PATH);
    SHOW(GetUserProfileDirectory(token, path, &size) && !_tcsicmp(path, variable));
}

int main(void) {
    random_bytes();
    guids();
    com();
    timers_and_tracing();
    folders();
    return 0;
}
