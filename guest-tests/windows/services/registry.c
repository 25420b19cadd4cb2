// Keys and values: creating, listing, reading with too little room, deleting.
// @targets mingw
#include "show.h"

#define ROOT T("Software\\premain test")

int main(void) {
    HKEY key, child, other;
    DWORD how, type, size, length, number = 42, counts[5];
    TCHAR text[64], name[64];
    SHOW(RegOpenKeyEx(HKEY_LOCAL_MACHINE, T("Software\\No such key"), 0, KEY_READ, &key));
    SHOW(RegOpenKey(HKEY_LOCAL_MACHINE, T("software\\microsoft\\windows nt\\currentversion"), &key));
    SHOW(RegGetValue(key, NULL, T("CurrentMajorVersionNumber"), RRF_RT_DWORD, NULL, &how, (size = 4, &size)));
    SHOW(how);
    SHOW(RegCloseKey(key));

    for (int round = 0; round < 2; round++) {
        SHOW(RegCreateKeyEx(HKEY_CURRENT_USER, ROOT, 0, NULL, 0, KEY_ALL_ACCESS, NULL, &key, &how));
        SHOW(how);
    }
    SHOW(RegSetValueEx(key, T("Answer"), 0, REG_DWORD, (BYTE *)&number, 4));
    SHOW(RegSetValueEx(key, T("Path"), 0, REG_EXPAND_SZ, (BYTE *)T("%PLACE%\\bin"), 12 * sizeof(TCHAR)));
    SHOW(RegCreateKey(key, T("Beta\\Deep"), &child));
    SHOW(RegSetKeyValue(key, T("alpha"), NULL, REG_SZ, T("default"), 8 * sizeof(TCHAR)));

    SHOW(RegQueryValueEx(key, T("missing"), NULL, NULL, NULL, NULL));
    SHOW(RegQueryValueEx(key, T("PATH"), NULL, &type, (BYTE *)text, (size = 2, &size)));
    SHOW(size / sizeof(TCHAR));
    SHOW(RegQueryValueEx(key, T("PATH"), NULL, &type, (BYTE *)text, &size));
    SHOW_TEXT(text);
    SetEnvironmentVariable(T("PLACE"), T("C:\\here"));
    SHOW(RegGetValue(key, NULL, T("Path"), RRF_RT_REG_SZ, &type, text, (size = sizeof text, &size)));
    SHOW_TEXT(text);
    SHOW(type);
    SHOW(RegGetValue(key, NULL, T("Answer"), RRF_RT_REG_SZ, NULL, text, &size));
    SHOW(RegQueryValue(key, T("Alpha"), text, (size = sizeof text, (LONG *)&size)));
    SHOW_TEXT(text);

    SHOW(RegQueryInfoKey(key, NULL, NULL, NULL, counts, counts + 1, NULL, counts + 2, counts + 3, NULL, NULL, NULL));
    printf("%lu keys of up to %lu, %lu values of up to %lu\n", counts[0], counts[1], counts[2], counts[3]);
    for (DWORD i = 0; !RegEnumKeyEx(key, i, name, (length = 64, &length), NULL, NULL, NULL, NULL); i++) printf("key " TEXT_FORMAT " %lu\n", name, length);
    for (DWORD i = 0; !RegEnumValue(key, i, name, (length = 64, &length), NULL, &type, NULL, NULL); i++) printf("value " TEXT_FORMAT " of type %lu\n", name, type);
    SHOW(RegEnumKey(key, 0, name, 2));
    SHOW(RegEnumKey(key, 2, name, 64));

    SHOW(RegDeleteValue(key, T("answer")));
    SHOW(RegDeleteValue(key, T("answer")));
    SHOW(RegDeleteKey(key, T("Beta")));
    SHOW(RegDeleteKeyEx(key, T("Beta\\Deep"), 0, 0));
    SHOW(RegQueryValueEx(child, T("any"), NULL, NULL, NULL, NULL));
    SHOW(RegFlushKey(key));
    SHOW(RegConnectRegistry(NULL, HKEY_CURRENT_USER, &other));
    SHOW(RegDeleteTree(other, ROOT));
    SHOW(RegOpenKey(HKEY_CURRENT_USER, ROOT, &other));
    SHOW(RegCloseKey((HKEY)0x1234));
    return 0;
}
