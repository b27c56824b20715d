// Enough of CUDA to run our kernels on the CPU: one thread for each CUDA thread, one block at a time.
#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <cstring>
#include <deque>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
using std::min;

struct dim3 { unsigned x = 1, y = 1; };
thread_local dim3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
unsigned char* dynamic_shared;
std::barrier<>* block_barrier;
std::deque<std::barrier<>>* warp_barriers;
thread_local int shuffles;

inline void __syncthreads() { block_barrier->arrive_and_wait(); }
inline void __syncwarp() { (*warp_barriers)[threadIdx.x / 32].arrive_and_wait(); }

inline void atomicAdd(double* target, double term) { std::atomic_ref(*target) += term; }

template <class T>
T __shfl_xor_sync(unsigned, T value, int distance) {
    static T slots[2][1024];  // in turn, so that one barrier is enough
    T* slot = slots[shuffles++ % 2];
    slot[threadIdx.x] = value;
    __syncwarp();
    return slot[threadIdx.x ^ distance];
}

// The kinds and sizes of a kernel's parameters, such as "p4 i8 ".
template <class... Parameters>
const char* describe(void (*)(Parameters...)) {
    static const std::string text = (... + ((std::is_pointer_v<Parameters> ? "p" : "i") +
                                            std::to_string(sizeof(std::remove_pointer_t<Parameters>)) + " "));
    return text.c_str();
}

// Returns whether the kernel kept within its dynamic shared memory.
template <class... Parameters>
bool launch(void (*kernel)(Parameters...), const unsigned* geometry, void** arguments) {
    gridDim = {geometry[0], geometry[1]};
    blockDim = {geometry[2], 1};
    const unsigned bytes = geometry[3], guard = 4096;
    for (unsigned block = 0; block < gridDim.x * gridDim.y; ++block) {
        std::vector<unsigned char> memory(bytes + guard, 0xff);  // NaN, if it is read unwritten
        std::barrier<> barrier(blockDim.x);
        std::deque<std::barrier<>> warps;
        for (unsigned thread = 0; thread < blockDim.x; thread += 32) warps.emplace_back(32);
        dynamic_shared = memory.data(), block_barrier = &barrier, warp_barriers = &warps;
        std::vector<std::jthread> threads;
        for (unsigned thread = 0; thread < blockDim.x; ++thread)
            threads.emplace_back([&, thread] {
                threadIdx.x = thread;
                blockIdx = {block % gridDim.x, block / gridDim.x};
                [&]<size_t... I>(std::index_sequence<I...>) {
                    kernel(*static_cast<Parameters*>(arguments[I])...);
                }(std::index_sequence_for<Parameters...>{});
                barrier.arrive_and_drop();
            });
        threads.clear();
        if (std::count(memory.begin() + bytes, memory.end(), 0xff) != guard) return false;
    }
    return true;
}
