// Access lists and checks against them, accounts by name, and the rest of the registry, shell and COM helpers.
// @targets mingw
// @link -lsecur32 -lnetapi32 -luserenv -lshlwapi -lole32 -ldbghelp -lntdll
#define SECURITY_WIN32
#include "show.h"

#include <aclapi.h>
#include <dbghelp.h>
#include <lm.h>
#include <security.h>
#include <shlobj.h>
#include <shlwapi.h>
#include <userenv.h>
#include <winternl.h>

#define FIND(dll, name) ((INT_PTR(WINAPI *)())(void *)GetProcAddress(LoadLibraryA(dll), #name))

static TCHAR text[MAX_PATH];

static void lists(void) {
    BYTE everyone[SECURITY_MAX_SID_SIZE], room[128], packed[256];
    DWORD size = sizeof everyone, length = MAX_PATH, granted;
    SID_NAME_USE use;
    SHOW(LookupAccountName(NULL, T("Everyone"), everyone, &size, text, &length, &use) * use);
    ACL *list = (ACL *)room, *merged;
    ACL_SIZE_INFORMATION sizes;
    ACCESS_ALLOWED_ACE *entry;
    InitializeAcl(list, sizeof room, ACL_REVISION);
    SHOW(AddAccessDeniedAceEx(list, ACL_REVISION, 0, 2, everyone) + AddAccessAllowedAceEx(list, ACL_REVISION, 0, 7, everyone));
    SHOW(GetAce(list, 1, (void **)&entry) && AddAce(list, ACL_REVISION, MAXDWORD, entry, entry->Header.AceSize) && DeleteAce(list, 1));
    SHOW(IsValidAcl(list) && GetAclInformation(list, &sizes, sizeof sizes, AclSizeInformation));
    printf("%lu %lu %lu\n", sizes.AceCount, sizes.AclBytesInUse, sizes.AclBytesFree);
    EXPLICIT_ACCESS change = {8, GRANT_ACCESS, 0, {.TrusteeForm = TRUSTEE_IS_NAME, .ptstrName = T("CURRENT_USER")}};
    SHOW(SetEntriesInAcl(1, &change, list, &merged));
    SHOW(merged->AceCount);

    SECURITY_DESCRIPTOR descriptor;
    InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION);
    SetSecurityDescriptorOwner(&descriptor, everyone, FALSE), SetSecurityDescriptorGroup(&descriptor, everyone, FALSE);
    SetSecurityDescriptorDacl(&descriptor, TRUE, list, FALSE);
    SHOW(SetSecurityDescriptorControl(&descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED));
    SHOW(MakeSelfRelativeSD(&descriptor, packed, (size = sizeof packed, &size)) * GetSecurityDescriptorLength(packed));
    HANDLE own, token;
    OpenProcessToken(GetCurrentProcess(), TOKEN_ALL_ACCESS, &own);
    SHOW(DuplicateTokenEx(own, TOKEN_ALL_ACCESS, NULL, SecurityImpersonation, TokenImpersonation, &token));
    SHOW(ImpersonateLoggedOnUser(token) && RevertToSelf());
    GENERIC_MAPPING meanings = {1, 2, 4, 7};
    for (DWORD generic = GENERIC_READ; generic >= GENERIC_WRITE; generic /= 2) {
        PRIVILEGE_SET used;
        BOOL allowed;
        DWORD wanted = generic;
        MapGenericMask(&wanted, &meanings);
        SHOW(AccessCheck(packed, token, wanted, &meanings, &used, (size = sizeof used, &size), &granted, &allowed));
        printf("%lu: %d\n", wanted, allowed);
    }
    SID_IDENTIFIER_AUTHORITY world = SECURITY_WORLD_SID_AUTHORITY;
    SHOW(InitializeSid(packed, &world, 1) && (*GetSidSubAuthority(packed, 0) = 0, EqualSid(packed, everyone)));
    SHOW(LookupPrivilegeName(NULL, &(LUID){20}, text, (length = MAX_PATH, &length)));
    SHOW_TEXT(text);
}

static void accounts(void) {
    DWORD length = MAX_PATH;
    WCHAR name[64];
    USER_INFO_0 *user;
    SHOW(GetUserNameEx(NameSamCompatible, text, &length) && _tcschr(text, '\\') && length == _tcslen(text));
    GetUserNameW(name, (length = 64, &length));
    SHOW(!NetUserGetInfo(NULL, name, 0, (BYTE **)&user) && !wcscmp(user->usri0_name, name) && !NetApiBufferFree(user));
    SHOW(GetProfilesDirectory(text, (length = MAX_PATH, &length)) && text[1] == ':');
    WCHAR *block;
    SHOW(CreateEnvironmentBlock((void **)&block, NULL, TRUE) && wcschr(block, '=') && DestroyEnvironmentBlock(block));
}

static void registry(void) {
    HKEY user, native, key;
    UNICODE_STRING name;
    OBJECT_ATTRIBUTES attributes;
    ULONG answer[8], length;
    SHOW(RegOpenCurrentUser(KEY_ALL_ACCESS, &user) + RegSetValue(user, T("Software\\premain access"), REG_SZ, T("ab"), 0));
    SHOW(FIND("ntdll", RtlOpenCurrentUser)(KEY_READ, &native));
    RtlInitUnicodeString(&name, L"Software\\premain access");
    InitializeObjectAttributes(&attributes, &name, OBJ_CASE_INSENSITIVE, native, NULL);
    SHOW(FIND("ntdll", NtOpenKeyEx)(&key, KEY_READ, &attributes, 0));
    RtlInitUnicodeString(&name, L"");
    SHOW_HEX(FIND("ntdll", NtQueryValueKey)(key, &name, 2, answer, 14, &length));
    SHOW(FIND("ntdll", NtQueryValueKey)(key, &name, 2, answer, sizeof answer, &length) + length);
    printf("%lu %lu %ls\n", answer[1], answer[2], (WCHAR *)&answer[3]);
    SHOW(RegDeleteKeyValue(user, T("Software\\premain access"), NULL) + RegDeleteKey(user, T("Software\\premain access")));
    RtlInitUnicodeString(&name, L"\\Registry\\Machine\\Software\\No such key");
    attributes.RootDirectory = NULL;
    SHOW_HEX(FIND("ntdll", NtOpenKey)(&key, KEY_READ, &attributes));
}

static void paths(void) {
    printf("%d %d %d %d\n", PathIsRoot(T("C:\\")), PathIsRoot(T("C:")), PathIsRoot(T("\\\\a\\b")), PathIsRoot(T("\\\\a\\b\\c")));
    printf("%d %d\n", PathIsPrefix(T("c:\\a"), T("C:\\A\\b")), PathIsPrefix(T("C:\\a"), T("C:\\ab")));
    printf("%d %d %d\n", PathMatchSpec(T("a.TXT"), T("*.c; *.t?t")), PathMatchSpec(T("a.h"), T("*.c")), PathGetDriveNumber(T("d:x")));
    SHOW_TEXT(PathSkipRoot(T("C:\\a\\b")));
    _tcscpy(text, T("C:\\a b\\c"));
    SHOW(PathAddExtension(text, T(".x")) + 2 * PathAddExtension(text, T(".y")) + 4 * PathRenameExtension(text, T(".z")));
    PathQuoteSpaces(text);
    SHOW_TEXT(text);
    SHOW(PathStripToRoot(text + 1));
    SHOW_TEXT(text);
    GetFullPathName(T("one\\two"), MAX_PATH, text, NULL);
    SHOW(SHCreateDirectoryEx(NULL, text, NULL));
    SHOW(SHCreateDirectoryEx(NULL, text, NULL));
    SHOW(PathIsDirectoryEmpty(text) + 2 * PathIsDirectoryEmpty(T("one")));
    DWORD length = MAX_PATH;
    TCHAR url[MAX_PATH];
    SHOW(UrlCreateFromPath(T("C:\\a b\\c#d"), url, &length, 0) + length);
    SHOW_TEXT(url);
    SHOW(PathCreateFromUrl(url, text, (length = MAX_PATH, &length), 0) + PathIsURL(url) + 2 * PathIsURL(text) + 4 * UrlIs(url, URLIS_FILEURL));
    SHOW_TEXT(text);
    SHOW_HEX(PathCreateFromUrl(T("file://server/share/x"), text, (length = MAX_PATH, &length), 0));
    SHOW_TEXT(text);
    WCHAR *made, *extension;
    SHOW(FIND("kernelbase", PathAllocCanonicalize)(L"C:\\a\\..\\b", 0, &made) + wcscmp(made, L"C:\\b"));
    SHOW(FIND("kernelbase", PathAllocCombine)(L"C:\\a", L"b.c", 0, &made));
    SHOW(FIND("kernelbase", PathCchFindExtension)(made, (SIZE_T)9, &extension) + wcscmp(extension, L".c"));
    SHOW(FIND("kernelbase", PathCchRemoveExtension)(made, (SIZE_T)9) + wcslen(made));
    SHOW(FIND("kernelbase", PathCchStripToRoot)(made, (SIZE_T)9) + FIND("kernelbase", PathCchIsRoot)(made));
}

static void com_and_symbols(void) {
    APTTYPE kind;
    APTTYPEQUALIFIER qualifier;
    SHOW_HEX(CoGetApartmentType(&kind, &qualifier));
    SHOW(OleInitialize(NULL));
    SHOW(CoInitializeSecurity(NULL, -1, NULL, NULL, RPC_C_AUTHN_LEVEL_DEFAULT, RPC_C_IMP_LEVEL_IMPERSONATE, NULL, 0, NULL));
    SHOW_HEX(FIND("combase", RoInitialize)(1));
    OleUninitialize();
    SHOW(FIND("combase", RoInitialize)(1) + CoGetApartmentType(&kind, &qualifier));
    SHOW(kind);
    FIND("combase", RoUninitialize)();
    char name[64];
    SHOW(UnDecorateSymbolName("?run@Task@@QEAAXH@Z", name, sizeof name, UNDNAME_NAME_ONLY));
    puts(name);
    SHOW(ImagehlpApiVersion()->MajorVersion);
    SymSetOptions(SYMOPT_UNDNAME);
    SHOW(SymGetOptions());
}

static void image_headers(void) {
    BYTE *base = (BYTE *)GetModuleHandle(NULL);
    IMAGE_NT_HEADERS *headers = ImageNtHeader(base);
    IMAGE_SECTION_HEADER *first = IMAGE_FIRST_SECTION(headers);
    ULONG size, rva = first->VirtualAddress + 5;
    BYTE *imports = base + headers->OptionalHeader.DataDirectory[1].VirtualAddress, *in_file = base + first->PointerToRawData + 5;
    SHOW(ImageDirectoryEntryToData(base, TRUE, 1, &size) == imports && size == headers->OptionalHeader.DataDirectory[1].Size);
    SHOW((BYTE *)FIND("ntdll", RtlImageDirectoryEntryToData)(base, FALSE, 1, &size) == ImageRvaToVa(headers, base, imports - base, NULL));
    SHOW(ImageRvaToSection(headers, base, rva) == first && !FIND("ntdll", RtlImageRvaToSection)(headers, base, 0x7000000));
    SHOW((BYTE *)FIND("ntdll", RtlImageRvaToVa)(headers, base, rva, NULL) == in_file);
}

static void starting_programs(void) {
    DWORD code;
    SHELLEXECUTEINFO request = {sizeof request, SEE_MASK_NOCLOSEPROCESS | SEE_MASK_FLAG_NO_UI, .lpFile = text, .lpParameters = T("a b")};
    GetModuleFileName(NULL, text, MAX_PATH);
    SHOW(ShellExecuteEx(&request) && !WaitForSingleObject(request.hProcess, INFINITE) && GetExitCodeProcess(request.hProcess, &code));
    SHOW(code);
    SHOW((INT_PTR)ShellExecute(NULL, NULL, T("absent.exe"), NULL, NULL, SW_HIDE));
    SecPkgInfo *package;
    SHOW_HEX(InitSecurityInterface()->QuerySecurityPackageInfo(T("made up"), &package));
    SHOW(FreeContextBuffer(NULL));
}

int main(int count, char **arguments) {
    if (count > 1) return count;
    lists(), accounts(), registry(), paths(), com_and_symbols(), image_headers(), starting_programs();
    return 0;
}
