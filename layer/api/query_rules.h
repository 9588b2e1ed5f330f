// The clGet*Info calls.

#ifndef CLGUARD_LAYER_API_QUERY_RULES_H_
#define CLGUARD_LAYER_API_QUERY_RULES_H_

#include "layer/api/call.h"
#include "layer/checks/call.h"
#include "layer/timeline/timeline.h"

namespace clguard::api {

struct Query : Plain {
  static constexpr CallClass kClass = CallClass::kQuery;
};

// Only a finished command has all of its times.
struct Profile : Query {
  static cl_int Run(auto call, cl_event event, auto... args) {
    const cl_int status = call(event, args...);
    if (status == CL_SUCCESS &&
        (timeline::AnyCertainUse() || checks::Validates())) [[unlikely]] {
      AfterProfile(event);
    }
    return status;
  }
  static void AfterProfile(cl_event event);
};

// The names whose answers the layer corrects or learns from.
enum class Topic : std::uint8_t { kCount, kContext, kQueue, kStatus };

template <cl_uint kName, Topic kTopic>
struct Watched {
  static bool Is(cl_uint name, Topic& topic) {
    if (name == kName) topic = kTopic;
    return name == kName;
  }
};
template <cl_uint kName>
using CountIs = Watched<kName, Topic::kCount>;
template <cl_uint kName>
using ContextIs = Watched<kName, Topic::kContext>;

void BeforeQuery(Topic topic, const void* handle, objects::Kind kind);
void AfterQuery(Topic topic, const void* handle, objects::Kind kind,
                std::size_t size, void* value);

template <class... Names>
struct Describe : Query {
  static constexpr bool kPicksRoute = true;

  template <class Routes, class T>
  static cl_int Route(T handle, cl_uint name, auto... rest) {
    Topic topic{};
    if (!(Names::Is(name, topic) || ...) &&
        objects::IsLive(objects::Peek(handle), objects::kKindOf<T>))
        [[likely]] {
      return Routes::Direct([] {}, handle, name, rest...);
    }
    return Routes::Ordinary(handle, name, rest...);
  }

  template <class T>
  static cl_int Run(auto call, T handle, cl_uint name, std::size_t size,
                    void* value, std::size_t* size_out) {
    Topic topic{};
    if (!(Names::Is(name, topic) || ...) || value == nullptr) [[likely]] {
      return call(handle, name, size, value, size_out);
    }
    BeforeQuery(topic, handle, objects::kKindOf<T>);
    const cl_int status = call(handle, name, size, value, size_out);
    if (status == CL_SUCCESS) {
      AfterQuery(topic, handle, objects::kKindOf<T>, size, value);
    }
    return status;
  }
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_QUERY_RULES_H_
