// Of three imports that Windows has and premain does not implement, only the one that is called stops the program.
// @targets msvc
// @link -lgdi32 -lopengl32
// @spec premain's exit statuses
// @stdout started
// @status 125
// @stderr wglGetCurrentContext
#include "say.h"

int main(int count, char **arguments) {
    say("started");
    if (count > 1) return SwapBuffers(NULL) + GdiFlush();
    return !wglGetCurrentContext();
}
