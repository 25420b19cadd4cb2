// Mathematical functions with their errors, and the floating-point environment.
// @targets mingw
#include "probe.h"
#include <fenv.h>
#include <float.h>
#include <math.h>

#define F(name) ((float (*)(float, float, float))find(name))

// Five digits of a float are the same in every good implementation.
static double rough(float value) { return isfinite(value) ? (int)(value * 1e4) / 1e4 : value; }

static void unary(const char *name) {
    static const double inputs[] = {0.5, -2.5, 0, 1, 800, INFINITY};
    printf("%s:", name);
    for (size_t i = 0; i < COUNT(inputs); i++) {
        ERRNO = 0;
        PUT(CALL(double, name)(inputs[i]));
        if (ERRNO) printf("(%d)", ERRNO);
    }
    printf("\n");
}

static void binary(const char *name) {
    static const double inputs[][2] = {{7.5, 2}, {-8, 0.5}, {0, -1}, {1e300, 1e300}, {NAN, 1}};
    printf("%s:", name);
    for (size_t i = 0; i < COUNT(inputs); i++) {
        ERRNO = 0;
        PUT(CALL(double, name)(inputs[i][0], inputs[i][1]));
        if (ERRNO) printf("(%d)", ERRNO);
    }
    printf("\n");
}

#ifndef _WIN64
// The compiler's helpers take their arguments on the x87 stack.
static void x87_helpers(void) {
    double result;
    long long integer;
    EACH(name, "_CIacos _CIasin _CIatan _CIcos _CIcosh _CIexp _CIlog _CIlog10 _CIsin _CIsinh _CIsqrt _CItan _CItanh") {
        __asm__ volatile("call *%2" : "=t"(result) : "0"(0.5), "S"(find(name)) : "eax", "ecx", "edx");
        SHOW(name, result);
    }
    EACH(name, "_CIatan2 _CIfmod _CIpow") {
        __asm__ volatile("call *%3" : "=t"(result) : "0"(2.0), "u"(7.5), "S"(find(name)) : "eax", "ecx", "edx", "st(1)");
        SHOW(name, result);
    }
    for (int i = 0; i < (ucrt ? 1 : 3); i++) {
        const char *name = (const char *[]){"_ftol", "_ftol2", "_ftol2_sse"}[i];
        __asm__ volatile("call *%2" : "=A"(integer) : "t"(-5000000000.9), "S"(find(name)) : "ecx", "st");
        SHOW(name, integer);
    }
    unsigned x87 = 0, sse = 0;
    if (ucrt) SHOW("__control87_2", I(__control87_2)(0, 0, &x87, &sse), x87 & _MCW_EM, sse);
    if (!ucrt) return;
    EACH(name, "_libm_sse2_acos_precise _libm_sse2_asin_precise _libm_sse2_atan_precise _libm_sse2_cos_precise "
               "_libm_sse2_exp_precise _libm_sse2_log_precise _libm_sse2_log10_precise _libm_sse2_pow_precise "
               "_libm_sse2_sin_precise _libm_sse2_sqrt_precise _libm_sse2_tan_precise") {
        result = 0.25;
        __asm__ volatile("movsd %0, %%xmm0; movsd %0, %%xmm1; call *%1; movsd %%xmm0, %0" : "+m"(result) : "S"(find(name)) : "eax", "ecx", "edx");
        SHOW(name, result);
    }
}
#endif

static void c99(void) {
    int quotient;
    EACH(name, "acosh asinh atanh cbrt erf expm1 lgamma tgamma log1p log2 logb nearbyint rint round trunc") unary(name);
    EACH(name, "copysign fdim fmax fmin hypot nextafter nexttoward remainder") binary(name);
    EACH(name, "acoshf asinhf cbrtf erff erfcf exp2f expm1f lgammaf tgammaf log1pf log2f logbf nearbyintf rintf roundf "
               "truncf copysignf fdimf fmaxf fminf nextafterf remainderf _hypotf fmaf") SHOW(name, rough(F(name)(2.5f, -1.5f, 1)));
    SHOW("without errors", D(erfc)(0.5), D(exp2)(0.5));
    EACH(name, "acoshl asinhl cbrtl erfl erfcl exp2l expm1l lgammal tgammal log1pl log2l logbl roundl truncl rintl nearbyintl "
               "copysignl fdiml fmaxl fminl remainderl nextafterl fmal") SHOW(name, CALL(double, name)(2.5, -1.5, 1.0));
    EACH(name, "lrintl llrintl lroundl llroundl ilogbl") SHOW(name, CALL(int, name)(4.5));
    SHOW("others", D(atanhl)(0.5), D(scalbnl)(1.0, 2), ((float (*)(float, long))find("scalblnf"))(1, 3),
         ((float (*)(float, float, int *))find("remquof"))(7.5f, 2, &quotient));
    SHOW("atanhf", rough(F("atanhf")(0.5f, 0, 0)));
    SHOW("fma", D(fma)(0.1, 10.0, -1.0), D(remquo)(7.5, 2.0, &quotient), quotient, D(nan)(""), CALL(float, "nanf")(""));
    SHOW("scaling", D(scalbn)(3.0, 2), D(scalbln)(3.0, -1), I(ilogb)(10.0), ((float (*)(float, int))find("scalbnf"))(1, 3));
    SHOW("to integers", I(lrint)(2.5), I(lround)(2.5), Q(llrint)(-3.5), Q(llround)(5e9));
    EACH(name, "lrintf lroundf llrintf llroundf ilogbf") SHOW(name, ((int (*)(float))find(name))(4.5f));
    double values[] = {0, -1, 1e-310, INFINITY, NAN};
    for (size_t i = 0; i < COUNT(values); i++) {
        float single = values[i];
        SHOW("classes", (short)I(_dclass)(values[i]), (short)I(_ldclass)(values[i]), (short)I(_dtest)(&values[i]), (short)I(_ldtest)(&values[i]),
             ((short (*)(float))find("_fdclass"))(single), (short)I(_fdtest)(&single));
        SHOW("signs", !!I(_dsign)(values[i]), !!I(_ldsign)(values[i]), !!((int (*)(float))find("_fdsign"))(single),
             I(_dpcomp)(values[i], 0.0), ((int (*)(float, float))find("_fdpcomp"))(single, 0));
    }
    unsigned long environment[2];
    I(fegetenv)(environment);
    SHOW("rounding", I(fegetround)(), I(fesetround)(0x300), I(fegetround)(), D(rint)(1.9), I(__fpe_flt_rounds)(), I(fesetround)(1) != 0);
    SHOW("restored", I(fesetenv)(environment), I(fegetround)());
    unsigned long flags = 0;
    volatile double huge = 1e300;
    I(feclearexcept)(FE_ALL_EXCEPT);
    huge *= huge;
    SHOW("flags", I(fetestexcept)(FE_INVALID | FE_OVERFLOW),
         I(fegetexceptflag)(&flags, FE_OVERFLOW), I(feclearexcept)(FE_OVERFLOW), I(fetestexcept)(FE_OVERFLOW),
         (I(fesetexceptflag)(&flags, FE_OVERFLOW), I(fetestexcept)(FE_OVERFLOW)));
}

static void probe(void) {
    int exponent;
    unsigned control;
    double whole;
    EACH(name, "sin cos tan asin acos atan tanh exp log log10 sqrt ceil floor fabs _logb _chgsign") unary(name);
    EACH(name, "pow fmod atan2 _hypot _copysign _nextafter") binary(name);
    SHOW("without errors", D(sinh)(0.5), D(cosh)(0.5), D(_j0)(0.5), D(_j1)(0.5));
    SHOW("Bessel", D(_y0)(2.0), D(_y1)(2.0), D(_jn)(2, 3.0), D(_yn)(2, 3.0), D(_cabs)((struct _complex){3, 4}));
    SHOW("parts", D(frexp)(10.0, &exponent), exponent, D(modf)(-2.25, &whole), whole, D(_scalb)(1.0, 4), D(ldexp)(1.0, 2000));
    double values[] = {0, -0.0, -1, 1e-310, INFINITY, NAN};
    for (size_t i = 0; i < COUNT(values); i++) SHOW("classes", I(_fpclass)(values[i]), I(_finite)(values[i]), I(_isnan)(values[i]));
#ifdef _WIN64
    float part;
    EACH(name, "sinf cosf tanf asinf acosf atanf sinhf coshf tanhf expf logf log10f sqrtf ceilf floorf powf fmodf atan2f "
               "_copysignf _chgsignf _logbf _nextafterf") SHOW(name, rough(F(name)(0.75f, -0.5f, 0)));
    SHOW("modff", ((float (*)(float, float *))find("modff"))(2.5f, &part), part);
    EACH(name, "_finitef _isnanf") SHOW(name, ((int (*)(float))find(name))(1));
#else
    x87_helpers();
#endif
    if (sizeof(void *) == 4) SHOW("variant", I(_set_SSE2_enable)(0));
    else if (ucrt) SHOW("variant", I(_set_FMA3_enable)(0));
    I(_fpreset)();
    SHOW("control", I(_controlfp)(0, 0), I(_controlfp)(_RC_UP, _MCW_RC), I(_control87)(0, 0), I(_controlfp_s)(&control, _RC_NEAR, _MCW_RC), control);
    volatile double zero = 0;
    I(_clearfp)();
    zero = 1 / zero;
    SHOW("status", I(_statusfp)(), I(_clearfp)(), I(_statusfp)());
    if (ucrt) c99();
}
