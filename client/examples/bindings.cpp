// A leased device with the Khronos C++ bindings.
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 110
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include <cldev.h>
#include <iostream>
#include <memory>
#include <numeric>

static bool doubling_is_right(const cl::Context &context)
{
    cl::Program program(context, "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }",
                        true);
    cl::CommandQueue queue(context);
    std::vector<cl_int> numbers(1000);
    std::iota(numbers.begin(), numbers.end(), 1);
    cl::Buffer buffer(queue, numbers.begin(), numbers.end(), false);
    cl::KernelFunctor<cl::Buffer>(program, "twice")(cl::EnqueueArgs(queue, numbers.size()), buffer);
    cl::copy(queue, buffer, numbers.begin(), numbers.end());
    return std::accumulate(numbers.begin(), numbers.end(), 0) == 1000 * 1001;
}

int main(int argc, char **argv)
try {
    cldev_client *new_client = nullptr;
    cldev_client_new(nullptr, &new_client);
    std::unique_ptr<cldev_client, decltype(&cldev_client_free)> client(new_client,
                                                                       cldev_client_free);
    cldev_client_allow_personal(client.get(), 1);

    cldev_lease *new_lease = nullptr;
    if (cldev_acquire(client.get(), argc > 1 ? argv[1] : "", -1, &new_lease) < 0)
        throw std::runtime_error(cldev_client_error(client.get()));
    std::unique_ptr<cldev_lease, decltype(&cldev_release)> lease(new_lease, cldev_release);

    cl_context new_context = nullptr;
    if (cldev_lease_create_context(lease.get(), &new_context) < 0)
        throw std::runtime_error(cldev_client_error(client.get()));
    // It takes over the reference, and being declared last it goes before the lease.
    const cl::Context context(new_context);

    const bool right = doubling_is_right(context);
    std::cout << context.getInfo<CL_CONTEXT_DEVICES>().front().getInfo<CL_DEVICE_NAME>()
              << ": the results are " << (right ? "right" : "wrong") << '\n';
    return right ? 0 : 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
