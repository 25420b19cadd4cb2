// typeid and dynamic_cast, and the exceptions that they throw.
// @targets msvc
// @flags -Wno-potentially-evaluated-expression
#include <stdio.h>

extern "C" {
int __std_type_info_compare(const void *, const void *);
size_t __std_type_info_hash(const void *);
const char *__std_type_info_name(const void *, void *);
void __std_type_info_destroy_list(void *);
}

class type_info {
public:
    virtual ~type_info();
    struct { const char *readable; char decorated[1]; } data;
};

namespace std {
using ::type_info;
class exception { public: virtual ~exception() {} virtual const char *what() const = 0; };
class bad_cast : public exception {};
class bad_typeid : public exception {};
}

struct Root { virtual ~Root() = default; };
struct Left : Root {};
struct Right : Root {};
struct Side { virtual ~Side() = default; };
struct Twice : Left, Right, Side {};
struct Up : virtual Root { int up = 0; };
struct Down : virtual Root { int down = 0; };
struct Diamond : Up, Down {};
namespace ui { template <class T> class box {}; }

template <class T> __declspec(noinline) T *hide(T *pointer) { return *(T *volatile *)&pointer; }
#define CHECK(condition) printf("%s: %d\n", #condition, (int)(condition))

int main() {
    Twice twice;
    Root *right_root = hide<Root>((Right *)&twice);
    CHECK(dynamic_cast<Twice *>(right_root) == &twice);
    CHECK(dynamic_cast<Right *>(right_root) == &twice);
    CHECK(dynamic_cast<Left *>(right_root) == &twice);
    CHECK(dynamic_cast<Side *>(right_root) == &twice);
    CHECK(dynamic_cast<void *>(right_root) == &twice);
    CHECK(dynamic_cast<Diamond *>(right_root) == nullptr);
    Diamond diamond;
    Root *shared = hide<Root>(&diamond);
    CHECK(dynamic_cast<Down *>(shared) == &diamond);
    CHECK(dynamic_cast<Up *>(hide<Down>(&diamond)) == &diamond);
    CHECK(dynamic_cast<Up *>(hide<Root>(nullptr)) == nullptr);

    CHECK(__std_type_info_compare(&typeid(*shared).data, &typeid(Diamond).data));
    CHECK(__std_type_info_compare(&typeid(Left).data, &typeid(Right).data) < 0);
    printf("hash %zx\n", __std_type_info_hash(&typeid(Left).data));
    alignas(16) void *names[2] = {};
    for (const type_info *type : (const type_info *[]){&typeid(*right_root), &typeid(int), &typeid(ui::box<double>)})
        puts(__std_type_info_name(&type->data, names));
    __std_type_info_destroy_list(names);

    try { (void)dynamic_cast<Up &>(*right_root); } catch (const std::bad_cast &error) { puts(error.what()); }
    try { (void)typeid(*hide<Root>(nullptr)); } catch (const std::bad_typeid &) { puts("bad_typeid"); }
}
