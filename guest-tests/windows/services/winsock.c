// What Winsock does without touching a network: start-up, conversions, and sockets that are never bound.
// @targets mingw
// @link -lws2_32
#include "show.h"

#include <mswsock.h>
#include <ws2tcpip.h>

int main(void) {
    WSADATA data;
    SHOW_ERROR(socket(AF_INET, SOCK_STREAM, 0));
    SHOW(WSAStartup(MAKEWORD(2, 2), &data));
    printf("%x %x %s, %s\n", data.wVersion, data.wHighVersion, data.szDescription, data.szSystemStatus);
    WSASetLastError(7);
    SHOW(WSAGetLastError());
    printf("%x %x %lx %lx\n", htons(0x1234), ntohs(0x1234), htonl(0x12345678), ntohl(1));
    printf("%lx %lx %lx %lx\n", inet_addr("1.2.3.4"), inet_addr("0x7f.1"), inet_addr("010.0.0.1"), inet_addr("1.2.3.400"));

    IN_ADDR four;
    IN6_ADDR six;
    TCHAR text[64];
    SHOW(InetPton(AF_INET, T("192.0.2.1"), &four));
    puts(inet_ntoa(four));
    SHOW(InetPton(AF_INET6, T("2001:DB8:0:0::1"), &six));
    SHOW_TEXT(InetNtop(AF_INET6, &six, text, 64));
    SHOW(InetPton(AF_INET, T("1.2.3"), &four));

    char name[256];
    WCHAR wide_name[256];
    SHOW(!gethostname(name, 256) && !GetHostNameW(wide_name, 256) && strlen(name) == wcslen(wide_name));
    ADDRINFOT hints = {AI_NUMERICHOST, AF_INET, SOCK_STREAM}, *list;
    SHOW(GetAddrInfo(T("192.0.2.7"), T("8080"), &hints, &list));
    SOCKADDR_IN *address = (SOCKADDR_IN *)list->ai_addr;
    printf("%s:%d, %d bytes\n", inet_ntoa(address->sin_addr), ntohs(address->sin_port), (int)list->ai_addrlen);
    FreeAddrInfo(list);

    SOCKET stream = socket(AF_INET, SOCK_STREAM, 0), datagram = WSASocket(AF_INET, SOCK_DGRAM, 0, NULL, 0, 0);
    int value = 1, size = sizeof value;
    u_long on = 1;
    SHOW(setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, (char *)&value, size) + ioctlsocket(stream, FIONBIO, &on));
    SHOW(!getsockopt(datagram, SOL_SOCKET, SO_TYPE, (char *)&value, &size) * value);
    SHOW_ERROR(getpeername(stream, (SOCKADDR *)name, (size = 64, &size)));
    SHOW_ERROR(getsockname(stream, (SOCKADDR *)name, &size));
    SHOW_ERROR(shutdown(stream, SD_BOTH));
    SHOW_ERROR(select(0, NULL, NULL, NULL, NULL));
    GUID wanted = WSAID_DISCONNECTEX;
    LPFN_DISCONNECTEX disconnect;
    DWORD written;
    SHOW(WSAIoctl(stream, SIO_GET_EXTENSION_FUNCTION_POINTER, &wanted, sizeof wanted, &disconnect, sizeof disconnect, &written, NULL, NULL));
    SHOW_ERROR(disconnect(stream, NULL, 0, 0));
    fd_set set = {1, {stream}};
    SHOW(FD_ISSET(stream, &set) + 2 * FD_ISSET(datagram, &set));
    SHOW(closesocket(stream) + closesocket(datagram));
    SHOW_ERROR(closesocket(stream));
    SHOW(WSACleanup());
    SHOW_ERROR(WSACleanup());
    return 0;
}
