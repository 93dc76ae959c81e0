/* Every provider of the in-process engine. */
#include "provider/provider.h"

extern const struct provider pid_provider, objc_provider, usdt_provider, syscall_provider, proc_provider,
    profile_provider, plockstat_provider, objc_runtime_provider;

const struct provider *const providers[] = {&pid_provider,       &objc_provider,         &usdt_provider,
                                            &syscall_provider,   &proc_provider,         &profile_provider,
                                            &plockstat_provider, &objc_runtime_provider, NULL};
