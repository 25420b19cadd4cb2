// SIDs, the process's token, and building and parsing security descriptors.
// @targets mingw
#include "show.h"

#include <aclapi.h>
#include <sddl.h>

static void show_sid(const char *title, PSID sid) {
    TCHAR *text;
    ConvertSidToStringSid(sid, &text);
    printf("%s " TEXT_FORMAT "\n", title, text);
    LocalFree(text);
}

static void show_descriptor(PSECURITY_DESCRIPTOR descriptor) {
    BOOL present, defaulted;
    PSID sid;
    ACL *list;
    ACCESS_ALLOWED_ACE *entry;
    SECURITY_DESCRIPTOR_CONTROL control;
    DWORD revision;
    GetSecurityDescriptorControl(descriptor, &control, &revision);
    printf("valid %d, control %x\n", IsValidSecurityDescriptor(descriptor), control);
    if (GetSecurityDescriptorOwner(descriptor, &sid, &defaulted) && sid) show_sid("owner", sid);
    if (GetSecurityDescriptorGroup(descriptor, &sid, &defaulted) && sid) show_sid("group", sid);
    GetSecurityDescriptorDacl(descriptor, &present, &list, &defaulted);
    for (DWORD i = 0; present && GetAce(list, i, (void **)&entry); i++) {
        printf("type %d, flags %x, mask %lx", entry->Header.AceType, entry->Header.AceFlags, entry->Mask);
        show_sid(" for", &entry->SidStart);
    }
}

int main(void) {
    SID_IDENTIFIER_AUTHORITY authority = {SECURITY_NT_AUTHORITY};
    PSID users, parsed;
    static void *buffer[256], *copy[16];
    DWORD size = 1, other_size;
    SHOW(AllocateAndInitializeSid(&authority, 2, 32, 545, 0, 0, 0, 0, 0, 0, &users));
    SHOW(ConvertStringSidToSid(T("S-1-5-32-545"), &parsed));
    SHOW(IsValidSid(users) && EqualSid(users, parsed) && IsWellKnownSid(users, WinBuiltinUsersSid));
    SHOW_ERROR(ConvertStringSidToSid(T("nonsense"), &parsed));
    printf("%lu bytes of %lu, authority %d, %d parts, the last %lu\n", GetLengthSid(users), GetSidLengthRequired(2),
           GetSidIdentifierAuthority(users)->Value[5], *GetSidSubAuthorityCount(users), *GetSidSubAuthority(users, 1));
    SHOW(CopySid(sizeof copy, copy, users) && EqualSid(copy, users));
    SHOW_ERROR(CreateWellKnownSid(WinWorldSid, NULL, copy, &size));
    SHOW(CreateWellKnownSid(WinWorldSid, NULL, copy, &size));
    show_sid("everyone", copy);

    TCHAR name[64], domain[64], user[64];
    SID_NAME_USE use;
    SHOW(LookupAccountSid(NULL, users, name, (size = 64, &size), domain, (other_size = 64, &other_size), &use));
    printf(TEXT_FORMAT "\\" TEXT_FORMAT ", use %d\n", domain, name, use);

    HANDLE token, duplicate;
    BOOL member;
    LUID privilege;
    SHOW(OpenProcessToken(GetCurrentProcess(), TOKEN_ALL_ACCESS, &token));
    SHOW_ERROR(GetTokenInformation(token, TokenUser, NULL, 0, &size));
    SHOW(GetTokenInformation(token, TokenUser, buffer, size, &size));
    LookupAccountSid(NULL, buffer[0], name, (size = 64, &size), domain, (other_size = 64, &other_size), &use);
    SHOW(GetUserName(user, (size = 64, &size)) && !_tcscmp(user, name) && size == _tcslen(user) + 1);
    SHOW(CheckTokenMembership(NULL, users, &member) && member);
    SHOW(DuplicateToken(token, SecurityImpersonation, &duplicate));
    SHOW(GetTokenInformation(duplicate, TokenType, &other_size, 4, &size) * other_size);
    SHOW_ERROR(OpenThreadToken(GetCurrentThread(), TOKEN_QUERY, TRUE, &duplicate));
    SHOW(ImpersonateSelf(SecurityImpersonation) && OpenThreadToken(GetCurrentThread(), TOKEN_QUERY, TRUE, &duplicate) && RevertToSelf());
    SHOW(LookupPrivilegeValue(NULL, T("SeDebugPrivilege"), &privilege) * privilege.LowPart);
    SHOW_ERROR(LookupPrivilegeValue(NULL, T("SeNothing"), &privilege));
    TOKEN_PRIVILEGES create_token = {1, {{{2, 0}, SE_PRIVILEGE_ENABLED}}};
    SHOW_ERROR(AdjustTokenPrivileges(token, FALSE, &create_token, 0, NULL, NULL));

    SECURITY_DESCRIPTOR built;
    ACL *list = (ACL *)buffer;
    SHOW(InitializeAcl(list, 56, ACL_REVISION) && AddAccessDeniedAce(list, ACL_REVISION, 2, users) && AddAccessAllowedAce(list, ACL_REVISION, 1, copy));
    SHOW_ERROR(AddAccessAllowedAce(list, ACL_REVISION, 1, copy));
    InitializeSecurityDescriptor(&built, SECURITY_DESCRIPTOR_REVISION);
    SHOW(SetSecurityDescriptorOwner(&built, users, TRUE) && SetSecurityDescriptorGroup(&built, copy, FALSE) && SetSecurityDescriptorDacl(&built, TRUE, list, FALSE));
    show_descriptor(&built);
    PSECURITY_DESCRIPTOR converted;
    SHOW(ConvertStringSecurityDescriptorToSecurityDescriptor(T("O:BAG:SYD:P(A;OICI;FA;;;SY)(D;;0x12;;;S-1-5-7)(A;;GRGW;;;OW)"), 1, &converted, &size));
    show_descriptor(converted);
    SHOW(GetNamedSecurityInfo(T("."), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &parsed, NULL, NULL, NULL, &converted) + !IsValidSid(parsed));
    SHOW(GetNamedSecurityInfo(T("missing"), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &parsed, NULL, NULL, NULL, &converted));
    SHOW(FreeSid(users) == NULL);
    return 0;
}
