// Shared by the tests in this folder. The 32-bit builds call the A functions, and the 64-bit ones the W functions.
#ifdef _WIN64
#define UNICODE
#define _UNICODE
#define TEXT_FORMAT "%ls"
#else
#define TEXT_FORMAT "%s"
#endif
#define T TEXT

#include <stdio.h>
#include <tchar.h>
#include <winsock2.h>
#include <windows.h>

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))
#define SHOW_HEX(value) printf("%s = %lx\n", #value, (long)(value))
#define SHOW_TEXT(text) printf("%s = " TEXT_FORMAT "\n", #text, text)
// For a call that reports through the last error.
#define SHOW_ERROR(call) do { SetLastError(0); long result = (long)(LONG_PTR)(call); printf("%s = %ld, error %ld\n", #call, result, GetLastError()); } while (0)
