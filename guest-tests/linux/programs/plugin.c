// Each model of thread-local storage that a library can use, behind an indirect function.
__thread int general __attribute__((tls_model("global-dynamic"))) = 1;
__thread int initial __attribute__((tls_model("initial-exec"))) = 20;
static __thread int local __attribute__((tls_model("local-dynamic"))) = 300;

static int add(void) { return general + initial + local++; }
static int (*choose(void))(void) { return add; }
int sum(void) __attribute__((ifunc("choose")));
