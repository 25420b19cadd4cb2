// <complex.h> and <uchar.h>, most of which Wine 8 lacks.
// @targets mingw
// @spec ISO C17 7.3 and 7.28; the values are those of Python's cmath
// @stdout creal: 0.500000000 0.5000
// @stdout cimag: -2.000000000 -2.0000
// @stdout cabs: 2.061552813 2.0616
// @stdout carg: -1.325817664 -1.3258
// @stdout norm: 4.250000000 4.2500
// @stdout conj: 0.500000000 2.000000000 0.5000 2.0000
// @stdout cproj: 0.500000000 -2.000000000 0.5000 -2.0000
// @stdout cexp: -0.686110141 -1.499178009 -0.6861 -1.4992
// @stdout clog: 0.723459491 -1.325817664 0.7235 -1.3258
// @stdout clog10: 0.314194465 -0.575795295 0.3142 -0.5758
// @stdout csqrt: 1.131713924 -0.883615531 1.1317 -0.8836
// @stdout csin: 1.803692696 -3.182869448 1.8037 -3.1829
// @stdout ccos: 3.301637333 1.738809504 3.3016 1.7388
// @stdout ctan: 0.030215987 -0.979940850 0.0302 -0.9799
// @stdout csinh: -0.216852163 -1.025347389 -0.2169 -1.0253
// @stdout ccosh: -0.469257978 -0.473830620 -0.4693 -0.4738
// @stdout ctanh: 1.321286584 0.850878121 1.3213 0.8509
// @stdout casin: 0.221018636 -1.465715352 0.2210 -1.4657
// @stdout cacos: 1.349777691 1.465715352 1.3498 1.4657
// @stdout catan: 1.421546861 -0.500370000 1.4215 -0.5004
// @stdout casinh: 1.361800901 -1.293042070 1.3618 -1.2930
// @stdout cacosh: 1.465715352 -1.349777691 1.4657 -1.3498
// @stdout catanh: 0.096415620 -1.126556441 0.0964 -1.1266
// @stdout power: -0.051985494 -0.086915714 -0.0520 -0.0869
// @stdout product: -3.750000000 -2.000000000 -3.7500 -2.0000
// @stdout scaled: 1.500000000 -6.000000000 1.5000 -6.0000
// @stdout far out: 1.000000000 0.000000000 -1.0000 0.0000
// @stdout mbrtoc32: -2 3 128512
// @stdout mbrtoc16: 4 55357 -3 56832
// @stdout malformed: -1 errno 42
// @stdout c32rtomb: 3 "\xe2\x82\xac"
// @stdout c16rtomb: 0 4 "\xf0\x9f\x98\x80"
// @stdout unpaired: -1 errno 42
#define OWN_MAIN
#include "probe.h"

typedef struct { double re, im; } Double;
typedef struct { float re, im; } Single;

#define TYPED(name, result, ...) ((result(*)(__VA_ARGS__))find(name))

static void show(const char *name, Double z, Single small) { printf("%s: %.9f %.9f %.4f %.4f\n", name, z.re, z.im, small.re, small.im); }

static void complex_numbers(void) {
    Double z = TYPED("_Cbuild", Double, double, double)(0.5, -2);
    Single small = TYPED("_FCbuild", Single, float, float)(0.5, -2);
    char single[128];
    EACH(name, "creal cimag cabs carg norm") {
        sprintf(single, "%sf", name);
        printf("%s: %.9f %.4f\n", name, TYPED(name, double, Double)(z), TYPED(single, float, Single)(small));
    }
    EACH(name, "conj cproj cexp clog clog10 csqrt csin ccos ctan csinh ccosh ctanh casin cacos catan casinh cacosh catanh") {
        sprintf(single, "%sf", name);
        show(name, TYPED(name, Double, Double)(z), TYPED(single, Single, Single)(small));
    }
    show("power", TYPED("cpow", Double, Double, Double)(z, z), TYPED("cpowf", Single, Single, Single)(small, small));
    show("product", TYPED("_Cmulcc", Double, Double, Double)(z, z), TYPED("_FCmulcc", Single, Single, Single)(small, small));
    show("scaled", TYPED("_Cmulcr", Double, Double, double)(z, 3), TYPED("_FCmulcr", Single, Single, float)(small, 3));
    show("far out", TYPED("ctanh", Double, Double)((Double){400, 1}), TYPED("ctanhf", Single, Single)((Single){-400, 1}));
}

static void probe(void) {
    const char *face = "\xf0\x9f\x98\x80";
    char text[8] = "";
    unsigned code = 0, state[2] = {0};
    unsigned short unit;
    SHOW("mbrtoc32", I(mbrtoc32)(&code, face, N(1), state), I(mbrtoc32)(&code, face + 1, N(9), state), code);
    SHOW("mbrtoc16", I(mbrtoc16)(&unit, face, N(4), state), unit, I(mbrtoc16)(&unit, "", N(1), state), unit);
    SHOW("malformed", I(mbrtoc32)(&code, "\xc3(", N(2), state));
    SHOW("c32rtomb", I(c32rtomb)(text, 0x20ac, state), text);
    SHOW("c16rtomb", I(c16rtomb)(text, 0xd83d, state), I(c16rtomb)(text, 0xde00, state), text);
    SHOW("unpaired", I(c16rtomb)(text, 0xde00, state));
}

int main(void) {
    runtime = LoadLibraryA("ucrtbase.dll");
    complex_numbers(), probe();
}
