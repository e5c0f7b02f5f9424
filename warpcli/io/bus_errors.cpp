// Reading a mapped file past its end, or from a failing disk, raises SIGBUS, which Python cannot handle.
// For a guarded mapping this puts zeros in the file's place and sets a flag, by which the job then fails.
#include <pybind11/pybind11.h>

#include <atomic>
#include <cstdint>

#ifdef _WIN32
// Windows lets nobody cut a file that is mapped.
static int guard(std::uintptr_t, std::size_t, std::uintptr_t) { return -1; }
static void release(int) {}
#else
#include <signal.h>
#include <sys/mman.h>

namespace {

// A fixed table, since a signal handler can take no lock. The GIL orders those who write it.
struct Mapping {
    std::atomic<std::size_t> length;
    std::uintptr_t start;
    volatile char* lost;
};
constexpr int MOST_MAPPINGS = 4096;
Mapping mappings[MOST_MAPPINGS];
struct sigaction earlier;
bool installed = false;

void on_bus_error(int number, siginfo_t* info, void*) {
    const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
    for (Mapping& mapping : mappings) {
        const std::size_t length = mapping.length;
        if (length == 0 || address - mapping.start >= length) continue;
        *mapping.lost = 1;
        void* start = reinterpret_cast<void*>(mapping.start);
        if (mmap(start, length, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == start) return;
    }
    sigaction(number, &earlier, nullptr);
    raise(number);
}

// `lost` is the address of a byte that outlives the guard. Returns the number to release; -1 if none is free.
int guard(std::uintptr_t start, std::size_t length, std::uintptr_t lost) {
    if (!installed) {
        struct sigaction action {};
        action.sa_sigaction = on_bus_error;
        action.sa_flags = SA_SIGINFO;
        installed = sigaction(SIGBUS, &action, &earlier) == 0;
    }
    for (int at = 0; at < MOST_MAPPINGS; ++at) {
        if (mappings[at].length != 0) continue;
        mappings[at].start = start;
        mappings[at].lost = reinterpret_cast<char*>(lost);
        mappings[at].length = length;
        return at;
    }
    return -1;
}

void release(int at) {
    if (at >= 0 && at < MOST_MAPPINGS) mappings[at].length = 0;
}

}  // namespace
#endif

PYBIND11_MODULE(_bus_errors, module) {
    module.def("guard", guard);
    module.def("release", release);
}
