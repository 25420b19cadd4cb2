// Where Wine 8's command interpreter differs from Windows', and input that must not run away.
// @targets msvc
// @spec Microsoft's reference for cmd and for its redirection operators
// @stdout joined
// @stdout first
// @stdout second
// @stdout recovered
// @stdout started
// @stdout statuses 0 0 0, endless call 1
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    char line[80];
    if (count > 1) return fputs(fgets(line, sizeof line, stdin), stdout) < 0;
    int piped = system("(>&2 echo joined) 2>&1 | shell_beyond_wine relay");
    int appended = system("(echo first)>lines& (echo second)>>lines& type lines");
    int recovered = system("type missing 2>nul || echo recovered");
    system("start \"title\" /b /wait echo started");
    system("(echo @call endless)>endless.bat");
    printf("statuses %d %d %d, endless call %d\n", piped, appended, recovered, system("endless 2>nul"));
}
