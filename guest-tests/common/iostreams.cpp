// The C++ library's streams, containers and locale start-up.
// @large mingw glibc glibcpie
// @stdin pear 3 apple 5 pear 4
#include <iomanip>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

int main() {
    std::map<std::string, int> totals;
    std::string name;
    for (int count; std::cin >> name >> count;) totals[name] += count;
    for (const auto &[fruit, total] : totals) std::cout << std::setw(8) << fruit << ' ' << total << '\n';
    try {
        totals.at("plum");
    } catch (const std::out_of_range &error) {
        std::cout << "out of range: " << error.what() << '\n';
    }
    std::cout << std::setprecision(20) << 1.0L / 3 << ' ' << std::hex << 48879 << std::endl;
}
