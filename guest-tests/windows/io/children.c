// Child processes: what they inherit, and job objects. The program starts itself in several roles.
// @targets mingw
#include <stdlib.h>

#include "show.h"

static char self[MAX_PATH];
static SECURITY_ATTRIBUTES inheritable = {sizeof inheritable, NULL, TRUE};
static PROCESS_INFORMATION child;

static BOOL start(const char *role, BOOL inherit, DWORD flags, void *environment, const char *folder, void *startup) {
    STARTUPINFOA plain = {sizeof plain};
    char line[1000];
    sprintf(line, "\"%s\" %s", self, role);
    fflush(stdout);
    return CreateProcessA(NULL, line, NULL, NULL, inherit, flags, environment, folder, startup ? startup : &plain, &child);
}

static DWORD finish(BOOL started) {
    DWORD code = -1;
    if (started) WaitForSingleObject(child.hProcess, INFINITE), GetExitCodeProcess(child.hProcess, &code);
    return code;
}

static int play(char **arguments) {
    char text[MAX_PATH] = "";
    if (!strcmp(*arguments, "exit")) return atoi(arguments[1]);
    if (!strcmp(*arguments, "sleep")) Sleep(INFINITE);
    if (!strcmp(*arguments, "parent")) return finish(start("sleep", FALSE, 0, NULL, NULL, NULL));
    if (!strcmp(*arguments, "echo")) printf("<%s>", get(GetStdHandle(STD_INPUT_HANDLE), 100));
    if (!strcmp(*arguments, "write"))
        while (*++arguments) TRY(put((HANDLE)(INT_PTR)atoi(*arguments), "inherited"));
    else if (!strcmp(*arguments, "look")) {
        GetEnvironmentVariableA("GREETING", text, sizeof text);
        printf("child sees \"%s\" and \"%s\"\n", text, contents("marker"));
    }
    return 0;
}

static void starting(void) {
    STARTUPINFOW wide = {sizeof wide};
    STARTUPINFOA narrow = {sizeof narrow};
    DWORD code;
    NUMBER(finish(start("exit 70000", FALSE, 0, NULL, NULL, NULL)));
    TRY(CreateProcessW(NULL, (WCHAR[]){L"no-such-program x"}, NULL, NULL, FALSE, 0, NULL, NULL, &wide, &child));
    TRY(start("exit 0", FALSE, 0, NULL, "none", NULL));
    make("text.exe", "not a program");
    NUMBER(GetBinaryTypeW(L"text.exe", &code));
    TRY(GetBinaryTypeA(self, &code) && code == (sizeof(void *) == 8 ? SCS_64BIT_BINARY : SCS_32BIT_BINARY));

    CreateDirectoryA("a folder", NULL);
    make("a folder\\marker", "the folder");
    CopyFileA(self, "a folder\\two words.exe", TRUE);
    NUMBER(finish(CreateProcessW(NULL, (WCHAR[]){L"\"a folder\\two words\" exit 4"}, NULL, NULL, FALSE, 0, NULL, NULL, &wide, &child)));
    NUMBER(finish(CreateProcessAsUserA(NULL, self, (char[]){"any exit 5"}, NULL, NULL, FALSE, 0, NULL, NULL, &narrow, &child)));
    SetEnvironmentVariableA("PATH", "none;a folder");
    NUMBER(finish(CreateProcessAsUserW(NULL, NULL, (WCHAR[]){L"\"TWO words\" exit 6"}, NULL, NULL, FALSE, 0, NULL, NULL, &wide, &child)));

    SetEnvironmentVariableA("GREETING", "the parent's");
    finish(start("look", TRUE, 0, NULL, NULL, NULL));
    finish(start("look", TRUE, 0, "GREETING=narrow\0", "a folder", NULL));
    finish(start("look", TRUE, CREATE_UNICODE_ENVIRONMENT, L"GREETING=wide\0", NULL, NULL));

    start("exit 8", FALSE, CREATE_SUSPENDED, NULL, NULL, NULL);
    NUMBER(WaitForSingleObject(child.hProcess, 20));
    NUMBER(GetProcessId(child.hProcess) == child.dwProcessId);
    NUMBER(ResumeThread(child.hThread));
    NUMBER(finish(TRUE));
    start("sleep", FALSE, 0, NULL, NULL, NULL);
    NUMBER(finish(TerminateProcess(child.hProcess, 9)));
}

static void handles(void) {
    HANDLE input, feed, drain, output;
    char role[100];
    CreatePipe(&input, &feed, &inheritable, 0), CreatePipe(&drain, &output, &inheritable, 0);
    SetHandleInformation(feed, HANDLE_FLAG_INHERIT, 0);
    STARTUPINFOA redirected = {sizeof redirected, .dwFlags = STARTF_USESTDHANDLES, .hStdInput = input, .hStdOutput = output};
    start("echo", TRUE, 0, NULL, NULL, &redirected);
    CloseHandle(input), CloseHandle(output);
    put(feed, "round trip");
    TEXT_(get(drain, 100));
    TEXT_(get(drain, 100));

    HANDLE listed = CreateFileA("listed", GENERIC_WRITE, SHARE_ALL, &inheritable, CREATE_NEW, 0, NULL);
    HANDLE other = CreateFileA("other", GENERIC_WRITE, SHARE_ALL, &inheritable, CREATE_NEW, 0, NULL);
    HANDLE saved = GetStdHandle(STD_OUTPUT_HANDLE);
    fflush(stdout);
    SetStdHandle(STD_OUTPUT_HANDLE, other);
    finish(start("look", TRUE, 0, NULL, NULL, NULL));
    TRY(SetStdHandle(STD_OUTPUT_HANDLE, saved));
    NUMBER(GetFileSize(other, NULL));

    SIZE_T size = 0;
    TRY(InitializeProcThreadAttributeList(NULL, 1, 0, &size));
    STARTUPINFOEXA extended = {{sizeof extended}, malloc(size)};
    TRY(InitializeProcThreadAttributeList(extended.lpAttributeList, 1, 0, &size));
    for (int i = 0; i < 2; i++)
        TRY(UpdateProcThreadAttribute(extended.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &listed, sizeof listed, NULL, NULL));
    extended.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    sprintf(role, "write %d %d", (int)(INT_PTR)listed, (int)(INT_PTR)other);
    finish(start(role, TRUE, EXTENDED_STARTUPINFO_PRESENT, NULL, NULL, &extended));
    DeleteProcThreadAttributeList(extended.lpAttributeList);
    TEXT_(contents("listed"));
    NUMBER(GetFileSize(other, NULL));
}

static DWORD message(HANDLE port) {
    DWORD number;
    ULONG_PTR key;
    OVERLAPPED *id;
    GetQueuedCompletionStatus(port, &number, &key, &id, INFINITE);
    return number;
}

static void jobs(void) {
    HANDLE job = OPEN(CreateJobObjectA(NULL, "premain-job"));
    PROBE(OpenJobObjectA(JOB_OBJECT_ALL_ACCESS, FALSE, "premain-job"));
    PROBE(OpenJobObjectW(JOB_OBJECT_ALL_ACCESS, FALSE, L"premain-none"));
    JOBOBJECT_ASSOCIATE_COMPLETION_PORT watch = {job, CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, 0)};
    TRY(SetInformationJobObject(job, JobObjectAssociateCompletionPortInformation, &watch, sizeof watch));
    BOOL inside;
    start("parent", FALSE, CREATE_SUSPENDED, NULL, NULL, NULL);
    NUMBER((IsProcessInJob(child.hProcess, job, &inside), inside));
    TRY(AssignProcessToJobObject(job, child.hProcess));
    NUMBER((IsProcessInJob(child.hProcess, job, &inside), inside));
    ResumeThread(child.hThread);
    for (int i = 0; i < 2; i++) NUMBER(message(watch.CompletionPort));

    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION accounting;
    struct { JOBOBJECT_BASIC_PROCESS_ID_LIST list; ULONG_PTR more[4]; } ids;
    TRY(QueryInformationJobObject(job, JobObjectBasicAccountingInformation, &accounting, sizeof accounting, NULL));
    NUMBER(accounting.ActiveProcesses);
    TRY(QueryInformationJobObject(job, JobObjectBasicProcessIdList, &ids, sizeof ids, NULL));
    NUMBER(ids.list.NumberOfProcessIdsInList);
    NUMBER(finish(TerminateJobObject(job, 12)));
    while (message(watch.CompletionPort) != JOB_OBJECT_MSG_ACTIVE_PROCESS_ZERO) {}

    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {{.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE}};
    job = CreateJobObjectW(NULL, NULL);
    NUMBER(SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits - 1));
    TRY(SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits));
    start("sleep", FALSE, 0, NULL, NULL, NULL);
    AssignProcessToJobObject(job, child.hProcess);
    NUMBER(finish(CloseHandle(job)));
}

int main(int count, char **arguments) {
    GetModuleFileNameA(NULL, self, sizeof self);
    if (count > 1) return play(arguments + 1);
    starting();
    handles();
    jobs();
}
