// The exception and type_info classes that msvcrt.dll exports, used as a Visual C++ 6 program uses them.
// @targets msvc
#include <stdio.h>
#include <windows.h>

template <class Result, class... Arguments> Result member(const char *name32, const char *name64, void *self, Arguments... arguments) {
    auto function = GetProcAddress(LoadLibraryA("msvcrt"), sizeof(void *) == 4 ? name32 : name64);
    return ((Result(__thiscall *)(void *, Arguments...))function)(self, arguments...);
}

// The same layout as msvcrt's `exception`.
struct Exception {
    virtual void *destroy(unsigned flags);
    virtual const char *what();
    const char *text;
    int owned;
};

struct Descriptor { void *vtable, *cache; char name[24]; };

static const char *class_of(void *object) {
    void *type = ((void *(*)(void *))GetProcAddress(LoadLibraryA("msvcrt"), "__RTtypeid"))(object);
    return member<const char *>("?name@type_info@@QBEPBDXZ", "?name@type_info@@QEBAPEBDXZ", type);
}

int main() {
    void *storage[3][3];
    auto first = (Exception *)storage[0], second = (Exception *)storage[1], cast = (Exception *)storage[2];
    const char *text = "message";
    member<void>("??0exception@@QAE@XZ", "??0exception@@QEAA@XZ", first);
    printf("%s: %s\n", class_of(first), first->what());
    member<void>("??0exception@@QAE@ABQBD@Z", "??0exception@@QEAA@AEBQEBD@Z", second, &text);
    printf("%s, copied %d\n", second->what(), second->what() != text);
    member<void>("??4exception@@QAEAAV0@ABV0@@Z", "??4exception@@QEAAAEAV0@AEBV0@@Z", first, second);
    member<void>("??1exception@@UAE@XZ", "??1exception@@UEAA@XZ", second);
    member<void>("??0exception@@QAE@ABV0@@Z", "??0exception@@QEAA@AEBV0@@Z", second, first);
    printf("destroyed %d\n", first->destroy(0) == first);
    printf("%s\n", member<const char *>("?what@exception@@UBEPBDXZ", "?what@exception@@UEBAPEBDXZ", second));
    member<void>("??0bad_cast@@QAE@PBD@Z", "??0bad_cast@@QEAA@PEBD@Z", cast, "cast");
    printf("%s: %s\n", class_of(cast), cast->what());

    Descriptor widget = {0, 0, ".?AVwidget@ui@@"}, twin = widget, number = {0, 0, ".H"};
    printf("same %d, different %d, before %d\n",
           member<int>("??8type_info@@QBEHABV0@@Z", "??8type_info@@QEBAHAEBV0@@Z", &widget, &twin),
           member<int>("??9type_info@@QBEHABV0@@Z", "??9type_info@@QEBAHAEBV0@@Z", &widget, &number),
           member<int>("?before@type_info@@QBEHABV1@@Z", "?before@type_info@@QEBAHAEBV1@@Z", &number, &widget));
    printf("%s is %s\n", member<const char *>("?raw_name@type_info@@QBEPBDXZ", "?raw_name@type_info@@QEBAPEBDXZ", &widget),
           member<const char *>("?name@type_info@@QBEPBDXZ", "?name@type_info@@QEBAPEBDXZ", &widget));
    member<void>("??1type_info@@UAE@XZ", "??1type_info@@UEAA@XZ", &widget);
}
