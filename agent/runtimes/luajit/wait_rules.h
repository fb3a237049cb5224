#pragma once

#include "agent/runtimes/wait_rule.h"

namespace brazier {

// nginx's Lua module waits in nginx's own event loop, with no Lua frame on the stack.
inline constexpr WaitRule kLuaWaitRules[] = {
    // luv's event loop.
    {WaitReason::kWork, "luv.run|uv.run;$", nullptr, kEventLoopCalls},
    // A server on LuaSocket, between connections.
    {WaitReason::kWork, "*.accept;$"},
};

}  // namespace brazier
