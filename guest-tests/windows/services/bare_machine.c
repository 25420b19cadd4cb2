// The machine that premain presents reaches no other, and has no certificates and no display. Each line is one promise.
// @targets mingw
// @link -lws2_32 -liphlpapi -lcrypt32 -lnetapi32 -lwininet
// @spec Microsoft's documentation of each function's errors; Wine has the host's network and certificates
// @stderr [Title] Carry on?
// @stderr the program creates a window
// @status 125
// @stdout random 1
// @stdout connections fail 1
// @stdout transfers fail 1
// @stdout only loopback 1
// @stdout no routes 1
// @stdout no credentials 1
// @stdout no services 1
// @stdout no certificates 1
// @stdout no windows 1
// @stdout no input 1
// @stdout window station 1
// @stdout own messages 1
// @stdout default button 1
#include "show.h"

#include <ws2tcpip.h>
#include <iphlpapi.h>
#include <lm.h>
#include <shlobj.h>
#include <wincred.h>
#include <wincrypt.h>
#include <wininet.h>

#define FAILS(call, error) ((LONG_PTR)(call) == -1 && WSAGetLastError() == (error))
#define PROMISE(title, kept) printf(title " %d\n", (kept))

int main(void) {
    ULONGLONG random[2] = {0};
    BOOL (WINAPI *generate)(void *, SIZE_T) = (void *)GetProcAddress(LoadLibraryA("bcryptprimitives"), "ProcessPrng");
    PROMISE("random", generate(random, sizeof random) && random[0] != random[1]);

    WSADATA data;
    WSAStartup(MAKEWORD(2, 2), &data);
    SOCKET s = socket(AF_INET, SOCK_STREAM, 0), datagrams = socket(AF_INET, SOCK_DGRAM, 0);
    // An address that is set aside for documentation. Only premain runs this guest, and it has no sockets of the host.
    SOCKADDR_IN nowhere = {AF_INET, 9, {{{192, 0, 2, 1}}}};
    SOCKADDR *to = (SOCKADDR *)&nowhere;
    int size = sizeof nowhere;
    PROMISE("connections fail", FAILS(connect(s, to, size), WSAENETUNREACH) && FAILS(bind(s, to, size), WSAEADDRNOTAVAIL)
        && FAILS(WSAConnect(s, to, size, NULL, NULL, NULL, NULL), WSAENETUNREACH) && FAILS(listen(s, 1), WSAEINVAL)
        && FAILS(accept(s, NULL, NULL), WSAEINVAL));
    char byte = 0;
    WSABUF buffer = {1, &byte};
    DWORD count = 0, flags = 0;
    PROMISE("transfers fail", FAILS(send(s, &byte, 1, 0), WSAENOTCONN) && FAILS(recv(s, &byte, 1, 0), WSAENOTCONN)
        && FAILS(sendto(datagrams, &byte, 1, 0, to, size), WSAENETUNREACH)
        && FAILS(recvfrom(datagrams, &byte, 1, 0, to, &size), WSAEINVAL)
        && FAILS(WSASend(s, &buffer, 1, &count, 0, NULL, NULL), WSAENOTCONN)
        && FAILS(WSARecv(s, &buffer, 1, &count, &flags, NULL, NULL), WSAENOTCONN));

    MIB_IF_TABLE2 *table, *raw;
    char name[256];
    IP_ADAPTER_ADDRESSES adapter[2];
    PROMISE("only loopback", GetAdaptersAddresses(AF_UNSPEC, 0, NULL, NULL, &count) == ERROR_BUFFER_OVERFLOW && count <= sizeof adapter
        && !GetAdaptersAddresses(AF_UNSPEC, 0, NULL, adapter, &count) && adapter->Length == sizeof *adapter && !adapter->Next
        && adapter->IfType == IF_TYPE_SOFTWARE_LOOPBACK && adapter->FirstUnicastAddress->OnLinkPrefixLength == 8
        && ((SOCKADDR_IN *)adapter->FirstUnicastAddress->Address.lpSockaddr)->sin_addr.s_net == 127
        && GetAdaptersInfo(NULL, &count) == ERROR_NO_DATA && GetNetworkParams(NULL, &count) == ERROR_NO_DATA
        && !GetIfTable2(&table) && !GetIfTable2Ex(MibIfTableRaw, &raw) && table->NumEntries + raw->NumEntries == 0
        && !if_nametoindex("ethernet_0") && !if_indextoname(1, name));
    FreeMibTable(table);

    MIB_UNICASTIPADDRESS_TABLE *unicast;
    MIB_ANYCASTIPADDRESS_TABLE *anycast;
    MIB_IPFORWARD_TABLE2 *routes;
    MIB_IPINTERFACE_TABLE *interfaces;
    MIB_IPFORWARD_ROW2 route;
    SOCKADDR_INET source;
    NET_LUID luid = {0};
    HANDLE watch;
    PROMISE("no routes", !GetUnicastIpAddressTable(AF_INET, &unicast) && !GetAnycastIpAddressTable(AF_INET, &anycast)
        && !GetIpForwardTable2(AF_INET, &routes) && !GetIpInterfaceTable(AF_INET, &interfaces)
        && unicast->NumEntries + anycast->NumEntries + routes->NumEntries + interfaces->NumEntries == 0
        && GetBestRoute2(NULL, 0, NULL, (SOCKADDR_INET *)to, 0, &route, &source) == ERROR_NETWORK_UNREACHABLE
        && ConvertInterfaceIndexToLuid(9, &luid) == ERROR_FILE_NOT_FOUND && ConvertInterfaceLuidToNameW(&luid, (WCHAR *)name, 99)
        && !NotifyIpInterfaceChange(AF_INET, NULL, NULL, FALSE, &watch) && !CancelMibChangeNotify2(watch)
        && !InternetGetConnectedState(&flags, 0));
    CREDENTIAL *credential, **credentials;
    PROMISE("no credentials", !CredRead(T("a"), CRED_TYPE_GENERIC, 0, &credential) && !CredDelete(T("a"), CRED_TYPE_GENERIC, 0)
        && !CredEnumerate(NULL, 0, &count, &credentials) && GetLastError() == ERROR_NOT_FOUND && !IsUserAnAdmin());
    WCHAR *group;
    NETSETUP_JOIN_STATUS membership;
    PROMISE("no services", !StartServiceCtrlDispatcher(&(SERVICE_TABLE_ENTRY){0}) && GetLastError() == ERROR_FAILED_SERVICE_CONTROLLER_CONNECT
        && !NetGetJoinInformation(NULL, &group, &membership) && membership == NetSetupWorkgroupName && !GetShellWindow());

    HCERTSTORE roots = CertOpenSystemStore(0, T("ROOT")), all = CertOpenStore(CERT_STORE_PROV_COLLECTION, 0, 0, 0, NULL);
    PROMISE("no certificates", CertAddStoreToCollection(all, roots, 0, 0) && !CertEnumCertificatesInStore(all, NULL)
        && GetLastError() == CRYPT_E_NOT_FOUND && !CertEnumCRLsInStore(roots, NULL)
        && !CertFindCertificateInStore(roots, X509_ASN_ENCODING, 0, CERT_FIND_ANY, NULL, NULL)
        && CertFreeCertificateContext(NULL) && CertFreeCRLContext(NULL) && CertCloseStore(roots, 0));

    PROMISE("no windows", !GetActiveWindow() && !GetCapture() && !GetClipboardOwner() && !GetClipboardViewer() && !GetFocus()
        && !GetForegroundWindow() && !GetOpenClipboardWindow() && !FindWindow(NULL, NULL) && !IsWindow((HWND)4)
        && !DestroyWindow((HWND)4) && !AllowSetForegroundWindow(ASFW_ANY) && !WaitForInputIdle(GetCurrentProcess(), INFINITE));
    POINT cursor = {1, 1}, caret = {1, 1};
    PROMISE("no input", GetCursorPos(&cursor) && GetCaretPos(&caret) && !cursor.x && !caret.y && !GetInputState()
        && !GetMessagePos() && !GetMessageTime() && !GetKeyState('A') && !GetAsyncKeyState('A'));
    TCHAR station[16];
    PROMISE("window station", GetUserObjectInformation(GetProcessWindowStation(), UOI_NAME, station, sizeof station, NULL)
        && !_tcscmp(station, T("WinSta0")));
    MSG message;
    PostMessage(NULL, WM_USER, 5, 6);
    PostQuitMessage(0);
    PROMISE("own messages", GetMessage(&message, NULL, 0, 0) && message.lParam == 6 && !GetMessage(&message, NULL, 0, 0));
    PROMISE("default button", MessageBox(NULL, T("Carry on?"), T("Title"), MB_YESNO | MB_DEFBUTTON2) == IDNO);
    fflush(stdout);
    CreateWindowEx(0, T("STATIC"), T("Title"), WS_VISIBLE, 0, 0, 100, 100, NULL, NULL, NULL, NULL);
    return 0;
}
