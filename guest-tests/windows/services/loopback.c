// Sockets that talk to each other on the loopback interface: blocking, polled, with events and overlapped.
// @targets mingw
// @link -lws2_32 -lmswsock -lntdll
#include "show.h"

#include <mswsock.h>
#include <winternl.h>
#include <ws2tcpip.h>

#define ADDRESS(address) (SOCKADDR *)&(address), sizeof(address)
#define SHOW_FAILURE(call, failure) SHOW((call) == (failure) ? WSAGetLastError() : 0)

static char text[64];
static SOCKADDR_IN loopback = {AF_INET, 0, {{{127, 0, 0, 1}}}};

static SOCKET bound(int kind, SOCKADDR_IN *address) {
    SOCKET own = WSASocket(AF_INET, kind, 0, NULL, 0, WSA_FLAG_OVERLAPPED);
    int size = sizeof *address;
    bind(own, ADDRESS(loopback));
    getsockname(own, (SOCKADDR *)address, &size);
    return own;
}

static void streams(SOCKET listener, SOCKADDR_IN place) {
    SOCKET client = socket(AF_INET, SOCK_STREAM, 0);
    SOCKADDR_IN seen, own;
    int size = sizeof seen;
    SHOW_FAILURE(bind(client, ADDRESS(place)), -1);
    SHOW(WSAConnect(client, ADDRESS(place), NULL, NULL, NULL, NULL));
    SHOW_FAILURE(connect(client, ADDRESS(place)), -1);
    SOCKET server = accept(listener, (SOCKADDR *)&seen, &size);
    SHOW(!getsockname(client, (SOCKADDR *)&own, &size) && own.sin_port == seen.sin_port);
    WSAPROTOCOL_INFO description;
    SHOW(WSADuplicateSocket(server, GetCurrentProcessId(), &description));
    SOCKET copy = WSASocket(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, &description, 0, WSA_FLAG_OVERLAPPED);
    closesocket(server), server = copy;
    fd_set readable = {1, {server}}, writable = {2, {client, server}};
    SHOW(select(0, &readable, &writable, NULL, NULL) * 10 + readable.fd_count);
    SHOW(send(client, "hello", 5, 0));
    WSAPOLLFD polled = {server, POLLRDNORM};
    SHOW(WSAPoll(&polled, 1, -1) * polled.revents);
    u_long number;
    SHOW(ioctlsocket(server, FIONREAD, &number) + number);
    SHOW(recv(server, text, 2, MSG_PEEK));
    SHOW(recv(server, text, 5, MSG_WAITALL));
    DWORD timeout = 10;
    setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, (char *)&timeout, sizeof timeout);
    SHOW_FAILURE(recv(server, text, 1, 0), -1);

    WSAEVENT event = WSACreateEvent();
    WSANETWORKEVENTS found;
    SHOW(WSASetEvent(event) + WSAResetEvent(event) + WSAEventSelect(server, event, FD_READ | FD_CLOSE));
    SHOW_FAILURE(recv(server, text, 1, 0), -1);
    SHOW(shutdown(client, SD_SEND));
    SHOW_FAILURE(send(client, "x", 1, 0), -1);
    SHOW(WSAWaitForMultipleEvents(1, &event, FALSE, WSA_INFINITE, FALSE));
    SHOW(WSAEnumNetworkEvents(server, event, &found) + found.lNetworkEvents);
    SHOW(recv(server, text, 1, 0));
    SHOW(shutdown(client, SD_RECEIVE));
    SHOW_FAILURE(recv(client, text, 1, 0), -1);
    SHOW(closesocket(client) + closesocket(server) + WSACloseEvent(event));
}

static void overlapped(SOCKET listener, SOCKADDR_IN place) {
    SOCKADDR_IN own;
    SOCKET client = bound(SOCK_STREAM, &own), server = socket(AF_INET, SOCK_STREAM, 0);
    HANDLE port = CreateIoCompletionPort((HANDLE)listener, NULL, 7, 0);
    OVERLAPPED accepting = {0}, connecting = {.hEvent = WSACreateEvent()}, reading = {.hEvent = WSACreateEvent()}, *done;
    char buffer[4 + 2 * 32];
    DWORD count, flags = 0;
    ULONG_PTR key;
    GUID id = WSAID_CONNECTEX;
    LPFN_CONNECTEX connect_ex;
    WSAIoctl(client, SIO_GET_EXTENSION_FUNCTION_POINTER, &id, sizeof id, &connect_ex, sizeof connect_ex, &count, NULL, NULL);
    SHOW_FAILURE(AcceptEx(listener, server, buffer, 4, 32, 32, &count, &accepting), FALSE);
    connect_ex(client, ADDRESS(place), "ping", 4, &count, &connecting);
    SHOW(WSAGetOverlappedResult(client, &connecting, &count, TRUE, &flags) * count);
    SHOW(GetQueuedCompletionStatus(port, &count, &key, &done, INFINITE) && done == &accepting && key == 7);
    SOCKADDR_IN *local, *remote;
    int sizes[2];
    GetAcceptExSockaddrs(buffer, 4, 32, 32, (SOCKADDR **)&local, sizes, (SOCKADDR **)&remote, sizes + 1);
    printf("%.*s %d %d\n", (int)count, buffer, sizes[0], local->sin_port == place.sin_port && remote->sin_port == own.sin_port);

    WSABUF pieces[] = {{2, text}, {10, text + 3}}, sent[] = {{3, "abc"}, {2, "de"}};
    memset(text, '.', 8);
    SHOW_FAILURE(WSARecv(server, pieces, 2, NULL, &flags, &reading, NULL), -1);
    SHOW(WSASend(client, sent, 2, &count, 0, NULL, NULL) + count);
    SHOW(WSAGetOverlappedResult(server, &reading, &count, TRUE, &flags) * count);
    printf("%.8s\n", text);
    WSARecv(server, pieces, 2, NULL, &flags, &reading, NULL);
    SHOW(CancelIoEx((HANDLE)server, &reading));
    SHOW_FAILURE(WSAGetOverlappedResult(server, &reading, &count, TRUE, &flags), FALSE);

    HANDLE file = CreateFileA("sent", GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    WriteFile(file, "a file", 6, &count, NULL), SetFilePointer(file, 0, NULL, FILE_BEGIN);
    SHOW(TransmitFile(client, file, 0, 0, NULL, NULL, 0));
    printf("%.*s\n", recv(server, text, 6, MSG_WAITALL), text);
}

static void driver_poll(void) {
    SOCKADDR_IN place;
    SOCKET own = bound(SOCK_DGRAM, &place);
    UNICODE_STRING name;
    OBJECT_ATTRIBUTES attributes = {sizeof attributes, .ObjectName = &name};
    IO_STATUS_BLOCK block;
    HANDLE driver, event = WSACreateEvent();
    struct { LONGLONG timeout; ULONG count, exclusive; SOCKET socket; ULONG events, status; } poll = {MAXLONGLONG, 1, 0, own, 1};
    RtlInitUnicodeString(&name, L"\\Device\\Afd\\Test");
    SHOW(NtCreateFile(&driver, SYNCHRONIZE, &attributes, &block, NULL, 0, FILE_SHARE_READ, FILE_OPEN, 0, NULL, 0));
    SHOW_HEX(NtDeviceIoControlFile(driver, event, NULL, NULL, &block, 0x12024, &poll, sizeof poll, &poll, sizeof poll));
    sendto(own, "x", 1, 0, ADDRESS(place));
    SHOW(WaitForSingleObject(event, INFINITE) + block.Status);
    SHOW(poll.count * poll.events + (poll.socket != own));
}

static void datagrams(void) {
    SOCKADDR_IN here, there, sender;
    SOCKET one = bound(SOCK_DGRAM, &here), other = bound(SOCK_DGRAM, &there);
    int size = sizeof sender;
    DWORD count, flags = 0;
    WSABUF piece = {3, text};
    SHOW(sendto(one, "first", 5, 0, ADDRESS(there)));
    SHOW(WSASendTo(one, &piece, 1, &count, 0, ADDRESS(there), NULL, NULL) + count);
    SHOW_FAILURE(recvfrom(other, text, 2, 0, (SOCKADDR *)&sender, &size), -1);
    SHOW(WSARecvFrom(other, &piece, 1, &count, &flags, (SOCKADDR *)&sender, &size, NULL, NULL) + count);
    SHOW(sender.sin_port == here.sin_port);
}

static void names(void) {
    SOCKADDR_IN address;
    TCHAR host[64], service[16];
    int size = sizeof address;
    DWORD length = 64;
    SHOW(WSAStringToAddress(T("127.0.0.1:80"), AF_INET, NULL, (SOCKADDR *)&address, &size));
    SHOW(WSAAddressToString(ADDRESS(address), NULL, host, &length) + length);
    SHOW_TEXT(host);
    SHOW(GetNameInfo(ADDRESS(address), host, 64, service, 16, NI_NUMERICHOST | NI_NUMERICSERV));
    printf(TEXT_FORMAT " " TEXT_FORMAT "\n", host, service);
    SHOW(getprotobyname("tcp")->p_proto);
    puts(getprotobynumber(17)->p_name);
    struct hostent *found = gethostbyname("localhost");
    printf("%d %d %s\n", found->h_addrtype, found->h_length, inet_ntoa(*(IN_ADDR *)found->h_addr));
    SHOW(gethostbyaddr((char *)&loopback.sin_addr, 4, AF_INET)->h_length);
    WSAPROTOCOL_INFO protocols[8];
    int wanted[] = {IPPROTO_TCP, 0};
    SHOW(WSAEnumProtocols(wanted, protocols, (length = sizeof protocols, &length)));
    printf("%d %d %lx\n", protocols[1].iAddressFamily, protocols[1].iSocketType, protocols[1].ProviderId.Data1);
}

int main(void) {
    WSADATA data;
    WSAStartup(MAKEWORD(2, 2), &data);
    SOCKADDR_IN place;
    SOCKET listener = bound(SOCK_STREAM, &place);
    // The port is this program's own, and it does not listen yet.
    SHOW_FAILURE(connect(socket(AF_INET, SOCK_STREAM, 0), ADDRESS(place)), -1);
    // Go reads the whole register.
    UINT_PTR(WINAPI *volatile whole_result)(SOCKET, int) = (void *)listen;
    SHOW(whole_result(0, 4) == 0xffffffff);
    SHOW(listen(listener, 4));
    streams(listener, place);
    overlapped(listener, place);
    datagrams();
    driver_poll();
    names();
    return 0;
}
