// The x87's 64-bit significand, through arithmetic and the C library's own formatting.
// @targets mingw musl
// @large glibc
// @flags[mingw] -U__USE_MINGW_ANSI_STDIO -D__USE_MINGW_ANSI_STDIO=1
// @link[linux] -lm
#include <float.h>
#include <math.h>
#include <stdio.h>

int main(void) {
    volatile long double one = 1, tiny = 0x1p-63L, three = 3;
    printf("%.21Lf %d\n", one + tiny, one + tiny > one);
    printf("%.21Lg %Le %Le\n", one / three, LDBL_MAX, LDBL_MIN);
    printf("%.19Lf %lld\n", sqrtl(one + one), (long long)(0x1p62L + three));
    printf("%.17g %.9g\n", (double)(one / three), (float)(one / three));
    return 0;
}
