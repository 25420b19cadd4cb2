// Thread-local storage in each model that a library can use, behind an indirect function. musl has only some of it.
#include <stdio.h>

__thread int general __attribute__((tls_model("global-dynamic"))) = 1;
static __thread int local __attribute__((tls_model("local-dynamic"))) = 300;

#ifdef __GLIBC__
__thread int initial __attribute__((tls_model("initial-exec"))) = 20;

static int add(void) { return general + initial + local++; }
static int (*choose(void))(void) { return add; }
int sum(void) __attribute__((ifunc("choose")));
#else
int sum(void) { return general + local++; }
#endif
