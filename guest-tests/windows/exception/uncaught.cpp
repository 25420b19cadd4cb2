// The report of a C++ exception that nothing catches names its type.
// @targets msvc
// @status 134
// @stderr uncaught C++ exception of type struct disk::Full
namespace disk { struct Full {}; }

int main() { throw disk::Full(); }
