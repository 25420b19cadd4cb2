// Exceptions, threads and thread-local destructors through the shared C++ library.
#include <future>
#include <iostream>

struct Noisy {
    ~Noisy() { std::cout << "destroyed\n"; }
};

int main() {
    std::packaged_task<int()> task([] {
        thread_local Noisy noisy;
        return std::stoi("not a number");
    });
    auto result = task.get_future();
    std::thread(std::move(task)).join();
    try {
        result.get();
    } catch (const std::invalid_argument &error) {
        std::cout << error.what() << ' ' << sizeof(void *) << ' ' << 1.0L / 3 << '\n';
    }
}
