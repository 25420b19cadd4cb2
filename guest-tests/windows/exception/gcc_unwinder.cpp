// The cases of catching.cpp through GCC's runtime, which on x64 raises again from inside an unwind.
// @large mingw64
// @flags -D__uncaught_exceptions=gcc_uncaught_exceptions
#include <exception>

#include "catching_library.cpp"
#include "catching.cpp"

extern "C" int gcc_uncaught_exceptions() { return std::uncaught_exceptions(); }
