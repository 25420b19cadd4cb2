// Windows that only take messages, the queues and timers behind them, the clipboard and the keyboard's layout.
// @targets mingw
// @link -lcomctl32
#include "show.h"

#include <commctrl.h>

static HWND window;

static LRESULT CALLBACK procedure(HWND own, UINT number, WPARAM first, LPARAM second) {
    if (number == WM_CREATE) SetWindowLongPtr(own, GWLP_USERDATA, (LONG_PTR)((CREATESTRUCT *)second)->lpCreateParams);
    if (number == WM_NCCREATE || number == WM_CREATE || number == WM_DESTROY || number == WM_NCDESTROY) printf("heard %#x\n", number);
    if (number == WM_DESTROY) PostQuitMessage(3);
    return number >= WM_USER ? (LRESULT)(first + second + GetWindowLongPtr(own, GWLP_USERDATA)) : DefWindowProc(own, number, first, second);
}

static void CALLBACK on_timer(HWND own, UINT number, UINT_PTR id, DWORD time) {
    SHOW(number);
    SHOW(KillTimer(own, id));
    PostMessage(window, WM_CLOSE, 0, 0);
}

static DWORD WINAPI other_thread(void *main_id) {
    DWORD_PTR result;
    SHOW(SendMessage(window, WM_USER, 1, 2));
    SHOW(SendMessageTimeout(window, WM_USER, 3, 4, 0, 60000, &result) ? result : 0);
    SHOW_ERROR(DestroyWindow(window));
    return PostThreadMessage((DWORD_PTR)main_id, WM_APP, 7, 8);
}

static void clipboard_and_keys(void) {
    HGLOBAL text = GlobalAlloc(GHND, 8);
    UINT format = RegisterClipboardFormat(T("premain test"));
    strcpy(GlobalLock(text), "copied"), GlobalUnlock(text);
    SHOW_ERROR(CloseClipboard());
    SHOW(OpenClipboard(NULL) && EmptyClipboard() && !IsClipboardFormatAvailable(format) && SetClipboardData(format, text));
    SHOW(IsClipboardFormatAvailable(format) && !strcmp(GlobalLock(GetClipboardData(format)), "copied") && CloseClipboard());
    SHOW_HEX(LOWORD(GetKeyboardLayout(0)));
    printf("%x %x %x %x\n", MapVirtualKey(VK_RETURN, 0), MapVirtualKey(0x1e, 1), MapVirtualKey(VK_OEM_4, 2), VkKeyScan('?'));
    BYTE keys[256];
    WCHAR typed[2][4];
    SHOW(GetKeyboardState(keys) + (keys[VK_SHIFT] = 0x80));
    SHOW(ToUnicode('A', 0x1e, keys, typed[0], 4, 0) + ToUnicodeEx('1', 2, keys, typed[1], 4, 0, GetKeyboardLayout(0)));
    printf("%c%c\n", typed[0][0], typed[1][0]);
}

int main(void) {
    INITCOMMONCONTROLSEX controls = {sizeof controls, ICC_STANDARD_CLASSES};
    InitCommonControls();
    SHOW(InitCommonControlsEx(&controls));
    WNDCLASS class = {.lpfnWndProc = procedure, .cbWndExtra = 8, .lpszClassName = T("plain")};
    WNDCLASSEX extended = {sizeof extended, .lpfnWndProc = procedure, .lpszClassName = T("PLAIN"), .hCursor = LoadCursor(NULL, IDC_ARROW)};
    SHOW(RegisterClass(&class) >= 0xc000);
    SHOW_ERROR(RegisterClassEx(&extended));
    SHOW(!CreateWindowEx(0, T("absent"), NULL, 0, 0, 0, 0, 0, HWND_MESSAGE, NULL, NULL, NULL));
    window = CreateWindowEx(0, T("Plain"), NULL, 0, 0, 0, 0, 0, HWND_MESSAGE, NULL, NULL, (void *)100);
    SHOW(IsWindow(window) + 2 * IsWindowVisible(window) + 4 * ShowWindow(window, SW_HIDE));
    SHOW(GetWindowThreadProcessId(window, NULL) == GetCurrentThreadId());
    SHOW(SetWindowLong(window, 4, 9) + GetWindowLong(window, 4));
    SHOW_ERROR(GetWindowLong(window, 8));
    SHOW_ERROR(UnregisterClass(T("plain"), NULL));
    SHOW(CallWindowProc(procedure, window, WM_USER, 5, 0));
    SHOW(RegisterWindowMessage(T("one")) == RegisterWindowMessage(T("ONE")));

    MSG message;
    SHOW(MsgWaitForMultipleObjects(0, NULL, FALSE, 1, QS_POSTMESSAGE));
    PostMessage(window, WM_USER, 1, 1), PostMessage(window, WM_USER + 1, 2, 2);
    SHOW_HEX(GetQueueStatus(QS_POSTMESSAGE));
    SHOW(PeekMessage(&message, window, WM_USER + 1, WM_APP, PM_REMOVE) * DispatchMessage(&message));
    SHOW(MsgWaitForMultipleObjectsEx(0, NULL, 0, QS_POSTMESSAGE, MWMO_INPUTAVAILABLE));
    SHOW(GetMessage(&message, NULL, WM_USER, WM_APP) + TranslateMessage(&message));
    SHOW(PostThreadMessage(4, WM_APP, 0, 0) + CallMsgFilter(&message, 0));

    HANDLE thread = CreateThread(NULL, 0, other_thread, (void *)(DWORD_PTR)GetCurrentThreadId(), 0, NULL);
    GetMessage(&message, NULL, WM_APP, WM_APP);
    SHOW(message.wParam * message.lParam + !message.hwnd);
    SHOW(MsgWaitForMultipleObjects(1, &thread, FALSE, INFINITE, QS_TIMER));
    SHOW(SetTimer(window, 5, 1, on_timer));
    SHOW(WaitMessage());
    while (GetMessage(&message, NULL, 0, 0)) DispatchMessage(&message);
    SHOW(message.wParam);
    SHOW(IsWindow(window) + 2 * UnregisterClass(T("plain"), NULL));
    clipboard_and_keys();
    return 0;
}
