// A backslash would be an escape here, so a star stands for a namespace.
#pragma once

#include "agent/runtimes/wait_rule.h"

namespace brazier {

// With one of these on the stack, a request is in hand.
inline constexpr char kPhpAtWork[] =
    "kind:php|php_execute_script*|php_request_startup|php_request_shutdown|execute_ex";

inline constexpr WaitRule kPhpWaitRules[] = {
    // php-fpm's master, a worker between the requests of one connection, and `php -S`.
    {WaitReason::kWork, "in:php-fpm*|in:php-cgi*", kPhpAtWork},
    {WaitReason::kWork, "in:php|in:php[0-9]*", kPhpAtWork, CallBit(BZ_CALL_SELECT)},

    // Apache's prefork, which mod_php runs in.
    {WaitReason::kWork, "in:mod_mpm_prefork.so", "ap_run_process_connection|ap_lingering_close"},
    {WaitReason::kWork, "ap_wait_or_timeout"},

    // Workers that stay in PHP between requests: FrankenPHP's, RoadRunner's, and those of queues.
    {WaitReason::kWork, "frankenphp_handle_request;$"},
    {WaitReason::kWork, "*RoadRunner*Worker::waitPayload (*"},
    {WaitReason::kWork, "*Queue*Worker::sleep (*"},
    {WaitReason::kWork, "*Messenger*Worker::run (*;usleep"},

    // Event loops: ReactPHP's, Revolt's and Workerman's.
    {WaitReason::kWork,
     "*StreamSelectLoop::streamSelect (*|*StreamSelectDriver::selectStreams (*|"
     "Workerman*Select::loop (*|Workerman*Select::run (*;stream_select"},
};

}  // namespace brazier
