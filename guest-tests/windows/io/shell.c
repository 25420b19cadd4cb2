// The command interpreter, through system, _popen and CreateProcess.
// @targets mingw
// @files shell_script.bat
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static const char *const COMMANDS[] = {
    "echo plain  text&echo.&echo \"a & b\" ^& c",
    "exit 7",
    "shell.exe 3 || exit 4",
    "shell 0 \"two words\" && echo worked",
    "\"\"shell\" 0 \"both quoted\"\"",
    "missing-program 2>nul",
    "echo %os% %OS:~0,3% %OS:_=-%",
    "set A=1&& set /a B=A+2*3 >nul&& set B",
    "echo one>lines.txt",
    "echo three>>lines.txt",
    "type lines.txt",
    "shell count <lines.txt",
    "type lines.txt | shell count | shell count",
    "shell error >both.txt 2>&1 & type both.txt",
    "echo lost | shell 5",
    "type missing.txt 2>nul",
    "mkdir a\\b && copy lines.txt a\\b >nul && cd a && dir /b && move b\\lines.txt x.txt >nul && ren x.txt y.txt && dir /b /a-d",
    "copy /b lines.txt+both.txt all.txt >nul && shell count <all.txt",
    "for %f in (*.txt) do @echo %~nf",
    "del *.txt & rmdir /s /q a & if not exist a if not exist all.txt echo gone",
    "if a==b (echo same) else (echo different)",
    "cmd /v:on /c \"set X=late& echo !X!\"",
    "shell_script first \"second one\"",
};

static int child(int count, char **words) {
    int bytes = 0;
    if (!strcmp(words[1], "error")) return fputs("complaint\n", stderr);
    if (strcmp(words[1], "count")) return printf("child: %s\n", words[count - 1]), atoi(words[1]);
    while (getchar() != EOF) bytes++;
    return printf("%d bytes\n", bytes), 0;
}

int main(int count, char **words) {
    if (count > 1) return child(count, words);
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("there is a shell: %d\n", system(NULL));
    for (size_t index = 0; index < sizeof COMMANDS / sizeof *COMMANDS; index++) {
        printf("> %s\n", COMMANDS[index]);
        int status = system(COMMANDS[index]);
        printf("status %d\n", strstr(COMMANDS[index], "missing") ? status != 0 : status);
    }
    char line[80];
    FILE *pipe = _popen("echo piped& exit 2", "r");
    printf("read %s", fgets(line, sizeof line, pipe));
    printf("status %d\n", _pclose(pipe));

    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION process;
    DWORD code;
    if (!CreateProcessA(NULL, strcpy(line, "shell_script.bat quit"), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &process)) return 1;
    WaitForSingleObject(process.hProcess, INFINITE);
    GetExitCodeProcess(process.hProcess, &code);
    printf("script ended with %lu\n", code);
}
